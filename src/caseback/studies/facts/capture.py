"""Patches every usable pair, finds each relation's mover head, and ablates it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd
import xarray as xr

from caseback.errors import UnsupportedError
from caseback.methods.direct import direct_effect
from caseback.methods.lens import lens
from caseback.methods.pairs import ROLES, Pair, align
from caseback.model.model import Model
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.studies.facts import ablations, cells, design
from caseback.studies.facts.choices import Choices
from caseback.studies.facts.patches import Patcher, Wanted
from caseback.studies.facts.ranking import Ranking

PATCHES_IN_A_PART = 16
SLOWDOWN = Slowdown(batched=4.8, reference=16)
_BY_HEAD = "patch", "head_block", "head"
# The sweeps that have one cell for each patch, and the names under which that is kept.
_ONE_CELL = {"writes": "first_writes", "donor_writes": "donor_first_writes", "donor_heads": "donor_head"}
_HANDOFF = 0.75  # of the stack: where `cost` takes it to be


def cost(setup: Setup, shape: Shape) -> float:
    """The work of `capture`, in tokens through the whole stack."""
    table, settings = design.subjects(setup), setup.settings_as(design.Settings)
    patched = len(design.pairs(table, settings.pairs))
    dissected = min(patched // 2, settings.dissected)
    positions = 1 + table.suffix.map(_tokens).mean()
    longer = (table.answer.map(_tokens) - 1).mean()
    # Whole answers cost their further tokens, and an unembedding for each.
    answers = 2 * longer * (1 + 2 * shape.unembedding)
    last, subject, late = 1 + answers, positions + answers, 1 - _HANDOFF
    above = 1 - np.arange(1, shape.blocks + 1) / shape.blocks  # the share of the stack that a patch reruns
    sweep, near = shape.blocks / 2, above[max(round(_HANDOFF * shape.blocks) - settings.lead, 0) :].sum()
    heads = 1.5 * min(settings.head_blocks, shape.blocks) * shape.heads * late  # The halves differ a little.
    patch = last * (3 * sweep + near + heads + 1) + subject * (
        2 + 2 * near + above[cells.waypoints(shape.blocks)].sum()
    )
    mapped = sweep * (
        5 * (positions - 1) * (positions / 2 + last) + last * (3 + settings.every_head * shape.heads)
    )
    prompts = (
        20 + shape.blocks * shape.unembedding / 2
    )  # Each stage runs them again, and the lens reads half.
    ranking = shape.unembedding + settings.rivals * longer * (0.5 + shape.unembedding)
    strong = 1 + settings.ablated_heads + settings.every_head * shape.heads
    others = min(settings.other_heads, shape.blocks * shape.heads) / 2
    ablated = strong * (late + ranking) + others * (0.5 + ranking)
    return float(patched * (patch + prompts) + dissected * mapped + len(table) * (12 + ablated))


def _tokens(text: str) -> int:
    """A guess, for `cost` has no tokenizer."""
    return len(text.split()) if text.isascii() else max(len(text.split()), len(text.encode()) // 3)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """Each subject's ranking, each pair's margin in nats, and recoveries [patch, block, role or head]."""
    table, settings = design.subjects(setup), setup.settings_as(design.Settings)
    members = design.pairs(table, settings.pairs)
    wordings = design.wordings(table, members, setup.stimuli_as(design.Stimuli).relations)
    pairs = [_pair(table, a, b, wording) for (a, b), wording in zip(members, wordings, strict=True)]
    ranking = Ranking(model, table, setup)
    best, margins = ranking.best(), ranking.margins(pairs)
    usable: np.ndarray = np.logical_not(np.isin(members, design.failing(members, margins)).any(-1))
    columns = ("relation", "name", "answer", "wording", "held_out")
    result = xr.Dataset(
        {name: ("subject", table[name].tolist()) for name in columns}
        | prompt_variables([model.prompt(text) for text in table.text], "subject")
        | {
            "best_answer": ("subject", best.tolist()),
            "ranked_first": ("subject", best == table.answer.to_numpy()),
            "members": (("pair", "side"), members),
            "margin": ("pair", margins),
            "usable": ("pair", usable),
        }
    )
    if pairs:
        result["pair_wording"] = "pair", wordings.tolist()
        result.update(prompt_variables([model.prompt(pair.source) for pair in pairs], "pair"))
    if not usable.any():
        return result
    members, wordings, pairs = members[usable], wordings[usable], list(compress(pairs, usable))
    donors = design.donors(table, members, np.unique(members), setup.rng("donors"))
    thirds = {
        index: replace(pairs[index], source=wordings[index].replace("{}", table.name[donors[index]]))
        for index in np.flatnonzero(donors >= 0).tolist()
    }
    result["donor"] = "patch", donors
    result["dissected"] = "patch", design.dissected(table, members, settings.dissected)
    if thirds:
        result.update(prompt_variables([model.prompt(p.source) for p in thirds.values()], "third_subject"))
    result = _patched(model, setup, result, pairs, thirds)
    if "head_total" in result:
        result.update(ablations.ablated(Choices(result, settings), ranking, setup.rng("heads")))
    return result.merge(_direct(model, setup, result, pairs)).merge(_glimpses(model, setup, pairs[::2]))


def _pair(table: pd.DataFrame, source: int, target: int, wording: str) -> Pair:
    before, _, after = wording.partition("{}")
    prompts = before + table.name[source] + after, before + table.name[target] + after
    return Pair(*prompts, table.answer[source], table.answer[target], after or None)


def _patched(
    model: Model, setup: Setup, result: xr.Dataset, pairs: list[Pair], thirds: dict[int, Pair]
) -> xr.Dataset:
    """`result` with every recovery. Each stage patches where those before it say that it matters."""
    settings, with_heads = setup.settings_as(design.Settings), list(model.network.levels("head"))
    donated = {index: align(model, pair) for index, pair in thirds.items()}
    patcher = Patcher(model, [align(model, pair) for pair in pairs], donated, settings.window)
    moving = np.array(["subject end" in match.roles.values() for match in patcher.pairs])
    heads = model.heads if with_heads else 0

    def with_stage(known: xr.Dataset, wanted: Wanted) -> xr.Dataset:
        measure = partial(patcher.recoveries, wanted)
        found = setup.parts.along("patch", measure, range(len(pairs)), PATCHES_IN_A_PART)
        arrays = {}
        for name, cell in found.variables.items():
            if name in _ONE_CELL:
                arrays[_ONE_CELL[name]] = cell.max(cell.dims[1:], skipna=True)
            elif name == "heads":
                arrays["head_total"] = xr.Variable(_BY_HEAD, cell.values[:, with_heads])
            else:
                arrays[str(name)] = cell.fillna(known[name].variable) if name in known else cell
        return known.assign(arrays)

    result = result.assign_coords(block=range(model.blocks), role=list(ROLES))
    if heads:
        result = result.assign_coords(head_block=with_heads, head=range(heads))
    result = with_stage(result, cells.first(model, result.dissected.values, moving))
    result = with_stage(result, cells.second(Choices(result, settings), moving, heads))
    return with_stage(result, cells.third(Choices(result, settings), heads)) if heads else result


def _direct(model: Model, setup: Setup, result: xr.Dataset, pairs: list[Pair]) -> xr.Dataset:
    """`head_direct` [patch, head_block, head] of the dissected patches, if the model has direct effects."""

    def measured(some: list[Pair]) -> xr.Dataset:
        direct = direct_effect(model, some).recovery.drop_vars("pair").astype(np.float32)
        return direct.rename(pair="patch", block="head_block").to_dataset(name="head_direct")

    chosen = result.dissected.values
    if not (found := _if_supported(setup, "patch", measured, list(compress(pairs, chosen)))):
        return found
    placed = found.assign_coords(patch=np.flatnonzero(chosen))
    return placed.reindex(patch=range(len(chosen)), head_block=result.head_block).drop_vars("patch")


def _glimpses(model: Model, setup: Setup, pairs: list[Pair]) -> xr.Dataset:
    """The lens's `top_token` and `answer_prob` [matched, depth], for one prompt of each pair."""

    def read(some: list[Pair]) -> xr.Dataset:
        seen = lens(model, [str(pair.source) for pair in some], [str(pair.source_answer) for pair in some])
        return seen[["top_token", "answer_prob"]].drop_vars("prompt").rename(prompt="matched")

    return _if_supported(setup, "matched", read, pairs)


def _if_supported(
    setup: Setup, dim: str, measure: Callable[[list[Pair]], xr.Dataset], pairs: list[Pair]
) -> xr.Dataset:
    """What `measure` gives along `dim`, or no variables if the model lacks what it needs."""

    def part(some: list[Pair]) -> xr.Dataset:
        with suppress(UnsupportedError):
            return measure(some)
        return xr.Dataset(coords={dim: range(len(some))})

    return setup.parts.along(dim, part, pairs, PATCHES_IN_A_PART).drop_vars(dim, errors="ignore")
