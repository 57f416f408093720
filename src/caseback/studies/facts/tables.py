"""What the section, the figures and an export show beside the claims."""

from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from caseback.store.setup import Setup
from caseback.studies.facts import handoffs, movers
from caseback.studies.facts.choices import weighted_mean
from caseback.studies.facts.design import Relation, Stimuli, claims_by_relation
from caseback.studies.facts.sweeps import Sweeps

_DRAWN_RELATIONS = 4  # that have figures of their own
_BY_BLOCK = ("state", "attention", "mlp", "attention_window", "mlp_window")


class Counts(NamedTuple):
    """How much of a relation was used. A pair counts once, though it is patched both ways."""

    relation: str
    facts: int
    drawn: int
    ranked_first: int
    pairs: int
    patched: int


class Unused(NamedTuple):
    """A fact that was not patched, and why."""

    relation: str
    subject: str
    answer: str
    reason: str


class Claims(NamedTuple):
    """The ids of a relation's own claims."""

    handoff: str
    mover: str


class Survivors(NamedTuple):
    """One relation's mover, its answers that rank first, and how many still do without that head."""

    relation: str
    head: str
    before: int
    after: int


class Timing(NamedTuple):
    """The blocks at which things happen to one relation's facts. What the model lacks is None."""

    relation: str
    handoff: int
    attention: int | None  # where it peaks at the last token
    mlp_window: int | None
    filled: int | None  # where the lens first shows the answer
    before: str | None  # the token that the lens shows as the hand-off begins


@dataclass(frozen=True)
class Patched:
    """The mean results of the patches. Each frame has a column `relation`."""

    source: Sweeps
    groups: dict[str, np.ndarray]  # for each relation that is drawn, its patches [patch]
    sweeps: pd.DataFrame  # block, role, and the dissected patches' recovery in each sweep
    heads: pd.DataFrame | None  # head_block, head, head_total
    direct: pd.DataFrame | None  # the same for the dissected patches, with head_direct
    ablations: pd.DataFrame | None  # head, accuracy
    survivors: list[Survivors]
    timings: list[Timing]


@dataclass(frozen=True)
class Tables:
    """`patched` is None if no pair could be used."""

    claims: dict[str, Claims]  # by relation
    relations: list[Counts]  # those that were drawn
    unused: list[Unused]
    patched: Patched | None
    rewordings: int  # over all the relations
    most_listed: int = 300  # of the unused facts, on the page


def describe(setup: Setup, sweeps: Sweeps | None) -> Tables:
    """The study's tables. `sweeps` is None if no pair was patched."""
    captured, relations = setup.captures["facts"], setup.stimuli_as(Stimuli).relations
    handoff, mover = (claims_by_relation(setup.claims, f"facts.{kind}") for kind in ("handoff", "mover_head"))
    return Tables(
        claims={name: Claims(handoff[name], mover[name]) for name in relations},
        relations=[
            _counts(captured, name, relations[name]) for name in dict.fromkeys(captured.relation.values)
        ],
        unused=_unused(captured, relations),
        patched=_patched(sweeps) if sweeps else None,
        rewordings=sum(len(relation.rewordings) for relation in relations.values()),
    )


def pair_rows(captured: xr.Dataset) -> xr.Dataset:
    """For export: each pair with its two prompts, and its recoveries if it was patched."""
    source, target = (captured.isel(subject=captured.members.isel(side=side)) for side in (0, 1))
    pairs = source[["relation", "held_out", "margin", "usable"]]
    # A pair has a wording of its own, and its reverse is its neighbour.
    texts = captured.pair_text.values
    reverses = texts.reshape(-1, 2)[:, ::-1].ravel()
    for side, subjects, prompts in (("source", source, texts), ("target", target, reverses)):
        pairs = pairs.assign(
            {side: subjects["name"], f"{side}_text": ("pair", prompts), f"{side}_answer": subjects.answer}
        )
    if "state" not in captured:
        return pairs
    patched = captured.drop_dims(["subject", "pair", "ablation", "matched", "depth"], errors="ignore")
    placed = patched.rename(patch="pair").assign_coords(pair=np.flatnonzero(captured.usable))
    return pairs.merge(placed.reindex(pair=range(pairs.sizes["pair"]), fill_value={"dissected": False}))


