"""Asks in each language, and keeps where the last token lies among the English values and on its own face."""

from functools import partial

import pandas as pd
import xarray as xr

from caseback.clocks import costs, cycles, questions, screening
from caseback.clocks.face import Face, points_variable
from caseback.clocks.schema import cycles_of
from caseback.clocks.steps import PLAIN
from caseback.errors import UnsupportedError
from caseback.model.model import Model
from caseback.store.parts import Parts
from caseback.store.prompts import joined
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.studies.languages import design

SLOWDOWN = Slowdown(batched=1, reference=7.7)
_TOKENS_IN_A_PIECE = 1.5  # Tokenizers split other languages more finely than English.


def cost(setup: Setup, shape: Shape) -> float:
    """In tokens through the whole stack."""
    total = 0.0
    for language in design.comparable(setup).values():
        speaking = design.speaking(setup, language)
        if setup.role == "twin":
            total += costs.bare_work(design.twins_lines(setup, language))
        else:
            total += costs.screened_work(speaking, design.lines(setup, language), shape)
    return _TOKENS_IN_A_PIECE * total


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """The prompts, `Face.placed` on the English face, with `own_point` [prompt, depth, 2] on their face."""
    table = design.items(setup)
    if table.empty:
        raise UnsupportedError("None of the plan's cycles is given in another language.")
    # One cycle in one language at a time, so that only its states are ever held.
    tables = (prompts for _, prompts in table.groupby(["language", "cycle"], sort=False))
    return joined(setup.parts.each(partial(_placed, model, setup, design.comparable(setup)), tables))


def capture_twin(model: Model, setup: Setup) -> xr.Dataset:
    """A few plain prompts' `state` [prompt, depth, width], as the twin's English face is not at hand."""
    read = []
    for code, language in design.comparable(setup).items():
        table = design.twins_lines(setup, language).assign(language=code)
        read.append(questions.states(model, table, setup.parts, cycles_of(design.speaking(setup, language))))
    return joined(read) if read else xr.Dataset()


def _placed(
    model: Model, setup: Setup, languages: dict[str, design.Language], table: pd.DataFrame
) -> xr.Dataset:
    known = cycles_of(design.speaking(setup, languages[table.language.iloc[0]]))
    read = screening.screened(
        table, lambda some: questions.read(model, some, Parts(), known), setup.settings_as(design.Settings)
    )
    asked, states = cycles.table_of(read), read.state.values
    axes = max(len(language.values) for language in languages.values())
    read = read.assign(Face.of(setup.captures["faces"], table.cycle.iloc[0]).placed(states, asked, axes))
    native = Face(asked, states).only((asked.steps == PLAIN).to_numpy())
    read["own_point"] = points_variable(native.points(cycles.centred(states, asked)))
    return read.drop_vars("state")
