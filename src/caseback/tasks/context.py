"""What a plan alone says of a task: what to call it, and how many items its bounds can count."""

from dataclasses import replace

import numpy as np
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.maths import clusters
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.tasks import judging
from caseback.tasks.built_in import written_pairs
from caseback.tasks.halves import Halves, halves
from caseback.tasks.schema import WrittenPair, tasks


def dealt(setup: Setup, name: str) -> tuple[list[WrittenPair], Halves]:
    """All the pairs of the task `name`, and their halves, which are the same in every study of a run."""
    written = written_pairs(tasks(setup)[name], setup.rng(f"pairs of {name}"))
    return written, halves(written, setup.rng(f"halves of {name}"))


def called(setup: Setup, name: str) -> str:
    """The task in a sentence. A user's only task needs no name, which is mostly that of a file."""
    planned = setup.stimuli["tasks"]
    return "the task" if len(planned) == 1 and offered(setup, name) else f"“{name.replace('_', ' ')}”"


def offered(setup: Setup, name: str) -> int:
    """How many pairs the user gave. A built-in task draws its own, and has 0."""
    return len(setup.stimuli["tasks"][name].get("pairs", ()))


def in_context(found: Measurement, captured: xr.Dataset, setup: Setup, study: str, name: str) -> Measurement:
    """`found`, with the task's gates, its name for the wording, and the most groups that it can hold out."""
    return replace(
        found,
        gates=judging.gates(captured) | dict(found.gates),
        readings={"called": called(setup, name), **found.readings},
        most={f"{study}.settings.pairs": len(set(_held_out_groups(setup, name)))},
    )


def perfect(setup: Setup, name: str, value: float = 1, is_share: bool = False) -> Estimate:
    """The estimate if every held-out pair that the study's setting `pairs` allows gave this `value`."""
    if not (groups := _held_out_groups(setup, name)[: setup.settings["pairs"]]):
        return Estimate(value, items=0)
    ones = np.ones(len(groups))
    return clusters.share(value * ones, groups) if is_share else clusters.ratio(value * ones, ones, groups)


def _held_out_groups(setup: Setup, name: str) -> list[int]:
    _, split = dealt(setup, name)
    return [split.groups[index] for index in split.judging]
