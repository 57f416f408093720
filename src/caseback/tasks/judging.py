"""Whether a model does a task, and estimates on its held-out pairs.

Throughout, `captured` is one task's `scored` pairs.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from caseback.claims.retrial import Retrial
from caseback.maths import clusters
from caseback.maths.intervals import Estimate

DOUBTFUL = 0.8  # Token ids are doubted where fewer of the sources than this score above their targets.


def answered(captured: xr.Dataset) -> np.ndarray:
    """[pair]: whether the model prefers the right answer after the source."""
    return captured.source.values > 0


def gaps(captured: xr.Dataset) -> np.ndarray:
    """[pair]: the source's score less the target's, in nats."""
    return captured.source.values - captured.target.values


def judged(captured: xr.Dataset) -> xr.Dataset:
    """The held-out pairs."""
    return captured.isel(pair=captured.held_out.values)


def among(captured: xr.Dataset, kept: np.ndarray) -> xr.Dataset:
    """Some of the held-out pairs, with their results. `kept` is a mask [held-out pair], or indices."""
    pairs = np.flatnonzero(captured.held_out.values)[kept]
    return captured.isel(pair=pairs, judged=kept, missing_dims="ignore")


def first_apart(captured: xr.Dataset, count: int) -> np.ndarray:
    """The indices of the first `count` held-out pairs that have a gap. A few pairs stand for all of them."""
    return np.flatnonzero(gaps(judged(captured)) > 0)[:count]


def control_pairs(captured: xr.Dataset) -> xr.Dataset:
    """The held-out pairs on which random controls ran. What is judged is ranked among them on those alone."""
    return among(captured, first_apart(captured, captured.sizes["control_pair"]))


def retrial(estimates: Callable[[xr.Dataset], Mapping[str, Estimate]], captured: xr.Dataset) -> Retrial:
    """The same `estimates`, from some of the held-out groups."""
    return Retrial(lambda kept: estimates(among(captured, kept)), judged(captured).group.values)


def held_out_groups(captured: xr.Dataset) -> int:
    """How many items an interval counts."""
    return len(np.unique(judged(captured).group))


def gates(captured: xr.Dataset) -> dict[str, float]:
    """The values of the gates `answered`, `preferred` and `pairs`."""
    if not len(held_out := captured.held_out.values):
        return {"pairs": 0}
    return {
        "answered": float(answered(captured).mean()),
        "preferred": float((gaps(captured) > 0).mean()),
        "pairs": int(min(held_out.sum(), (~held_out).sum())),
    }


def obstacle(captured: xr.Dataset) -> str | None:
    """Why nothing can be measured, however the gates are set."""
    halves = [gaps(captured)[captured.held_out.values == half] for half in (False, True)]
    if not all(map(len, halves)):
        return "The usable pairs cannot be split into two halves that share no prompt and no group."
    if not all(half.sum() > 0 for half in halves):
        return "The sources do not score above the targets on average, so there is nothing to recover."
    return None


def caveat(captured: xr.Dataset) -> str | None:
    """A likely cause of a closed gate, if there is one."""
    if len(np.unique(captured.group)) == 1:
        return "All the pairs share a prompt or a group, so none can be held out."
    return doubt_of_ids(captured)


def doubt_of_ids(captured: xr.Dataset) -> str | None:
    """A warning, if the answers were token ids and the model does not do the task that they decode to."""
    if captured.token_ids.item() and gates(captured).get("preferred", 0) < DOUBTFUL:
        return foreign_ids(captured.source_answer.values, captured.target_answer.values)
    return None


def foreign_ids(
    source_answers: Sequence[str] | np.ndarray, target_answers: Sequence[str] | np.ndarray
) -> str:
    """The warning about answers that were given as token ids, with what the first of them decode to."""
    decoded = [f"{a!r} against {b!r}" for a, b in zip(source_answers[:3], target_answers[:3], strict=True)]
    return (
        f"The answers are token ids, which this tokenizer decodes to {', '.join(decoded) or 'nothing'}. "
        "They may be another tokenizer's. If those are not the answers, give the answers as text."
    )


def share_of_gap(amounts: ArrayLike, captured: xr.Dataset) -> Estimate:
    """The mean of `amounts` [held-out pair], in nats, over the mean gap. The interval counts groups.

    A ratio of means is not thrown off by a pair with a small gap, as a mean of ratios is.
    """
    held = judged(captured)
    return clusters.ratio(amounts, gaps(held), held.group.values)


def recovery(scores: ArrayLike, captured: xr.Dataset) -> Estimate:
    """How far the edited targets' `scores` [held-out pair] are from the targets' (0) to the sources' (1)."""
    return share_of_gap(np.asarray(scores) - judged(captured).target.values, captured)
