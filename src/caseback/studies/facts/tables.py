"""What the section, the figures and an export show beside the claims."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from caseback.store.setup import Setup
from caseback.studies.facts.design import Relation, Stimuli
from caseback.studies.facts.sweeps import Sweeps, weighted_mean
from caseback.studies.heads import Head

ALL = "all relations"
_DRAWN_RELATIONS = 4  # that have figures of their own
_BY_BLOCK = ("state", "attention", "mlp", "attention_window", "mlp_window", "donor_state")
_BY_HEAD = ("head_total", "head_direct")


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


class Survivors(NamedTuple):
    """One relation's held-out answers that rank first, and how many still do without the best head."""

    relation: str
    patched: bool  # whether any pair of it was
    before: int
    after: int


@dataclass(frozen=True)
class Peak:
    """The block or head with the highest mean recovery."""

    place: int | Head
    recovery: float


@dataclass
class Summary:
    """One relation alone. Its peaks are chosen and scored on the same pairs. What it lacks is None."""

    relation: str
    handoff: int | None = None
    subject: list[float] | None = None  # recovery just before the hand-off, and at it
    last: list[float] | None = None  # the same, at the last token
    attention: Peak | None = None
    mlp_window: Peak | None = None
    head: Peak | None = None
    accuracy: list[float] | None = None  # with that head, and without it


@dataclass(frozen=True)
class Patched:
    """The mean results of the patches. Each frame has a column `relation`."""

    source: Sweeps
    groups: dict[str, np.ndarray]  # for each choice of relation, its patches [patch]
    handoff: int | None
    crossing: int | None  # the first block at which the last token recovers as much as the subject
    threshold: float  # the recovery that defines the hand-off
    sweeps: pd.DataFrame  # block, role, and the recovery in each sweep
    heads: pd.DataFrame | None  # head_block, head, head_total and head_direct
    ablations: pd.DataFrame | None  # head, accuracy
    survivors: list[Survivors]
    by_relation: list[Summary]


@dataclass(frozen=True)
class Tables:
    """`patched` is None if no pair could be used."""

    relations: list[Counts]
    unused: list[Unused]
    patched: Patched | None
    rewordings: int  # over all the relations
    most_listed: int = 300  # of the unused facts, on the page


def describe(setup: Setup, sweeps: Sweeps | None) -> Tables:
    """The study's tables. `sweeps` is None if no pair was patched."""
    captured, relations = setup.captures["facts"], setup.stimuli_as(Stimuli).relations
    counts = [_counts(captured, name, relations[name]) for name in dict.fromkeys(captured.relation.values)]
    rewordings = sum(len(relation.rewordings) for relation in relations.values())
    return Tables(counts, _unused(captured, relations), _patched(sweeps) if sweeps else None, rewordings)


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
    patched = captured.drop_dims(["subject", "pair"])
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
    captured, names = sweeps.captured, list(dict.fromkeys(sweeps.relations))
    largest = pd.Series(sweeps.relations).value_counts(sort=False).nlargest(_DRAWN_RELATIONS).index
    groups = {name: sweeps.relations == name for name in names if name in largest}
    if len(names) > 1:
        groups = {ALL: np.ones(len(sweeps.relations), dtype=bool)} | groups
    ahead = weighted_mean(sweeps.moving, sweeps.last) >= weighted_mean(sweeps.moving, sweeps.subject)
    return Patched(
        source=sweeps,
        groups=groups,
        handoff=sweeps.handoff if sweeps.moving.any() else None,
        crossing=int(ahead.argmax()) if sweeps.moving.any() and ahead.any() else None,
        threshold=sweeps.threshold,
        sweeps=_means(captured, _BY_BLOCK, groups),
        heads=_means(captured, _BY_HEAD, groups) if "head_total" in captured else None,
        ablations=_ablations(captured, list(groups), names) if "ablated_first" in captured else None,
        survivors=_survivors(captured, names) if "ablated_first" in captured else [],
        by_relation=[_summary(sweeps, name) for name in names],
    )


def _means(captured: xr.Dataset, variables: tuple[str, ...], groups: dict[str, np.ndarray]) -> pd.DataFrame:
    """Those of `variables` that were captured, averaged over each group's patches."""
    present = [name for name in variables if name in captured]
    frames = [
        captured[present].isel(patch=patches).mean("patch").to_dataframe().reset_index().assign(relation=name)
        for name, patches in groups.items()
    ]
    return pd.concat(frames).dropna(subset=present, how="all")


def _ablations(captured: xr.Dataset, relations: list[str], patched: list[str]) -> pd.DataFrame:
    """As in every other figure, ALL stands for the relations that were `patched`."""
    heads = ["none", *map(str, _ablated_heads(captured))]
    right = np.column_stack([captured.ranked_first.values, captured.ablated_first.values])
    frames = []
    for name in relations:
        ranked = right[np.isin(captured.relation.values, patched if name == ALL else name)]
        frames.append(pd.DataFrame({"relation": name, "head": heads, "accuracy": ranked.mean(0)}))
    return pd.concat(frames)


def _survivors(captured: xr.Dataset, patched: list[str]) -> list[Survivors]:
    scored = (captured.held_out & captured.ranked_first).values
    kept = pd.Series(captured.ablated_first.values[scored, 0]).groupby(
        captured.relation.values[scored], sort=False
    )
    return [
        Survivors(name, name in patched, len(still_first), int(still_first.sum()))
        for name, still_first in kept
    ]


def _ablated_heads(captured: xr.Dataset) -> list[Head]:
    return [Head(block, number) for block, number in captured.ablated_head.values.tolist()]


def _summary(sweeps: Sweeps, relation: str) -> Summary:
    captured, patches, summary = sweeps.captured, sweeps.relations == relation, Summary(relation)
    if (patches & sweeps.moving).any():
        summary.handoff = int(sweeps.handoff_of(patches))
        around = slice(max(summary.handoff - 1, 0), summary.handoff + 1)
        summary.subject = weighted_mean(patches, sweeps.subject)[around].tolist()
        summary.last = weighted_mean(patches, sweeps.last)[around].tolist()
    dissected = patches & sweeps.dissected
    summary.attention = _peak(sweeps, "attention", dissected)
    summary.mlp_window = _peak(sweeps, "mlp_window", dissected)
    if "head_total" in captured and dissected.any():
        head = sweeps.best_head(dissected)
        summary.head = Peak(head, float(sweeps.of_head(head)[dissected].mean()))
        if "ablated_first" in captured:
            asked = captured.relation.values == relation
            after = captured.ablated_first.values[asked, _ablated_heads(captured).index(head)]
            summary.accuracy = [float(captured.ranked_first.values[asked].mean()), float(after.mean())]
    return summary


def _peak(sweeps: Sweeps, sweep: str, patches: np.ndarray) -> Peak | None:
    if sweep not in sweeps.captured or not (patches & sweeps.moving).any():
        return None
    means = weighted_mean(patches, sweeps.at(sweep))
    return Peak(int(means.argmax()), float(means.max()))
