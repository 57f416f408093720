"""Asks the shifted prompts, and keeps where the last token lies in the span of the values at each depth."""

import pandas as pd
import xarray as xr

from caseback.clocks import costs, cycles, examples, questions, screening
from caseback.clocks.face import Face
from caseback.clocks.schema import Cycle, cycles_of
from caseback.clocks.steps import PLAIN, is_double, parts
from caseback.errors import UnsupportedError
from caseback.model.model import Model
from caseback.store.parts import Parts
from caseback.store.prompts import joined
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.studies.turns.refits import Refits

SLOWDOWN = Slowdown(batched=1.8, reference=12)


def cost(setup: Setup, shape: Shape) -> float:
    """In tokens through the whole stack."""
    if setup.role == "twin":
        return costs.bare_work(_twins_items(setup))
    return costs.screened_work(setup, _shifted_lines(setup), shape)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """The shifted prompts, with whether each is `correct` and what `Face` and `Refits` keep of its state.

    `second_only` [prompt] is whether a prompt with two steps gets the answer to its second step alone.
    `screening.screened` says which prompts are asked.
    """
    examples.refuse_leaks(setup)
    table = cycles.with_examples(setup, _shifted_lines(setup))
    if table.empty:
        raise UnsupportedError("No cycle has a wording for any shift.")
    known = cycles_of(setup)
    faces = {name: Face.of(setup.captures["faces"], name) for name in known}
    refits = {name: Refits(face) for name, face in faces.items()}
    axes = max(face.count for face in faces.values())

    def placed(prompts: pd.DataFrame) -> xr.Dataset:
        name, doubles = prompts.cycle.iloc[0], prompts.steps.map(is_double).to_numpy()
        second = _second_steps(prompts[doubles], known[name])
        both = questions.read(model, pd.concat([prompts, second]), Parts(), known)
        read, second_only = both.isel(prompt=slice(len(prompts))), doubles.copy()
        second_only[doubles] = both.correct.values[len(prompts) :]
        kept = faces[name].placed(read.state.values, prompts, axes)
        kept |= refits[name].placed(read.state.values, prompts, axes)
        return read.drop_vars("state").assign(kept | {"second_only": ("prompt", second_only)})

    def ask(some: pd.DataFrame) -> xr.Dataset:
        return joined(setup.parts.each(placed, cycles.in_sets(some)))

    settings = setup.settings_as(screening.Screening)
    return joined(
        [screening.screened(prompts, ask, settings) for _, prompts in table.groupby("cycle", sort=False)]
    )


def capture_twin(model: Model, setup: Setup) -> xr.Dataset:
    """A few prompts with a shift of one, and their whole `state` [prompt, depth, width].

    The twin's face is not at hand until the analysis.
    """
    table = _twins_items(setup)
    return xr.Dataset() if table.empty else questions.states(model, table, setup.parts, cycles_of(setup))


def _twins_items(setup: Setup) -> pd.DataFrame:
    # The twin's step is only shown beside the model's, with no interval, so a few wordings serve.
    return cycles.for_twin(cycles.lines(setup, [1]), 1 if setup.plan.quick else 4)


def _shifted_lines(setup: Setup) -> pd.DataFrame:
    lines = cycles.lines(setup)
    return lines[lines.steps != PLAIN]


def _second_steps(doubles: pd.DataFrame, cycle: Cycle) -> pd.DataFrame:
    """The same prompts, with the answers to their second steps alone."""
    answers = [
        cycle.spelt(row.format)[(row.start + parts(row.steps)[1]) % len(cycle.values)]
        for row in doubles.itertuples()
    ]
    return doubles.assign(answer=pd.Series(answers, doubles.index, str))
