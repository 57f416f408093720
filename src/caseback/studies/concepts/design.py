"""The families of words, and the form in which their states are kept."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import Field

from caseback.errors import CasebackError
from caseback.inputs import checking
from caseback.maths import components
from caseback.store.setup import Setup
from caseback.studies.entries import Carrier, Carriers, Text, Texts

MOST_WORDS = 1000


class Settings(checking.Table):
    """The `[settings]` of plan.toml, which explains each."""

    wordings: int


class Family(checking.Table):
    """A family's words, and its `unseen` ones, each with a sentence of its own."""

    words: Annotated[Texts, Field(min_length=4)]
    unseen: dict[Text, Carrier] = {}


def checked(stimuli: Mapping[str, object]) -> pd.DataFrame:
    """A row for each word: `family`, `word`, `carrier` and whether it is `unseen`."""
    families = checking.checked(dict[str, Family], stimuli["families"], "concepts.families")
    carrier = checking.checked(Carrier, stimuli["carrier"], "concepts.carrier")
    rows = [(name, word, carrier, False) for name, family in families.items() for word in family.words]
    rows += [
        (name, word, text, True) for name, family in families.items() for word, text in family.unseen.items()
    ]
    table = pd.DataFrame(rows, columns=["family", "word", "carrier", "unseen"])
    if len(families) < 2:
        raise CasebackError(f"The families are {list(families)}, and telling them apart takes two. Add one.")
    if len(table) > MOST_WORDS:
        raise CasebackError(
            f"The families hold {len(table):,} words; the limit is {MOST_WORDS:,}. Drop some."
        )
    if len(repeated := table[table.word.duplicated()]):
        word, family = repeated.word.iloc[0], repeated.family.iloc[0]
        first = table.family[table.word == word].iloc[0]
        raise CasebackError(f"{word!r} in the family {family!r} is already in {first!r}. Use each word once.")
    return table


def rewordings(setup: Setup) -> list[str]:
    """The neutral sentences other than the carrier, as far as the budget goes.

    The twin has none: they are for the interval, and it gets no interval.
    """
    given = checking.checked(Carriers, setup.stimuli["rewordings"], "concepts.rewordings")
    others = [sentence for sentence in given if sentence != setup.stimuli["carrier"]]
    return [] if setup.role == "twin" else others[: setup.settings_as(Settings).wordings - 1]


def stored(states: np.ndarray, unseen: np.ndarray) -> xr.Dataset:
    """`states` [prompt, depth, width], along the components of the words that are not `unseen` [prompt].

    Every direction lies among those components, so nothing is lost, and this does not grow with the width.
    """
    levels = []
    for level in np.moveaxis(states, 1, 0):
        centred = level - level[~unseen].mean(0, dtype=np.float64)
        levels.append(
            components.coordinates(centred[~unseen], centred, np.linalg.norm(level, axis=-1).mean())
        )
    values = np.stack(levels, axis=1).astype(np.float32)
    return xr.Dataset({"coordinates": (("prompt", "depth", "component"), values)})
