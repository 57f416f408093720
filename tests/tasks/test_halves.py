"""No prompt and no group is in both halves, whatever the shape of the file."""

from itertools import pairwise, permutations

import numpy as np
import pytest

from caseback.tasks.halves import halves
from caseback.tasks.schema import WrittenPair


def written(links, group=lambda index: ""):
    return [
        WrittenPair(source=str(a), target=str(b), source_answer="x", target_answer="y", group=group(index))
        for index, (a, b) in enumerate(links)
    ]


APART = [(2 * n, 2 * n + 1) for n in range(100)]
SHAPES = {
    "apart": (written(APART), 50),
    "both ways": (written([*APART, *(link[::-1] for link in APART)]), 100),
    "grouped": (written(APART, lambda index: f"g{index % 10}"), 50),
    "two groups": (written(APART, lambda index: f"g{index % 2}"), 50),
    "a chain": (written(pairwise(range(101))), 28),
    "all against all": (written(permutations(range(24), 2)), 20),
}


@pytest.mark.parametrize(("pairs", "fewest"), SHAPES.values(), ids=SHAPES)
def test_the_halves_share_nothing(pairs, fewest):
    split = halves(pairs, np.random.default_rng(0))
    choosing, judging = (
        {text for index in half for text in (pairs[index].source, pairs[index].target, pairs[index].group)}
        for half in (split.choosing, split.judging)
    )
    assert choosing & judging <= {""}
    assert sorted(split.choosing + split.judging + split.linking) == list(range(len(pairs)))
    assert min(len(split.choosing), len(split.judging)) >= fewest


def test_the_first_pairs_of_a_half_are_of_different_groups():
    split = halves(SHAPES["grouped"][0], np.random.default_rng(0))
    assert len({split.groups[index] for index in split.judging[:5]}) == 5


def test_pairs_with_one_target_cannot_be_halved():
    assert not halves(written((n, "same") for n in range(50)), np.random.default_rng(0)).judging
