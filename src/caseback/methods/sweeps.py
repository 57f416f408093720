"""What the sweeps of patches share, whether they visit a model's own parts or a dictionary's features."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice, tee
from typing import TypeVar

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.methods.pairs import Aligned, Pair
from caseback.model.model import Model
from caseback.trials import Positions, Result, Trial
from caseback.trials.values import numbers

# From the logits [vocabulary] at a prompt's last position, and the pair, to one number.
Metric = Callable[[np.ndarray, Pair], float]
Label = TypeVar("Label")


def run_jobs(
    model: Model, jobs: Iterable[tuple[Label, list[Trial]]], total: int | None = None
) -> Iterator[tuple[Label, list[Result]]]:
    """Stream labelled groups of trials through the engine, and give each label its results."""
    ahead, behind = tee(jobs)
    results = model.run((trial for _, trials in ahead for trial in trials), total=total)
    for label, trials in behind:
        yield label, list(islice(results, len(trials)))


def gap(result: xr.Dataset) -> xr.DataArray:
    """[pair]: the source's value less the target's, which recovery is a share of."""
    gaps = result.source - result.target
    if (flat := gaps.pair[~(abs(gaps) > 0)]).size:
        raise CasebackError(
            f"The metric is the same for both prompts of {flat.values[0].item()!r}, so there is nothing to "
            "recover. Use a pair, or a metric, that tells them apart."
        )
    return gaps


def with_recovery(result: xr.Dataset, part: str) -> xr.Dataset:
    """A sweep's result with its `recovery`, and with titles that name the `part` that was patched."""
    name = "metric" if "metric" in result else "logit_diff"
    result = result.assign(recovery=(result[name] - result.target) / gap(result))
    for variable in ("recovery", name):
        measure = variable.replace("logit_diff", "logit difference")
        result[variable].attrs["long_name"] = f"Total effect of patching each {part} ({measure})"
    return result


def measured(metric: Metric, results: list[Result], pair: Pair) -> float:
    """A user's `metric`, on the results of one trial that read the last logits."""
    ((logits,),) = results
    return float(numbers(metric(logits[-1], pair), "What `metric` returns", axes=(0,)))


def counterparts(match: Aligned, position: Positions | None) -> list[int]:
    """The target's positions that are to be patched: by default, all that have a counterpart."""
    positions = list(match.counterpart) if position is None else match.target.locate(position)
    if not positions or not set(positions) <= set(match.counterpart):
        raise CasebackError(
            f"Position {position} of {match.target.text!r} has no counterpart in {match.source.text!r}. "
            f"Use some of {list(match.counterpart)}."
        )
    return positions


def onward(position: Positions | None) -> Positions:
    """`position` if it runs on through an answer, as a name or an open slice may, and otherwise none."""
    is_open = isinstance(position, str) or (isinstance(position, slice) and position.stop is None)
    return position if is_open and position is not None else ()
