"""Worlds for `turns`. Each value has one code as the start of a prompt, and a rounder one as its answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibration.known import Expected, World
from calibration.worlds.cycles import COUNTS, WIDTH, Code, Planted, code, results
from caseback.claims.findings import Finding
from caseback.clocks.steps import is_double, parts


@dataclass(frozen=True)
class _Codes:
    start: Code
    answer: Code
    line: np.ndarray  # [width]: one step along a number line
    round_start: Code  # as round as the answer's

    def stated(self, places: np.ndarray) -> np.ndarray:
        """A plain prompt's state, in a model that keeps its start."""
        return 0.6 * self.start(places) + 0.8 * self.answer(places)


Mechanism = Callable[[_Codes, pd.DataFrame], np.ndarray]


def _keeps_its_start(codes: _Codes, table: pd.DataFrame) -> np.ndarray:
    return 0.6 * codes.start(table.start) + 0.8 * codes.answer(results(table))


def _keeps_a_round_start(codes: _Codes, table: pd.DataFrame) -> np.ndarray:
    """The whole state turns by half a step, at a radius of 0.9."""
    return 0.7 * (codes.round_start(table.start) + codes.answer(results(table)))


def _keeps_more_of_its_start(codes: _Codes, table: pd.DataFrame) -> np.ndarray:
    return 0.8 * codes.round_start(table.start) + 0.6 * codes.answer(results(table))


def _one_hand(steps: float) -> Mechanism:
    return lambda codes, table: codes.answer(table.start + steps * table["shift"])


def _adder(codes: _Codes, table: pd.DataFrame) -> np.ndarray:
    """Twelve o'clock is at the top of the ring and the end of the line, where one more hour makes 13."""
    hours = (table.start.to_numpy() - 1) % 12 + 1 + table["shift"].to_numpy()
    return codes.answer(hours) + np.outer(hours, codes.line)


def _two_days(first: float, second: float, shifts: int) -> Mechanism:
    """The start's own state, mixed with that of the day so many `shifts` on."""

    def states(codes: _Codes, table: pd.DataFrame) -> np.ndarray:
        return first * codes.stated(table.start) + second * codes.stated(
            table.start + shifts * table["shift"]
        )

    return states


def _second_step_alone(codes: _Codes, table: pd.DataFrame) -> np.ndarray:
    last = np.array([parts(steps)[-1] for steps in table.steps])
    return 0.6 * codes.start(table.start) + 0.8 * codes.answer(table.start + last)


def _start_off_the_face(codes: _Codes, table: pd.DataFrame) -> np.ndarray:
    """A plain prompt's state. A shifted one has only the start's higher harmonics, and no result."""
    stated = codes.stated(np.arange(table.start.max() + 1))
    waves = np.fft.rfft(stated, axis=0)
    waves[1] = 0
    faceless = np.fft.irfft(waves, len(stated), axis=0)
    return np.where((table["shift"] == 0).to_numpy()[:, None], stated[table.start], faceless[table.start])


def _magnified(codes: _Codes, table: pd.DataFrame) -> np.ndarray:
    """A shifted prompt has far more of its start than a plain one, with some of each neighbour."""
    blurred = sum(weight * codes.start(table.start + step) for step, weight in ((-1, 1.5), (0, 4), (1, 1.5)))
    return np.where((table["shift"] == 0).to_numpy()[:, None], codes.start(table.start), blurred)


def _only_singles(table: pd.DataFrame) -> np.ndarray:
    return ~table.steps.map(is_double).to_numpy()


def _only_ones(table: pd.DataFrame) -> np.ndarray:
    return table.steps.isin(["0", "1"]).to_numpy()


def _world(
    kind: str,
    what: str,
    cycle: str,
    mechanism: Mechanism,
    answers: Callable = lambda table: True,
    early: Mechanism = lambda codes, table: codes.start(table.start),
    **expected: Expected,
) -> World:
    def findings(seed: int) -> Mapping[str, Finding]:
        rng, count = np.random.default_rng(seed), COUNTS[cycle]
        line = rng.normal(size=WIDTH) / np.sqrt(WIDTH) / np.arange(count).std()
        codes = _Codes(code(rng, count, 2 / (count - 1)), code(rng, count, 0.7), line, code(rng, count, 0.7))
        planted = Planted(
            rng, lambda table: mechanism(codes, table), lambda table: early(codes, table), answers
        )
        return planted.findings("turns", cycle, seed)

    return World(
        kind, what, findings, {f"turns.{claim}.{cycle}": verdict for claim, verdict in expected.items()}
    )


_ALL = dict.fromkeys(("land", "step", "mixture", "compose", "sum"), "supported")
WORLDS = [
    _world(
        "mechanism",
        "an exact rotation that also keeps the starting day",
        "days",
        _keeps_a_round_start,
        **_ALL,
    ),
    _world(
        "mechanism",
        "the same rotation, above early depths at which the wording magnifies the start",
        "days",
        _keeps_a_round_start,
        early=_magnified,
        step="supported",
    ),
    _world(
        "mechanism",
        "an exact adder, with a ring and a number line",
        "hours",
        _adder,
        land="supported",
        step="supported",
        mixture="not supported",
    ),
    _world(
        "mechanism",
        "0.38 of the starting day and 0.64 of the next, which a bare angle reads as half a turn",
        "days",
        _two_days(0.38, 0.64, 1),
        mixture="supported",
    ),
    _world(
        "mechanism",
        "more of the starting day than of the result, which cancel on the face after two steps",
        "days",
        _keeps_more_of_its_start,
        land="supported",
        compose="inconclusive",
    ),
    _world(
        "impostor",
        "one hand that turns half as far as it should",
        "days",
        _one_hand(0.5),
        land="not supported",
        step="refuted",
        mixture="not supported",
    ),
    _world(
        "impostor",
        "a mixture of the start and the day after the result, whose angle is one step",
        "days",
        _two_days(0.5, 0.5, 2),
        land="refuted",
        step="refuted",
    ),
    _world(
        "impostor",
        "the start, with a trace of the result",
        "days",
        _two_days(0.95, 0.05, 1),
        land="refuted",
        step="refuted",
        mixture="refuted",
        compose="not supported",
    ),
    _world(
        "impostor",
        "a start that is kept only off the face, where it seems to cancel a result half a turn away",
        "days",
        _start_off_the_face,
        land="refuted",
        compose="not supported",
    ),
    _world(
        "impostor",
        "two steps, in a model that cannot make their sum in one",
        "days",
        _second_step_alone,
        _only_ones,
        compose="untestable",
        sum="untestable",
    ),
    _world(
        "source",
        "a hand that turns 47.0° for a day, as in Qwen3-8B",
        "days",
        _one_hand(47 / (360 / 7)),
        land="supported",
        step="supported",
        mixture="not supported",
    ),
    _world(
        "source",
        "only the second of two shifts is applied, as in Qwen3-1.7B",
        "days",
        _second_step_alone,
        _only_singles,
        compose="refuted",
        sum="refuted",
    ),
    _world(
        "mechanism",
        "two steps that land on their sum, and are not answered with it",
        "months",
        _keeps_its_start,
        _only_singles,
        step="supported",
        compose="supported",
        sum="refuted",
    ),
]
