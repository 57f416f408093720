"""Whether a model does a task, and estimates on its held-out pairs.

Throughout, `captured` is one task's `scored` pairs.
"""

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


def gaps(captured: xr.Dataset) -> np.ndarray:
    """[pair]: the source's score less the target's, in nats."""
    return captured.source.values - captured.target.values


def judged(captured: xr.Dataset) -> xr.Dataset:
    """The held-out pairs."""
    return captured.isel(pair=captured.held_out.values)


def held_out_groups(captured: xr.Dataset) -> int:
    """How many items an interval counts."""
    return len(np.unique(judged(captured).group))


def gates(captured: xr.Dataset) -> dict[str, float]:
    """The values of the gates `preferred` and `pairs`."""
    held_out, preferred = captured.held_out.values, gaps(captured) > 0
    smaller = int(min(held_out.sum(), (~held_out).sum()))
    return {"preferred": float(preferred.mean()), "pairs": smaller} if len(preferred) else {"pairs": 0}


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


def overview(captured: xr.Dataset) -> Overview:
    """The counts, the first pair, and whatever went wrong."""
    held_out = int(captured.held_out.sum())
    example = _written(captured, 0) if captured.sizes["pair"] else None
    passing = int((gaps(captured) > 0).sum())
    return Overview(
        captured.sizes["pair"] - held_out, held_out, passing, example, caveat(captured), listing(captured)
    )


def listing(captured: xr.Dataset) -> Listing:
    """The pairs that a reader should know of."""
    columns = (
        captured.left_out_row.values,
        captured.left_out_content.values,
        captured.left_out_reason.values,
    )
    left_out = [LeftOut(row=row, content=text, reason=why) for row, text, why in zip(*columns, strict=True)]
    failing = [
        LeftOut(
            row="held out" if captured.held_out.values[index] else "choosing",
            content=str(_written(captured, index)),
            reason=f"The source scores {formats.number(source)}, and the target {formats.number(target)}.",
        )
        for index, (source, target) in enumerate(
            zip(captured.source.values, captured.target.values, strict=True)
        )
        if source <= target
    ]
    return Listing(left_out, failing)


def _written(captured: xr.Dataset, index: int) -> WrittenPair:
    return WrittenPair.model_construct(
        source=captured.pair_text.values[index],
        target=captured.target_prompt.values[index],
        source_answer=captured.source_answer.values[index],
        target_answer=captured.target_answer.values[index],
    )
