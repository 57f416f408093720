"""A model with no network, whose states about a cycle and whose reading of them are planted.

It takes a study's real trials, so `use` and `halfsteps` go through their own captures.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from calibration import running
from caseback.claims.findings import Finding
from caseback.claims.plan import Plan
from caseback.clocks import cycles, questions
from caseback.clocks.schema import cycles_of
from caseback.planning import catalogue
from caseback.store.setup import Setup
from caseback.studies.faces.capture import with_kept
from caseback.trials import Activation, Add, LogProb, Prompt, Result, Rotate, Top, Trial

BLOCKS, WIDTH = 9, 96
TURN = (3, 7)  # The shift is made between these depths.
MADE = np.clip((np.arange(BLOCKS + 1) - TURN[0]) / (TURN[1] - TURN[0]), 0, 1)
CIRCLE_SHARE = 0.56  # of the values' variance, as in the source report
_ASKED = ["text", "start", "shift"]
NOISE = 0.02  # in each direction, where a value's code has a norm of 1


def code(places: np.ndarray | float, count: int) -> np.ndarray:
    """[..., WIDTH]: a place on a cycle, in steps, with harmonic h in the directions 2h − 2 and 2h − 1."""
    harmonics = np.arange(1, count // 2 + 1)
    sizes = np.sqrt(np.where(harmonics == 1, CIRCLE_SHARE, (1 - CIRCLE_SHARE) / (len(harmonics) - 1)))
    waves = sizes * np.exp(2j * np.pi * np.multiply.outer(places, harmonics) / count)
    codes = np.zeros((*np.shape(places), WIDTH))
    codes[..., : 2 * len(harmonics)] = np.stack([waves.real, waves.imag], -1).reshape(*np.shape(places), -1)
    codes[..., count - 1] = 0 if count % 2 == 0 else codes[..., count - 1]  # The last harmonic is a line.
    return codes


@dataclass(frozen=True)
class Asked:
    """What one prompt asks."""

    cycle: str
    values: list[str]
    start: int
    shift: float
    quantile: float  # from 0 to 1. A template's prompts cover these evenly, in a random order.

    @property
    def count(self) -> int:
        """How many values its cycle has."""
        return len(self.values)


def rotated(asked: Asked, made: np.ndarray) -> np.ndarray:
    """[depth, WIDTH]: an exact rotation, of which the share `made` [depth] is made."""
    return code(asked.start + asked.shift * made, asked.count)


@dataclass(frozen=True)
class Mechanism:
    """How the states move, and how the answer is read from the last of them."""

    states: Callable[[Asked, np.ndarray], np.ndarray] = rotated
    kept: float = 0.3  # the weight of the start, which stays beside the part that moves
    # [harmonic]: how much each counts in the answer. With None the answer is taken from the prompt.
    reads: Callable[[Asked], np.ndarray | None] = lambda asked: None
    rewrites: int | None = None  # a depth at which the state is written afresh from the prompt
    answers: Callable[[Asked], bool] = lambda asked: True


class Clockwork:
    """As much of a `Model` as the clock studies use. A prompt is one token, and so is each digit."""

    blocks, network = BLOCKS, SimpleNamespace(context=None)

    def __init__(self, mechanism: Mechanism, lines: pd.DataFrame, setup: Setup, seed: int) -> None:
        self.mechanism, self.tokens, self._ids = mechanism, self, {"\n": 0}
        self._prompts: dict[str, tuple[Asked, np.ndarray, np.ndarray | None, bool]] = {}
        self._wordings: dict[str, np.ndarray] = {}
        known, rng = cycles_of(setup), np.random.default_rng(seed)
        for (name, index, _), template in lines.groupby(["cycle", "format", "wording"]):
            values, wording = known[name].spelt(index), rng.normal(size=WIDTH)
            quantiles = (rng.permutation(len(template)) + rng.random(len(template))) / len(template)
            for (text, start, shift), quantile in zip(template[_ASKED].values, quantiles, strict=True):
                asked = Asked(name, values, start, shift, quantile)
                moving = mechanism.states(asked, MADE)
                states = mechanism.kept * code(start, asked.count) + (1 - mechanism.kept) * moving
                states += rng.normal(0, NOISE, states.shape)
                states[0] = 0  # All prompts end alike.
                self._prompts[text] = (
                    asked,
                    states + wording,
                    mechanism.reads(asked),
                    mechanism.answers(asked),
                )
                self._wordings[text] = wording

    def question(self, text: str, value: str) -> SimpleNamespace:
        """As `Tokens.question`."""
        return SimpleNamespace(prompt=Prompt(text, (0,)), answer=self._encoded(value))

    def text(self, ids: Iterable[int]) -> str:
        """As `Tokens.text`."""
        pieces = list(self._ids)
        return "".join(pieces[id] for id in ids)

    def ends_word(self, text: str, following: int) -> bool:
        """As `Tokens.ends_word`."""
        return following == 0

    def run(self, trials: Iterable[Trial]) -> Iterator[Result]:
        """As `Model.run`."""
        return map(self._result, trials)

    def _encoded(self, value: str) -> tuple[int, ...]:
        return tuple(self._ids.setdefault(piece, len(self._ids)) for piece in re.findall(r"\d|\D+", value))

    def _result(self, trial: Trial) -> Result:
        line = trial.prompt.text.rpartition("\n")[2]
        asked, states, weights, answers = self._prompts[line]
        right = int(asked.start + asked.shift + (not answers)) % asked.count
        scores = np.eye(asked.count)[right]
        if trial.edits and weights is not None:
            read = states[-1] - self._wordings[line] + self._change(trial, asked)
            read[: 2 * len(weights)] *= np.repeat(weights, 2)
            scores = _codes(asked.count) @ read
        # Later tokens are predicted where there is no edit, and go on as the unedited answer does.
        first, (_, *rest) = (self._encoded(asked.values[value]) for value in (scores.argmax(), right))
        said = [first[0], *rest, *[0] * len(trial.continuation), 0][: len(trial.continuation) + 1]

        def value(read: object) -> np.ndarray:
            if isinstance(read, Activation):
                return states[read.site.level, None].astype(np.float32)
            if isinstance(read, LogProb):
                return scores[[[self._encoded(value)[0] for value in asked.values].index(read.tokens[0])]]
            assert isinstance(read, Top)
            return np.array(said)[:, None]

        return tuple(map(value, trial.reads))

    def _change(self, trial: Trial, asked: Asked) -> np.ndarray:
        """[WIDTH]: what the edits leave in the last state. Later blocks rotate it with all else."""
        change, level = np.zeros(WIDTH), 0
        for edit in (edit for edit in trial.edits if edit.site.level >= (self.mechanism.rewrites or 0)):
            change, level = _carried(change, asked, level, edit.site.level), edit.site.level
            if isinstance(edit, Add):
                change += edit.vector
            elif isinstance(edit, Rotate):  # By no angle, which gives its plane the unedited state back.
                change -= edit.plane.basis @ (edit.plane.reader @ change)
        return _carried(change, asked, level, BLOCKS)


def _carried(change: np.ndarray, asked: Asked, first: int, last: int) -> np.ndarray:
    if steps := asked.shift * (MADE[last] - MADE[first]):
        harmonics = np.arange(1, asked.count // 2 + 1)
        change.view(complex)[: len(harmonics)] *= np.exp(2j * np.pi * harmonics * steps / asked.count)
    return change


@cache
def _codes(count: int) -> np.ndarray:
    return code(np.arange(count), count)


def findings(
    study: str, plan: Plan, mechanism: Mechanism, seed: int, lines: pd.DataFrame | None = None
) -> Mapping[str, Finding]:
    """What `study` makes of a mechanism. `lines` are its own prompts, if it has any."""
    return running.analysed(study, plan, captured(plan, mechanism, seed, lines))


def captured(
    plan: Plan, mechanism: Mechanism, seed: int, lines: pd.DataFrame | None = None
) -> dict[str, xr.Dataset]:
    """The captures of every study in `plan`."""
    held: dict[str, xr.Dataset] = {}
    setups = {name: Setup(one.model_copy(update={"seed": seed}), held) for name, one in plan.studies.items()}
    faces = setups.pop("faces")
    asked = [cycles.lines(faces, [0]), cycles.lines(setups["turns"]) if lines is None else lines]
    model: Any = Clockwork(mechanism, pd.concat(asked), faces, seed)
    plain = questions.read(model, cycles.items(faces, [0]), faces.parts, cycles_of(faces))
    held["faces"] = with_kept(plain, faces.settings["accuracy"])
    for name, setup in setups.items():
        held[name] = catalogue.find(name).capture(model, setup)
    return held
