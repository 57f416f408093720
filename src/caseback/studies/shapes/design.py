"""The study's tables and its budget."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, FiniteFloat, model_validator

from caseback.errors import CasebackError
from caseback.inputs.checking import Table
from caseback.maths import scales, shapes
from caseback.studies.entries import Answers, Carriers, Text, Texts


class Settings(Table):
    """The `[settings]` of plan.toml, which explains each."""

    sets: int
    clouds: int
    shuffles: int
    moves: Annotated[int, Field(ge=shapes.SIZES[0])]
    draws: Annotated[int, Field(ge=19)]  # With fewer, p could not reach 0.05.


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


class Use(Table):
    """Prompts in which a word is moved along its shape. Only a plan with several sets must say `of` which."""

    prompts: Annotated[Carriers, Field(min_length=1)]
    answers: Annotated[Answers, Field(min_length=2)] | None = None
    of: Text | None = None
    depth: Annotated[int, Field(ge=0)] | None = None


def given_sets(stimuli: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The table and the entry of each set of a user's own words."""
    return [(table, name) for table in ("sets", "scales") for name in stimuli[table]]


def set_of(stimuli: Mapping[str, Any], use: str) -> tuple[str, str]:
    """The table and the entry of the words that are moved in the prompts of `use`."""
    given, wanted = given_sets(stimuli), stimuli["uses"][use].get("of")
    if not given:
        raise CasebackError(
            f"shapes.uses.{use} has no words to move. Give --words, or add [shapes.sets.NAME]."
        )
    if len(named := [(table, name) for table, name in given if wanted in (None, name)]) != 1:
        names = ", ".join(name for _, name in given)
        raise CasebackError(
            f'shapes.uses.{use} must name exactly one set, as `of = "NAME"`. There are: {names}.'
        )
    return named[0]
