"""Which of a cycle's prompts are asked. Only the model's answers decide it, and never its states.

Every wording is asked one kind of prompt. A few that are answered, the scouts, are asked every other kind.
What some scout answers is then asked in more wordings, so a model that cannot add costs little.
"""

from collections.abc import Callable
from os.path import commonprefix

import numpy as np
import pandas as pd
import xarray as xr

from caseback.clocks import cycles, selection
from caseback.clocks.schema import FewShot
from caseback.clocks.steps import is_double, total
from caseback.store.prompts import joined


class Screening(FewShot):
    """The settings of a study that screens. Its plan.toml says what each is."""

    accuracy: float
    scouts: int
    further: int


def screened(
    table: pd.DataFrame, ask: Callable[[pd.DataFrame], xr.Dataset], settings: Screening
) -> xr.Dataset:
    """What `ask` gives for those of one cycle's prompts that are worth asking."""
    at_first = opening(table)
    found = [ask(table[at_first])]
    kept = selection.answered(cycles.table_of(found[0]), settings.accuracy)
    rest = table[~at_first]
    ranked = in_turn(rest[rest.draw == 0])
    answered = [wording for wording in ranked if wording in kept]
    # If none is answered, one wording still shows what the model makes of the other kinds.
    scouts = answered[: settings.scouts] or ranked[:1]
    if scouts:
        found.append(ask(within(rest, scouts)))
        passing = _passing(pd.concat(map(cycles.table_of, found)), scouts, settings.accuracy)
        later = within(rest, answered[settings.scouts : settings.further])
        if len(later := later[later.steps.map(total).isin(passing)]):
            found.append(ask(later))
    return joined(found)


def opening(table: pd.DataFrame) -> np.ndarray:
    """[row of table]: whether it has the least shift of its wording, which may be none."""

    def least(kinds: pd.Series) -> str:
        return min(kinds.unique(), key=lambda steps: (is_double(steps), abs(total(steps)), total(steps) < 0))

    return (table.steps == table.groupby(["cycle", *cycles.WORDING]).steps.transform(least)).to_numpy()


def in_turn(table: pd.DataFrame) -> list[selection.Wording]:
    """The wordings of `table`: first those with the most kinds of prompt, and of those the cheapest."""
    if table.empty:  # as for a cycle with one shift
        return []

    def unshared(texts: pd.Series) -> int:
        return len(texts.iloc[0]) - len(commonprefix(texts.tolist()))  # noqa: RUF071 (they are not paths)

    kinds = table.groupby([*cycles.WORDING, "steps"]).text.agg(unshared).groupby(cycles.WORDING)
    order = kinds.agg(["size", "mean"]).sort_values(["size", "mean"], ascending=[False, True], kind="stable")
    return list(order.index)


def within(table: pd.DataFrame, wordings: list[selection.Wording]) -> pd.DataFrame:
    """The rows that have one of these wordings."""
    return table[np.array([wording in wordings for wording in selection.wordings(table)], dtype=bool)]


def _passing(replies: pd.DataFrame, scouts: list[selection.Wording], accuracy: float) -> set[int]:
    """The single shifts that some scout answers. Two steps are worth asking if their sum is one of them."""
    shares = within(replies, scouts).groupby(["steps", *cycles.WORDING]).correct.mean().groupby("steps").max()
    return {total(steps) for steps, share in shares.items() if share >= accuracy and not is_double(steps)}
