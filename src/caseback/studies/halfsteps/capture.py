"""Asks each part of a step and its neighbours, and keeps where the last token lies in the values' span."""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from caseback.clocks import costs, cycles, questions
from caseback.clocks.face import Face, spans_variable
from caseback.clocks.schema import cycles_of
from caseback.errors import UnsupportedError
from caseback.model.model import Model
from caseback.store.prompts import joined
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.studies.halfsteps import design
from caseback.trials import Activation, Site

SLOWDOWN = Slowdown(batched=1.2, reference=7.6)


def cost(setup: Setup, shape: Shape) -> float:
    """In tokens through the whole stack: midway between a model that fails the screen and one that passes."""

    def work(prompts: pd.DataFrame) -> float:
        return costs.work(setup, prompts.assign(answer=_answers(prompts)), shape)

    total = 0.0
    for _, of_cycle in design.lines(setup).groupby("cycle"):
        first, *others = (prompts for _, prompts in of_cycle.groupby("set"))
        screen = sum(work(design.screening(prompts)) for prompts in others[: design.SCREENED_SETS])
        total += work(first) + (screen + sum(map(work, others))) / 2
    return total


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """The prompts, with each one's `span` [prompt, depth, axis]: see `Face`.

    A part of a step has no `answer`. Prompts that only `screen` a set are too few to be read on the face.
    """
    table = design.items(setup)
    if table.empty:
        raise UnsupportedError("None of the plan's cycles has half steps.")
    found = []
    for name, of_cycle in table.groupby("cycle", sort=False):
        ask = partial(_asked, model, setup, Face.of(setup.captures["faces"], name))
        first, *others = (prompts.assign(screen=False) for _, prompts in of_cycle.groupby("set"))
        replies = setup.parts.each(ask, [first])
        if not _is_answered(replies[0], setup):
            few = [design.screening(some).assign(screen=True) for some in others[: design.SCREENED_SETS]]
            screens = setup.parts.each(ask, few)
            if not any(_is_answered(screen, setup) for screen in screens):
                replies, others = replies + screens, []
        found += replies + setup.parts.each(ask, others)
    return joined(found)


def _is_answered(replies: xr.Dataset, setup: Setup) -> bool:
    shares = cycles.table_of(replies).groupby("role").correct.mean()
    return bool(shares.filter(design.NEIGHBOURS).min() >= setup.settings["accuracy"])


def _answers(prompts: pd.DataFrame) -> pd.Series:
    return prompts.answer.where(prompts.role.isin(design.NEIGHBOURS), "")


def _asked(model: Model, setup: Setup, face: Face, table: pd.DataFrame) -> xr.Dataset:
    """One set's prompts, in one pass, so that they share their examples."""
    known, answers = cycles_of(setup), _answers(table)
    asked = questions.tokenised(model, table, known)
    checks = [
        questions.AnswerCheck(question, answer) for question, answer in zip(asked, answers, strict=True)
    ]
    replies = questions.replies(
        model, checks, [Activation(Site("state", d)) for d in range(model.blocks + 1)]
    )
    spans = face.spans(np.stack([np.concatenate(reply.reads) for reply in replies]), table)
    outcomes = {"correct": [reply.correct for reply in replies], "said": [reply.said for reply in replies]}
    axes = max(len(cycle.values) for cycle in known.values())
    listed = questions.listed(table.assign(answer=answers, **outcomes), asked)
    return listed.assign(span=spans_variable(spans, axes))
