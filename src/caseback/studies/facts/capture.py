"""Patches the state of every usable pair, takes some pairs apart down to heads, and ablates the strongest."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import xarray as xr

from caseback.errors import UnsupportedError
from caseback.methods.direct import direct_effect
from caseback.methods.pairs import ROLES, Pair
from caseback.methods.patch import patch, run_jobs
from caseback.model.model import Model
from caseback.model.reading import scoring
from caseback.network.tokens import Question
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape
from caseback.studies.facts import design
from caseback.trials import Edit, Replace, Site


def cost(setup: Setup, shape: Shape) -> float:
    table, settings = design.subjects(setup), setup.settings
    patches = len(design.pairs(table, settings["pairs"]))
    dissected = min(patches, 2 * settings["dissected"])
    positions = 1 + table.suffix.map(_tokens).mean()
    longer = (table.answer.map(_tokens) - 1).mean()
    # Whole answers cost their further tokens, and an unembedding for each. A patch reruns half of the stack.
    answers = 2 * longer * (1 + 2 * shape.unembedding)
    sweep = shape.blocks / 2 * positions * ((positions + 1) / 2 + answers)
    heads = shape.blocks / 2 * shape.heads * (1 + answers)
    ranking = 0.5 + shape.unembedding + settings["rivals"] * longer * (0.5 + shape.unembedding)
    ablated = shape.heads + settings["ablated_heads"]
    return patches * sweep + dissected * (4 * sweep + heads) + len(table) * (5 + ablated * ranking)


def _tokens(text: str) -> int:
    """A guess, for `cost` has no tokenizer."""
    return len(text.split()) if text.isascii() else max(len(text.split()), len(text.encode()) // 3)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    table = design.subjects(setup)
    members = design.pairs(table, setup.settings["pairs"])
    quiz = _Quiz(model, table, setup)
    best = quiz.best([[()]] * len(table))[:, 0]
    margins = _margins(model, table, members)
    usable = ~np.isin(members, design.failing(members, margins)).any(-1)
    result = xr.Dataset(
        {name: ("subject", table[name].tolist()) for name in ("relation", "name", "answer", "held_out")}
        | prompt_variables([model.prompt(text) for text in table.text], "subject")
        | {
            "best_answer": ("subject", best.tolist()),
            "ranked_first": ("subject", best == table.answer.to_numpy()),
            "members": (("pair", "side"), members),
            "margin": ("pair", margins),
            "usable": ("pair", usable),
        }
    )
    if not usable.any():
        return result
    members = members[usable]
    pairs = [
        Pair(table.text[a], table.text[b], table.answer[a], table.answer[b], table.suffix[a] or None)
        for a, b in members
    ]
    chosen = design.dissected(members, setup.settings["dissected"])
    parts = _parts(model, [pairs[index] for index in np.flatnonzero(chosen)], setup.settings["window"])
    result = result.assign(state=_by_role(patch(model, pairs)), dissected=("patch", chosen))
    for name, values in parts.items():
        # NaN for the pairs that were not taken apart, and for the blocks that lack the part.
        spread = values.assign_coords(patch=np.flatnonzero(chosen)).reindex(patch=range(len(pairs)))
        result[name] = spread.drop_vars("patch")
    choosing = chosen & ~table.held_out.to_numpy()[members[:, 0]]
    if "head_total" in result and choosing.any():
        ranked = design.ranked_heads(result.head_total, choosing)
        relations = table.relation.to_numpy()[members[:, 0]]
        heads = [
            *ranked[: setup.settings["ablated_heads"]],
            *(
                design.ranked_heads(result.head_total, chosen & (relations == name))[0]
                for name in dict.fromkeys(relations[chosen])
            ),
            *((ranked[0][0], head) for head in range(model.heads)),
        ]
        result.update(_ablations(quiz, list(dict.fromkeys(heads))))
    return result


def _margins(model: Model, table: pd.DataFrame, members: np.ndarray) -> np.ndarray:
    """[pair]: in the source's prompt, the log-probability of its own answer less that of the target's."""
    if not len(members):
        return np.empty(0)
    asked = sorted({(a, row) for a, b in members for row in (a, b)})
    scores = model.score([table.text[a] for a, _ in asked], [table.answer[row] for _, row in asked])
    score = dict(zip(asked, scores.values, strict=True))
    return np.array([score[a, a] - score[a, b] for a, b in members])


def _parts(model: Model, pairs: list[Pair], window: int) -> dict[str, xr.DataArray]:
    parts = {}
    with suppress(UnsupportedError):
        for site in ("attention", "mlp"):
            parts[site] = _by_role(patch(model, pairs, site))
            parts[f"{site}_window"] = _by_role(patch(model, pairs, site, window=window))
        if 0 in model.network.levels("mlp"):
            first = _by_role(patch(model, pairs, "writes", blocks=[0])).isel(block=0, drop=True)
            # A subject that ends its prompt has the role "last".
            at_subject, at_last = (first.sel(role=role, drop=True) for role in ("subject end", "last"))
            parts["first_writes"] = at_subject.fillna(at_last)
    with suppress(UnsupportedError):
        parts["head_total"] = _by_head(patch(model, pairs, "head", position=-1))
        parts["head_direct"] = _by_head(direct_effect(model, pairs))
    return parts


def _by_role(patched: xr.Dataset) -> xr.DataArray:
    """[patch, block, role]: the mean recovery over a role's positions, and NaN where a pair has none."""
    means = [patched.recovery.where(patched.role == role).mean("position").values for role in ROLES]
    coords = {"block": patched.block.values, "role": list(ROLES)}
    return xr.DataArray(np.stack(means, -1).astype(np.float32), coords, ("patch", "block", "role"))


