"""Patches every usable pair at every block, position and head, and ablates the strongest heads."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import xarray as xr

from caseback.errors import UnsupportedError
from caseback.methods.direct import direct_effect
from caseback.methods.pairs import ROLES, Pair
from caseback.methods.patch import patch
from caseback.methods.reading import scoring
from caseback.model.model import Model
from caseback.model.tokens import Question
from caseback.studies.facts import design
from caseback.studies.prompts import prompt_variables
from caseback.studies.study import Setup, Shape
from caseback.trials import Edit, Replace, Site


def cost(setup: Setup, shape: Shape) -> float:
    table = design.subjects(setup)
    pairs = len(design.pairs(table, setup.settings["pairs"]))
    sweeps = pairs * shape.blocks * (5 * 3 + shape.heads) / 2
    return sweeps + len(table) * (shape.heads + setup.settings["ablated_heads"]) * (1 + shape.unembedding)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    table = design.subjects(setup)
    members = design.pairs(table, setup.settings["pairs"])
    quiz = _Quiz(model, table, setup)
    scores = quiz.scores([()] * len(table))
    margins = np.array([scores[a][table.answer[a]] - scores[a][table.answer[b]] for a, b in members])
    usable = design.usable(members, margins)
    result = xr.Dataset(
        {name: ("subject", table[name].tolist()) for name in ("relation", "name", "answer", "held_out")}
        | prompt_variables([model.prompt(text) for text in table.text], "subject")
        | {
            "ranked_first": ("subject", quiz.ranked_first(scores)),
            "members": (("pair", "side"), members),
            "margin": ("pair", margins),
            "usable": ("pair", usable),
        }
    )
    if not usable.any():
        return result
    pairs = [
        Pair(table.text[a], table.text[b], table.answer[a], table.answer[b], table.suffix[a] or None)
        for a, b in members[usable]
    ]
    result["state"] = _by_role(patch(model, pairs))
    with suppress(UnsupportedError):
        for site in ("attention", "mlp"):
            for name, window in ((site, 1), (f"{site}_window", setup.settings["window"])):
                result[name] = _by_role(patch(model, pairs, site, window=window)).reindex(block=result.block)
        if 0 in model.network.levels("mlp"):
            result["first_writes"] = _first_writes(model, pairs)
    with suppress(UnsupportedError):
        result["head_total"] = _by_head(patch(model, pairs, "head", position=-1))
        held_out = table.held_out.to_numpy()[members[usable, 0]]
        if not held_out.all():
            result.update(_ablations(quiz, design.ranked_heads(result.head_total, held_out), setup))
        result["head_direct"] = _by_head(direct_effect(model, pairs)).reindex(head_block=result.head_block)
    return result


def _by_role(patched: xr.Dataset) -> xr.DataArray:
    """[patch, block, role]: the mean recovery over a role's positions, and NaN where a pair has none."""
    means = [patched.recovery.where(patched.role == role).mean("position").values for role in ROLES]
    coords = {"block": patched.block.values, "role": list(ROLES)}
    return xr.DataArray(np.stack(means, -1).astype(np.float32), coords, ("patch", "block", "role"))


def _by_head(patched: xr.Dataset) -> xr.DataArray:
    return patched.recovery.drop_vars("pair").rename(pair="patch", block="head_block").astype(np.float32)


def _first_writes(model: Model, pairs: list[Pair]) -> xr.DataArray:
    by_role = _by_role(patch(model, pairs, "writes", blocks=[0])).isel(block=0, drop=True)
    # A subject that ends its prompt has the role "last".
    return by_role.sel(role="subject end", drop=True).fillna(by_role.sel(role="last", drop=True))


class _Quiz:
    """Each subject's prompt, with every answer of its relation."""

    def __init__(self, model: Model, table: pd.DataFrame, setup: Setup) -> None:
        self.model, self.table = model, table
        relations, limit = setup.stimuli["relations"], setup.settings["rivals"]
        self.questions: list[dict[str, Question]] = []
        for row in table.itertuples():
            # A quick run still ranks among the full set, so that its accuracy means the same.
            sampled = table.answer[table.relation == row.relation]
            answers = dict.fromkeys(
                [*sampled, *(fact[1] for fact in relations[row.relation]["facts"][:limit])]
            )
            self.questions.append({answer: model.tokens.question(row.text, answer) for answer in answers})

    def scores(
        self, edits: Sequence[Sequence[Edit]], rows: Sequence[int] | None = None
    ) -> list[dict[str, float]]:
        """The log-probability of each answer, for each of `rows` under its own edits."""
        asked = self.questions if rows is None else [self.questions[row] for row in rows]
        trials = (
            scoring(question, own)
            for questions, own in zip(asked, edits, strict=True)
            for question in questions.values()
        )
        results = self.model.run(trials)
        return [{answer: float(next(results)[0].sum()) for answer in questions} for questions in asked]

    def ranked_first(self, scores: list[dict[str, float]], rows: Sequence[int] | None = None) -> np.ndarray:
        answers = self.table.answer if rows is None else self.table.answer[rows]
        return np.array([max(own, key=own.__getitem__) == a for own, a in zip(scores, answers, strict=True)])


def _ablations(quiz: _Quiz, ranked: list[tuple[int, int]], setup: Setup) -> dict[str, tuple]:
    """Whether each answer still ranks first with one head, at the last token, set to its relation's mean."""
    model, table = quiz.model, quiz.table
    neighbours = [(ranked[0][0], head) for head in range(model.heads)]
    heads = list(dict.fromkeys(ranked[: setup.settings["ablated_heads"]] + neighbours))
    outputs = model.states(table.text, "head")
    means = {name: outputs[rows.index.to_numpy()].mean("prompt") for name, rows in table.groupby("relation")}
    edits = {
        name: [[Replace(Site("head", b, h), -1, mean.sel(block=b, head=h).values)] for b, h in heads]
        for name, mean in means.items()
    }
    rows = np.repeat(table.index, len(heads)).tolist()
    scores = quiz.scores([edit for relation in table.relation for edit in edits[relation]], rows)
    return {
        "ablated_head": (("ablated", "place"), np.array(heads)),
        "ablated_first": (("subject", "ablated"), quiz.ranked_first(scores, rows).reshape(len(table), -1)),
    }
