"""Which subjects are paired, and which pairs count, for capture and analysis."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from caseback.claims.plan import Claim
from caseback.inputs.checking import Table
from caseback.store.setup import Setup

_FEWEST = 16  # subjects of a relation, if it has them: with a budget spread thinner, its own gate would shut
_SPLITTABLE = 4  # subjects that leave a pair in each half


class Settings(Table):
    """The `[settings]` of plan.toml, which explains each."""

    subjects: int
    pairs: int
    dissected: int
    rivals: int
    window: int
    lead: int
    head_blocks: int
    every_head: bool
    ablated_heads: int
    other_heads: int


class Fact(NamedTuple):
    """A subject, and what a relation gives for it."""

    subject: str
    answer: str


class Relation(Table):
    """Facts that are asked for with a `template` or its `rewordings`, in which `{}` marks the subject."""

    template: str
    rewordings: list[str] = []
    facts: list[Fact]

    def wording(self, turn: int) -> str:
        """The wordings take turns, starting with the template."""
        wordings = [self.template, *self.rewordings]
        return wordings[turn % len(wordings)]


class Stimuli(Table):
    """The tables of stimuli.toml, or the user's file of facts."""

    relations: dict[str, Relation]


class Subject(NamedTuple):
    """A fact that was drawn. Its answers are ranked on the prompt `text`, of which `suffix` follows it."""

    relation: str
    name: str
    answer: str
    wording: str
    text: str
    suffix: str
    held_out: bool


def claims_by_relation(claims: Mapping[str, Claim], family: str) -> dict[str, str]:
    """By relation, the id of its claim in a `family` such as "facts.handoff"."""
    return {str(claim.subject): id for id, claim in claims.items() if id.startswith(f"{family}.")}


def shares(sizes: dict[str, int], budget: int) -> dict[str, int]:
    """How many subjects each relation gets: even shares, for as many of the largest as the budget allows."""
    chosen: list[str] = []
    spare = budget
    for name in sorted(sizes, key=lambda name: -sizes[name]):
        spare -= min(sizes[name], _FEWEST)
        if chosen and spare < 0:
            break
        chosen.append(name)
    given = {}
    for waiting in range(len(chosen), 0, -1):  # The smallest first, so that it passes on what it cannot use.
        name = chosen[waiting - 1]
        given[name] = min(sizes[name], budget // waiting)
        budget -= given[name]
    return {name: given[name] for name in sizes if name in given}


def subjects(setup: Setup) -> pd.DataFrame:
    """A seeded sample of the facts, in two halves: each chooses blocks and heads for the other.

    Each row is a `Subject`. One that is in several relations is always in the same half.
    """
    relations, rows = setup.stimuli_as(Stimuli).relations, []
    held_out: dict[str, bool] = {}
    overall: Counter[bool] = Counter()
    sizes = {name: len(relation.facts) for name, relation in relations.items()}
    for name, share in shares(sizes, setup.settings_as(Settings).subjects).items():
        order = setup.rng(name).permutation(sizes[name])[:share]
        facts = [relations[name].facts[index] for index in order]
        turns: Counter[bool] = Counter()
        in_relation = Counter(held_out[subject] for subject, _ in facts if subject in held_out)
        for subject, answer in facts:
            if subject not in held_out:
                counts = in_relation if share >= _SPLITTABLE else overall
                held_out[subject] = counts[True] < counts[False]
                in_relation[held_out[subject]] += 1
            half = held_out[subject]
            wording = relations[name].wording(turns[half])
            turns[half] += 1
            before, _, after = wording.partition("{}")
            rows.append(Subject(name, subject, answer, wording, before + subject + after, after, half))
        overall += in_relation
    return pd.DataFrame(rows)


def pairs(table: pd.DataFrame, budget: int) -> np.ndarray:
    """[pair, 2]: source and target rows of `table`, each pair followed by its reverse.

    No pair crosses the halves, and each half of a relation has its share of the budget, rounded up.
    """
    matched = [
        pair
        for _, half in table.groupby(["relation", "held_out"], sort=False)
        for pair in islice(_candidates(half), math.ceil(budget * len(half) / len(table)))
    ]
    return np.array([way for pair in matched for way in (pair, pair[::-1])], dtype=int).reshape(-1, 2)


def _candidates(half: pd.DataFrame) -> Iterator[tuple[int, int]]:
    """Pairs of rows whose answers differ, with the rows set in a ring and the nearest paired first.

    So the subjects share the budget evenly, and nothing grows with their square.
    """
    rows, count, answers = half.index, len(half), half.answer.tolist()
    if len(set(answers)) < 2:
        return
    for step in range(1, count // 2 + 1):
        firsts = range(count // 2 if 2 * step == count else count)  # Opposite rows would be paired twice.
        for first in (*firsts[::2], *firsts[1::2]):
            second = (first + step) % count
            if answers[first] != answers[second]:
                yield rows[first], rows[second]


def wordings(table: pd.DataFrame, members: np.ndarray, relations: dict[str, Relation]) -> np.ndarray:
    """[pair]: the wording of both prompts of each of `members` [pair, 2], which its reverse shares."""
    turns: Counter[str] = Counter()
    dealt = []
    for name in table.relation.to_numpy()[members[::2, 0]]:
        dealt.append(relations[name].wording(turns[name]))
        turns[name] += 1
    return np.array(dealt, dtype=object).repeat(2)


def donors(
    table: pd.DataFrame, members: np.ndarray, known: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """[pair]: the row of a third subject of the relation, with a third answer, or −1 if there is none.

    It is one of the rows that the model is `known` to answer if it can be, for those displace an answer best.
    A pair has the same donor both ways, so that a donor's leaning toward either answer cancels.
    """
    relations, answers, found = table.relation.to_numpy(), table.answer.to_numpy(), []
    for source, target in members[::2]:
        third = (relations == relations[source]) & (answers != answers[source]) & (answers != answers[target])
        rows = np.flatnonzero(third)
        if np.isin(rows, known).any():
            rows = rows[np.isin(rows, known)]
        found.append(rng.choice(rows) if len(rows) else -1)
    return np.array(found, dtype=int).repeat(2)


def failing(members: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """The subjects that do not prefer their own answer to that of every partner they have.

    `margins` is each source's own answer less the target's. Pair by pair, an untrained model passes often.
    """
    return np.unique(members[margins <= 0, 0])


def dissected(table: pd.DataFrame, members: np.ndarray, budget: int) -> np.ndarray:
    """[pair]: whether it is among `budget` pairs, one way round, to which the relations give in turn."""
    relations = table.relation.iloc[members[::2, 0]]
    turns = relations.groupby(relations.to_numpy()).cumcount().to_numpy()
    return np.isin(np.arange(len(members)), 2 * np.argsort(turns, kind="stable")[:budget])