def _by_head(patched: xr.Dataset) -> xr.DataArray:
    return patched.recovery.drop_vars("pair").rename(pair="patch", block="head_block").astype(np.float32)


class _Quiz:
    """Each subject's prompt, with its own answer and the first `rivals` answers of its relation."""

    def __init__(self, model: Model, table: pd.DataFrame, setup: Setup) -> None:
        self.model, self.table = model, table
        # Not those of the sample, so that a quick run's accuracy means the same.
        rivals = {
            name: list(dict.fromkeys(answer for _, answer in relation["facts"]))[: setup.settings["rivals"]]
            for name, relation in setup.stimuli["relations"].items()
        }
        self.questions: list[dict[str, Question]] = [
            {
                answer: model.tokens.question(row.text, answer)
                for answer in (*rivals[row.relation], row.answer)
            }
            for row in table.itertuples()
        ]

    def best(self, edits: Sequence[Sequence[Sequence[Edit]]]) -> np.ndarray:
        """[subject, variant]: the likeliest whole answer under each variant of the subject's `edits`."""
        jobs = (
            (tuple(questions), [scoring(question, variant) for question in questions.values()])
            for questions, variants in zip(self.questions, edits, strict=True)
            for variant in variants
        )
        best = [
            answers[int(np.argmax([logprobs.sum() for (logprobs,) in results]))]
            for answers, results in run_jobs(self.model, jobs)
        ]
        return np.array(best, dtype=object).reshape(len(self.table), -1)


def _ablations(quiz: _Quiz, heads: list[tuple[int, int]]) -> dict[str, tuple]:
    """Whether each answer still ranks first with one head, at the last token, set to its relation's mean."""
    table = quiz.table
    outputs = quiz.model.states(table.text, "head")
    means = {name: outputs[rows.index.to_numpy()].mean("prompt") for name, rows in table.groupby("relation")}
    edits = {
        name: [[Replace(Site("head", b, h), -1, mean.sel(block=b, head=h).values)] for b, h in heads]
        for name, mean in means.items()
    }
    best = quiz.best([edits[relation] for relation in table.relation])
    return {
        "ablated_head": (("ablated", "place"), np.array(heads)),
        "ablated_first": (("subject", "ablated"), best == table.answer.to_numpy()[:, None]),
    }
