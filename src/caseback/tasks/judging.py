"""Whether a model does a task, and estimates on its held-out pairs. `own` is one task's `scored` pairs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from caseback import formats
from caseback.claims.plan import LeftOut
from caseback.maths import clusters
from caseback.maths.intervals import Estimate
from caseback.tasks.schema import WrittenPair

DOUBTFUL = 0.8  # Token ids are doubted where fewer of the sources than this score above their targets.


@dataclass(frozen=True)
class Listing:
    """The pairs that could not be used, and those that were used although the model fails them."""

    left_out: list[LeftOut]
    failing: list[LeftOut]


@dataclass(frozen=True)
class Overview:
    """A task's pairs, for a section. `passing` counts those whose source scores above their target."""

    choosing: int
    judging: int
    passing: int
    example: WrittenPair | None
    caveat: str | None
    listing: Listing


def gaps(own: xr.Dataset) -> np.ndarray:
    """[pair]: the source's score less the target's, in nats."""
    return own.source.values - own.target.values


def judged(own: xr.Dataset) -> xr.Dataset:
    """The held-out pairs."""
    return own.isel(pair=own.held_out.values)


def held_out_groups(own: xr.Dataset) -> int:
    """How many items an interval counts."""
    return len(np.unique(judged(own).group))


def gates(own: xr.Dataset) -> dict[str, float]:
    """The values of the gates `preferred` and `pairs`."""
    held_out, preferred = own.held_out.values, gaps(own) > 0
    smaller = int(min(held_out.sum(), (~held_out).sum()))
    return {"preferred": float(preferred.mean()), "pairs": smaller} if len(preferred) else {"pairs": 0}


def obstacle(own: xr.Dataset) -> str | None:
    """Why nothing can be measured, however the gates are set."""
    halves = [gaps(own)[own.held_out.values == half] for half in (False, True)]
    if not all(map(len, halves)):
        return "The usable pairs cannot be split into two halves that share no prompt and no group."
    if not all(half.sum() > 0 for half in halves):
        return "The sources do not score above the targets on average, so there is nothing to recover."
    return None


def caveat(own: xr.Dataset) -> str | None:
    """A likely cause of a closed gate, if there is one."""
    if len(np.unique(own.group)) == 1:
        return "All the pairs share a prompt or a group, so none can be held out."
    return doubt_of_ids(own)


def doubt_of_ids(own: xr.Dataset) -> str | None:
    """A warning, if the answers were token ids and the model does not do the task that they decode to."""
    if own.token_ids.item() and gates(own).get("preferred", 0) < DOUBTFUL:
        return foreign_ids(own.source_answer.values, own.target_answer.values)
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


def share_of_gap(amounts: ArrayLike, own: xr.Dataset) -> Estimate:
    """The mean of `amounts` [held-out pair], in nats, over the mean gap. The interval counts groups.

    A ratio of means is not thrown off by a pair with a small gap, as a mean of ratios is.
    """
    held = judged(own)
    return clusters.ratio(amounts, gaps(held), held.group.values)


def recovery(scores: ArrayLike, own: xr.Dataset) -> Estimate:
    """How far the edited targets' `scores` [held-out pair] are from the targets' (0) to the sources' (1)."""
    return share_of_gap(np.asarray(scores) - judged(own).target.values, own)


def overview(own: xr.Dataset) -> Overview:
    """The counts, the first pair, and whatever went wrong."""
    held_out = int(own.held_out.sum())
    example = _written(own, 0) if own.sizes["pair"] else None
    passing = int((gaps(own) > 0).sum())
    return Overview(own.sizes["pair"] - held_out, held_out, passing, example, caveat(own), listing(own))


def listing(own: xr.Dataset) -> Listing:
    """The pairs that a reader should know of."""
    columns = (own.left_out_row.values, own.left_out_content.values, own.left_out_reason.values)
    left_out = [LeftOut(row=row, content=text, reason=why) for row, text, why in zip(*columns, strict=True)]
    failing = [
        LeftOut(
            row="held out" if own.held_out.values[index] else "choosing",
            content=str(_written(own, index)),
            reason=f"The source scores {formats.number(source)}, and the target {formats.number(target)}.",
        )
        for index, (source, target) in enumerate(zip(own.source.values, own.target.values, strict=True))
        if source <= target
    ]
    return Listing(left_out, failing)


def _written(own: xr.Dataset, index: int) -> WrittenPair:
    return WrittenPair.model_construct(
        source=own.pair_text.values[index],
        target=own.target_prompt.values[index],
        source_answer=own.source_answer.values[index],
        target_answer=own.target_answer.values[index],
    )
