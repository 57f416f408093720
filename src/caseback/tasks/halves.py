"""Dealing a task's pairs into a half that chooses and a half that judges, with no prompt in both."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from caseback.tasks.schema import WrittenPair

_LARGEST_SHARE = 0.25  # of the pairs, that shared prompts may chain into one group


@dataclass(frozen=True)
class Halves:
    """Indices of pairs. In each half the groups take turns, so its first pairs are spread over them."""

    choosing: list[int]
    judging: list[int]
    groups: dict[int, int]  # by pair
    linking: list[int]  # the pairs in neither half, because they would join two groups


def halves(pairs: Sequence[WrittenPair], rng: np.random.Generator) -> Halves:
    """Pairs that share a prompt or a `group` are one group, and each group goes whole to the smaller half."""
    order = rng.permutation(len(pairs)).tolist()
    groups = _groups(pairs, order)
    members = defaultdict(list)
    for index in order:
        if index in groups:
            members[groups[index]].append(index)
    dealt: tuple[list[list[int]], list[list[int]]] = [], []
    sizes = [0, 0]
    for group in sorted(members.values(), key=len, reverse=True):  # Small groups last, to even the halves.
        half = int(sizes[1] < sizes[0])
        dealt[half].append(group)
        sizes[half] += len(group)
    choosing, judging = (_in_turn([half[i] for i in rng.permutation(len(half))]) for half in dealt)
    return Halves(choosing, judging, groups, [index for index in range(len(pairs)) if index not in groups])


def _groups(pairs: Sequence[WrittenPair], order: list[int]) -> dict[int, int]:
    """By pair, its group's number.

    Pairs such as A–B, B–C and C–D can chain most of a file into one group, which could not be halved. Such a
    chain is broken by leaving out each pair that would join two groups that have already begun.
    """
    links = [
        [("prompt", p.source), ("prompt", p.target), *([("group", p.group)] * bool(p.group))] for p in pairs
    ]
    joined = DisjointSet(chain.from_iterable(links))
    for first, *others in links:
        for other in others:
            joined.merge(first, other)
    roots = [joined[linked[0]] for linked in links]
    sizes = Counter(roots)
    numbers: dict[tuple[str, str], int] = {}
    groups = {}
    for index in order:
        is_chain = sizes[roots[index]] > _LARGEST_SHARE * len(pairs)
        keys = links[index] if is_chain else [roots[index]]
        begun = {numbers[link] for link in keys if link in numbers}
        if len(begun) < 2:
            groups[index] = begun.pop() if begun else index
            numbers.update(dict.fromkeys(keys, groups[index]))
    return groups


def _in_turn(groups: list[list[int]]) -> list[int]:
    turns = sorted(
        (turn, place, index) for place, members in enumerate(groups) for turn, index in enumerate(members)
    )
    return [index for _, _, index in turns]
