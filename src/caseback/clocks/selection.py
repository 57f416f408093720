"""Which wordings a claim counts, and at which depth it is judged.

A wording is kept if the model answers it, whatever its states show. Half of those that are kept choose the
depth, and the claim is judged on the other half.
"""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from caseback.clocks.cycles import WORDING
from caseback.clocks.steps import PLAIN, is_single
from caseback.store.prompts import joined

JUDGED, CHOOSING, LEFT_OUT = "judged", "choosing", "left out"
# Not in turn, since formats may alternate too, as the hours do between digits and words.
_DEAL = (JUDGED, CHOOSING, CHOOSING, JUDGED)
Wording = tuple[int, int]


def wordings(table: pd.DataFrame) -> list[Wording]:
    """[row of table]: its format and synonym."""
    return list(table[WORDING].itertuples(index=False, name=None))


def answered(table: pd.DataFrame, accuracy: float) -> set[Wording]:
    """The wordings in which at least this share of the prompts is `correct`."""
    shares = table.groupby(WORDING).correct.mean()
    return set(shares.index[shares >= accuracy])


def dealt(table: pd.DataFrame, kept: Iterable[Wording]) -> np.ndarray:
    """[row of table]: the half that its wording is in, if it is among those `kept`."""
    halves = {wording: _DEAL[place % len(_DEAL)] for place, wording in enumerate(sorted(set(kept)))}
    return np.array([halves.get(wording, LEFT_OUT) for wording in wordings(table)], dtype=str)


def in_half(table: pd.DataFrame, half: str) -> np.ndarray:
    """[row of table]: whether it is in that half."""
    return (table.half == half).to_numpy()


def screened(table: pd.DataFrame, ask: Callable[[pd.DataFrame], xr.Dataset], accuracy: float) -> xr.Dataset:
    """What `ask` gives for those of one cycle's prompts that can be judged, with the `half` of each.

    Every wording is asked its plain prompts and its smallest shift, which are kept and dealt apart. The other
    shifts are asked only in the judged half, and in the first wording as an illustration.
    """
    plain = (table.steps == PLAIN).to_numpy()
    at_first = opening(table)
    found = [ask(table[at_first])]
    replies = table[at_first].assign(correct=found[0].correct.values)
    half = np.empty(len(table), dtype=object)
    for kind in (plain, ~plain):
        half[kind] = dealt(table[kind], answered(replies[kind[at_first]], accuracy))
    first = (table[WORDING] == table[WORDING].iloc[0]).all(axis=1).to_numpy()
    if (later := ~at_first & ((half == JUDGED) | first)).any():
        found.append(ask(table[later]))
    return joined(found).assign(half=("prompt", [*half[at_first], *half[later]]))


def chosen_depth(scores: Mapping[int, float], blocks: int, rule: Mapping[str, float]) -> int:
    """The depth with the best of the `scores`, which come from the choosing half.

    `rule` has the usual `depth`, as a share of the stack. It breaks ties, and it serves if there is nothing
    to choose on or if `choose` is false.
    """
    usual = round(rule["depth"] * blocks)
    if not (rule["choose"] and scores):
        return usual
    return max(scores, key=lambda depth: (scores[depth], -abs(depth - usual)))


def opening(table: pd.DataFrame) -> np.ndarray:
    """[row of table]: whether it is plain, or has its wording's smallest shift."""

    def smallest(kinds: pd.Series) -> str:
        singles = filter(is_single, kinds.unique())
        return min(singles, key=lambda steps: (abs(int(steps)), int(steps) < 0), default=PLAIN)

    least = table.groupby(["cycle", *WORDING]).steps.transform(smallest)
    return ((table.steps == PLAIN) | (table.steps == least)).to_numpy()
