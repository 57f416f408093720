"""Readings that take several studies together. They are exploratory, and no verdict rests on them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from caseback.formats import counted, number, percent

NEAR = 2  # blocks on either side of the hand-off


@dataclass(frozen=True)
class Remark:
    """A `question`, what this run says of it, and the `figures` that show its numbers."""

    question: str
    answer: str
    figures: list[str]


def remarks(tables: Mapping[str, Any], blocks: int) -> list[Remark]:
    """Those that the run can make. `tables` has each analysed study's own, by its name."""
    return [*_last_block(tables, blocks), *_shared_blocks(tables, blocks)]


def _last_block(tables: Mapping[str, Any], blocks: int) -> Iterator[Remark]:
    said, figures = [], []
    if "concepts" in tables and (unseen := tables["concepts"].accuracy.get("unseen words")):
        shares = pd.Series({depth: share.value for depth, share in unseen.items()})
        if change := _across_last_block(shares, blocks, percent):
            said.append(f"the share of unseen words that concept directions place rightly {change}")
            figures.append("concepts.accuracy")
    months = tables["manifolds"].sets.get("months") if "manifolds" in tables else None
    if months is not None and months.scores is not None:
        scores = months.scores[months.scores.series == "model"].set_index("depth").value
        if change := _across_last_block(scores, blocks, lambda score: number(score, 2)):
            said.append(f"the ring score of the months {change}")
            figures.append(months.id)
    if said:
        question = "Does the last block undo concept directions and calendar order?"
        yield Remark(question, f"In block {blocks - 1}, {'; and '.join(said)}.", figures)


def _across_last_block(by_depth: pd.Series, blocks: int, shown: Callable[[float], str]) -> str | None:
    if not {blocks - 1, blocks} <= set(by_depth.index):
        return None
    before, after = by_depth[blocks - 1], by_depth[blocks]
    lower = int((by_depth.drop([0, blocks], errors="ignore") <= after).sum())
    rank = f"it is as low after {counted(lower, 'other block')}" if lower else "its lowest after any block"
    if shown(before) == shown(after):
        return f"stays at {shown(after)} ({rank})"
    return f"{'falls' if after < before else 'rises'} from {shown(before)} to {shown(after)} ({rank})"


def _shared_blocks(tables: Mapping[str, Any], blocks: int) -> Iterator[Remark]:
    if not {"facts", "copying"} <= tables.keys():
        return
    patched, heads = tables["facts"].patched, tables["copying"].induction
    if patched is None or not patched.timings or heads is None or heads.empty:
        return
    relation, handoff = patched.timings[0].relation, patched.timings[0].handoff
    first, last = max(handoff - NEAR, 0), min(handoff + NEAR, blocks - 1)
    near, even = int(heads.block.between(first, last).sum()), len(heads) * (last - first + 1) / blocks
    yield Remark(
        "Do the induction heads sit in the blocks that look up facts?",
        f"For “{relation}”, facts reach the last token in block {handoff}. "
        f"Blocks {first} to {last} hold {near} of the "
        f"{counted(len(heads), 'induction head')}, where an even spread would put {even:.1f}.",
        [tables["facts"].claims[relation].handoff, "copying.two_step"],
    )