def _counts(captured: xr.Dataset, name: str, relation: Relation) -> Counts:
    drawn = captured.relation.values == name
    sources = captured.members.values[::2, 0]  # of each pair, without its reverse
    return Counts(
        relation=name,
        facts=len(relation.facts),
        drawn=drawn.sum(),
        ranked_first=captured.ranked_first.values[drawn].sum(),
        pairs=drawn[sources].sum(),
        patched=captured.usable.values[::2][drawn[sources]].sum(),
    )


def _unused(captured: xr.Dataset, relations: dict[str, Relation]) -> list[Unused]:
    """The facts that were drawn come first."""
    names, subjects, answers = captured.relation.values, captured.name.values, captured.answer.values
    patched = captured.members.values[captured.usable.values]
    unused = [
        Unused(names[row], subjects[row], answers[row], _why_unused(captured, row))
        for row in np.setdiff1d(np.arange(len(subjects)), patched)
    ]
    drawn = set(zip(names, subjects, answers, strict=True))
    return unused + [
        Unused(name, fact.subject, fact.answer, "It was not drawn: the budget of subjects was spent.")
        for name, relation in relations.items()
        for fact in relation.facts
        if (name, fact.subject, fact.answer) not in drawn
    ]


def _why_unused(captured: xr.Dataset, row: int) -> str:
    sources, targets = captured.members.values.T
    partners, margins = targets[sources == row], captured.margin.values[sources == row]
    if not len(partners):
        return "It has no partner with another answer in its half of the sample, within the budget."
    if margins.min() <= 0:
        preferred = captured.answer.values[partners[margins.argmin()]]
        return f"The model finds “{preferred}” at least as likely."
    return "The model got each of its partners wrong."


def _patched(sweeps: Sweeps) -> Patched:
    captured, has_heads = sweeps.captured, "head_total" in sweeps.captured
    largest = pd.Series(sweeps.relations).value_counts(sort=False).nlargest(_DRAWN_RELATIONS).index
    groups = {name: sweeps.relations == name for name in sweeps.names if name in largest}
    mapped = {
        name: of_one
        for name in sweeps.names
        if (of_one := (sweeps.relations == name) & sweeps.dissected).any()
    }
    mapped = dict(islice(mapped.items(), _DRAWN_RELATIONS))
    return Patched(
        source=sweeps,
        groups=groups,
        sweeps=_means(captured, _BY_BLOCK, mapped),
        heads=_means(captured, ("head_total",), groups) if has_heads else None,
        direct=_means(captured, ("head_total", "head_direct"), mapped).dropna()
        if "head_direct" in captured
        else None,
        ablations=_accuracies(sweeps, list(groups)) if has_heads else None,
        survivors=_survivors(sweeps) if has_heads else [],
        timings=[_timing(sweeps, name) for name in sweeps.handoffs],
    )


def _means(captured: xr.Dataset, variables: tuple[str, ...], groups: dict[str, np.ndarray]) -> pd.DataFrame:
    """Those of `variables` that were captured, averaged over each group's patches."""
    present = [name for name in variables if name in captured]
    frames = [
        captured[present].isel(patch=patches).mean("patch").to_dataframe().reset_index().assign(relation=name)
        for name, patches in groups.items()
    ]
    return pd.concat(frames).dropna(subset=present, how="all")


def _accuracies(sweeps: Sweeps, relations: list[str]) -> pd.DataFrame:
    captured, keys = sweeps.captured, ["relation", "head"]
    whole = pd.DataFrame(
        {"relation": captured.relation.values, "head": "none", "first": captured.ranked_first.values}
    )
    rows = pd.concat([whole, movers.ablations(sweeps, "strong")[[*keys, "first"]]])
    means = rows[rows.relation.isin(relations)].groupby(keys, sort=False, as_index=False)["first"].mean()
    return means.rename(columns={"first": "accuracy"})


def _survivors(sweeps: Sweeps) -> list[Survivors]:
    return [
        Survivors(name, movers.named(movers.heads_of(sweeps, name)), len(rows), int(rows["first"].sum()))
        for name, rows in movers.ablations(sweeps, "mover").groupby("relation", sort=False)
    ]


def _timing(sweeps: Sweeps, relation: str) -> Timing:
    attention, mlp_window = (
        int(weighted_mean(sweeps.relations == relation, sweeps.at(sweep)).argmax())
        if sweep in sweeps.captured
        else None
        for sweep in ("attention", "mlp_window")
    )
    return Timing(
        relation, sweeps.handoffs[relation], attention, mlp_window, **handoffs.filling(sweeps, relation)
    )
