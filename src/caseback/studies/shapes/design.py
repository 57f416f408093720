"""The study's tables and its budget."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, FiniteFloat, model_validator

from caseback.inputs.checking import Table
from caseback.maths import scales, shapes
from caseback.studies.entries import Texts


class Settings(Table):
    """The `[settings]` of plan.toml, which explains each."""

    sets: int
    clouds: int
    shuffles: int


class Search(Table):
    """How far into the vocabulary a search goes."""

    words: Annotated[int, Field(ge=1)]


class Words(Table):
    """Words in no given order."""

    words: Annotated[Texts, Field(min_length=shapes.SIZES[0], max_length=shapes.SIZES[-1])]


class Scale(Table):
    """Words, with one value or two for each."""

    words: Annotated[Texts, Field(min_length=scales.SIZES[0], max_length=scales.SIZES[-1])]
    values: list[list[FiniteFloat]]

    @model_validator(mode="after")
    def _has_values_for_all(self) -> Self:
        if len(self.values) != len(self.words) or set(map(len, self.values)) not in ({1}, {2}):
            raise ValueError("Give a list of one value, or of two, for each word")
        if fault := scales.fault(np.array(self.values)):
            raise ValueError(fault.removesuffix("."))
        return self
