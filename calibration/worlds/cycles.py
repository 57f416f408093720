"""A planted model for the clock studies. Their own captures run, with its states in place of a network's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
import xarray as xr

from calibration.running import analysed, quick_plan
from caseback.claims.findings import Finding
from caseback.claims.plan import Plan
from caseback.clocks import cycles, questions
from caseback.planning import catalogue
from caseback.store.setup import Setup
from caseback.studies.faces.capture import with_kept

BLOCKS, WIDTH, READ_FROM = 6, 96, 4
COUNTS = {"days": 7, "months": 12, "hours": 12}
Code = Callable[[np.ndarray], np.ndarray]  # from places [row], in steps, to states [row, width]
States = Callable[[pd.DataFrame], np.ndarray]  # from prompts to states [row, width]


def code(rng: np.random.Generator, count: int, ring: float, shape: Code | None = None) -> Code:
    """A state of unit size for each place, of whose variance `ring` is a circle, or another `shape`.

    The rest is spread over the other harmonics, as it is when each value has a direction of its own.
    """
    harmonics = np.arange(1, count // 2 + 1)
    axes = np.linalg.qr(rng.normal(size=(WIDTH, 2 * len(harmonics))))[0].T
    sizes = np.sqrt(np.where(harmonics == 1, ring, (1 - ring) / (len(harmonics) - 1)))

    def states(places: np.ndarray) -> np.ndarray:
        angles = 2 * np.pi * np.outer(places, harmonics) / count
        waves = np.stack([np.cos(angles), np.sin(angles)], -1)
        if shape:
            waves[:, 0] = shape(np.asarray(places))
        return (waves * sizes[:, None]).reshape(len(angles), -1) @ axes

    return states


def results(table: pd.DataFrame) -> np.ndarray:
    """[row]: the start plus the shift, which may pass the end of the cycle."""
    return (table.start + table["shift"]).to_numpy()


@dataclass(frozen=True)
class Planted:
    """`late` gives the states from READ_FROM on, and `early` those before, or None for noise alone.

    Each wording adds a large offset, has a strength of its own, and each prompt has noise.
    """

    rng: np.random.Generator
    late: States
    early: States | None = None
    answers: Callable[[pd.DataFrame], np.ndarray | bool] = lambda table: True
    noise: float = 0.4  # as a share of a state's size
    twin: States | None = None

    def read(
        self, model: object, table: pd.DataFrame, parts: object = None, known: object = None
    ) -> xr.Dataset:
        """Stands in for `questions.read`."""
        templates = table.groupby(cycles.TEMPLATE).ngroup().to_numpy()
        states = self.rng.normal(0, self.noise / np.sqrt(WIDTH), (len(table), BLOCKS + 1, WIDTH))
        strengths = self.rng.lognormal(0, 0.15, templates.max() + 1)[templates, None]
        states[:, READ_FROM:] += (strengths * self.late(table))[:, None]
        if self.early:
            states[:, :READ_FROM] += (strengths * self.early(table))[:, None]
        states += self.rng.normal(size=(templates.max() + 1, 1, WIDTH))[templates]
        states[:, 0] = 1  # All prompts end alike.
        columns = table.rename(columns={"text": "prompt_text"}).assign(correct=self.answers(table), said="")
        return xr.Dataset(
            {name: ("prompt", column.tolist()) for name, column in columns.items()}
            | {
                "prompt_ids": (("prompt", "prompt_token"), np.zeros((len(table), 1), dtype=np.int32)),
                "state": (("prompt", "depth", "width"), states.astype(np.float32)),
            }
        )

    def findings(self, study: str, cycle: str, seed: int, **settings: int) -> dict[str, Finding]:
        """Of a quick run of `study` with these `settings`, about this cycle and, in `languages`, Chinese."""
        plan = _plan(study, cycle, **settings)
        seeded = {name: one.model_copy(update={"seed": seed}) for name, one in plan.studies.items()}
        return analysed(study, Plan(studies=seeded), self.captures(seeded))

    def captures(self, studies: Mapping) -> dict[str, xr.Dataset]:
        """Of these planned studies, which include `faces`."""
        of_faces = Setup(studies["faces"])
        faces = with_kept(self.read(None, cycles.items(of_faces, [0])), of_faces.settings["accuracy"])
        faces["embedding"] = faces.state.isel(depth=1)
        faces["read_from"] = faces.kept * READ_FROM
        held = {"faces": faces}
        untrained = replace(self, late=self.twin or (lambda table: np.zeros(WIDTH)), early=self.twin)
        with (
            mock.patch.object(questions, "read", self.read),
            mock.patch.object(questions, "states", untrained.read),
        ):
            for name, planned in studies.items():
                for capture, role in planned.captures(name).items():
                    if capture not in held:
                        held[capture] = catalogue.find(name).capture(None, Setup(planned, held, role=role))
        return held


@cache
def _plan(study: str, cycle: str, **settings: int) -> Plan:
    """One cycle, with no examples, since a planted model reads none."""
    written = quick_plan("faces", 0).studies["faces"].stimuli["cycles"][cycle]
    formats = [
        {key: value for key, value in form.items() if not key.startswith("example")}
        for form in written["formats"]
    ]
    asked = dict.fromkeys(COUNTS, False) | {cycle: {"formats": formats}}
    changes = {"format": 3, "faces": {"cycles": asked}}
    if study == "languages":
        changes["languages"] = {"languages": dict.fromkeys(["es", "fr", "de"], False)}
    changes[study] = changes.get(study, {}) | {"settings": settings}
    return quick_plan(study, 0, changes)
