"""Each shape where it was planted, and its impostors."""

from itertools import permutations

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from calibration import planted_shapes as planted
from caseback.maths import closure, neighbourhoods, scales, shapes, tours, trees

VALUES = np.arange(1.0, 41)


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def judged(places, rng, noise=0.3):
    dealt = rng.permutation(len(places))
    grams = shapes.grams_of(planted.states(places[dealt], noise, rng))
    return shapes.arrangement(grams, rng, 99).renumbered(dealt)


def valued(places, values, rng):
    grams = shapes.grams_of(planted.states(places, 0.3, rng))
    return scales.arrangement(grams, values.reshape(len(values), -1), rng, 19)


@pytest.mark.parametrize(("degrees", "shape"), [(None, "ring"), (270, "line"), (180, "line"), (1, "line")])
@pytest.mark.parametrize("count", [7, 12])
def test_a_ring_closes_and_an_arc_does_not(count, degrees, shape, rng):
    found = judged(planted.arc(count, degrees), rng, 0.15)
    assert (found.shape, found.order.tolist()) == (shape, list(range(count)))


def test_clusters_are_found_and_have_no_order(rng):
    found = judged(np.eye(3).repeat(4, axis=0), rng)
    assert (
        found.shape == "clusters"
        and len(set(found.groups)) == 3
        and not np.ptp(found.groups.reshape(3, 4), 1).any()
    )


def test_clouds_seldom_have_an_order_though_it_recurs_in_every_sentence(rng):
    found = [judged(planted.cloud(8, rng), rng) for _ in range(40)]
    assert sum(one.shape in ("ring", "line") for one in found) <= 4
    assert 0.35 < np.mean([one.test.p for one in found]) < 0.65


def test_an_order_that_the_held_out_sentences_lack_is_none(rng):
    states = planted.states(planted.arc(12), 0.2, rng)
    states[1] = rng.permutation(states[1])
    assert shapes.arrangement(shapes.grams_of(states), rng, 99).shape == "none"


def test_a_shape_holds_only_at_the_depths_that_have_it(rng):
    states = planted.states(planted.arc(12), 0.2, rng)
    states[:, :, 0], states[:, :, 1] = 1, rng.normal(size=(12, planted.WIDTH))
    found = shapes.arrangement(shapes.grams_of(states), rng, 99)
    assert (found.shape, found.depths) == ("ring", [2])


def test_items_that_do_not_differ_have_no_shape(rng):
    grams = shapes.grams_of(np.ones((2, 8, 3, 4)))
    assert (
        shapes.arrangement(grams, rng).shape
        == scales.arrangement(grams, VALUES[:8, None], rng, 19).shape
        == "none"
    )


def test_a_search_allows_for_all_that_it_tried(rng):
    sets = [planted.arc(9), *(planted.cloud(7, rng) for _ in range(9))]
    found = shapes.discoveries([shapes.grams_of(planted.states(one, 0.2, rng)) for one in sets], rng, 399)
    assert list(map(shapes.is_discovery, found)) == [True] + [False] * 9
    assert found[0].q == pytest.approx(10 * found[0].test.p)


def test_tours_of_points_in_convex_position_are_the_shortest(rng):
    points = np.exp(2j * np.pi * rng.random((5, 7)))
    distances = abs(points[:, :, None] - points[:, None])
    every = np.array([(0, *rest) for rest in permutations(range(1, 7))])
    for table, tour in zip(distances, tours.closed(distances), strict=True):
        assert table[tour, np.roll(tour, 1)].sum() == pytest.approx(
            table[every, np.roll(every, 1, 1)].sum(1).min()
        )


def test_trees_are_those_of_scipy(rng):
    tables = [pdist(points) for points in rng.normal(size=(5, 9, 3))]
    found = trees.average_linkage(np.array(list(map(squareform, tables))))
    for table, heights, clusters in zip(tables, *found, strict=True):
        tree = hierarchy.linkage(table, "average")
        np.testing.assert_allclose(heights, squareform(hierarchy.cophenet(tree)))
        np.testing.assert_allclose(
            closure.blocks(clusters[-3]), closure.blocks(hierarchy.cut_tree(tree, 3)[:, 0])
        )


def test_a_noisy_straight_line_is_put_in_order(rng):
    found = judged(planted.arc(12, 1), rng, 0.7)
    assert (found.shape, found.order.tolist()) == ("line", list(range(12)))


@pytest.mark.parametrize(("degrees", "is_open"), [(None, False), (270, True)])
def test_only_an_arc_s_ends_are_shown_to_lie_apart(degrees, is_open, rng):
    distances = shapes.squared_distances(shapes.grams_of(planted.states(planted.arc(9, degrees), 0.5, rng)))
    assert shapes.is_beaten(closure.opening(distances[0, 0], rng)) == is_open


def test_an_arc_is_open_wherever_its_order_starts(rng):
    places = np.roll(planted.arc(12, 270), 5, axis=0)
    assert closure.closure(np.square(places[:, None] - places).sum(-1), rng)[0] < 0


@pytest.mark.parametrize(("degrees", "closes"), [(None, True), (270, False)])
@pytest.mark.parametrize("first", [2, 5])
def test_a_weekend_neither_opens_a_ring_nor_closes_an_arc(first, degrees, closes, rng):
    places = planted.with_a_pair(planted.arc(7, degrees), 2, first)
    distances = shapes.squared_distances(shapes.grams_of(planted.states(places, 0.15, rng)))[0, 0]
    assert shapes.is_beaten(closure.closure(distances, rng)[1]) == closes


@pytest.mark.parametrize(
    ("places", "shape", "periods"),
    [
        (VALUES[:, None], "line", ()),
        (planted.arc(40, 270), "line", ()),
        (np.log(VALUES)[:, None], "log", ()),
        (planted.arc(40), "ring", (40,)),
        (shapes.waves(VALUES, 8), "ring", (8,)),
        (planted.helix(VALUES, 10), "helix", (10,)),
        (np.c_[planted.helix(VALUES, 10), shapes.waves(VALUES, 4) / 2], "helix", (10, 4)),
    ],
)
def test_values_give_the_planted_shape_and_its_periods(places, shape, periods, rng):
    found = valued(places, VALUES, rng)
    assert found.shape == shape and found.periods == pytest.approx(periods, rel=0.03)


def test_a_plane_needs_both_values(rng):
    values = rng.uniform(-1, 1, (30, 2))
    assert valued(values, values, rng).shape == "plane"
    along_one = valued(values[:, 1:], values, rng)
    assert along_one.shape == "line" and along_one.order.tolist() == values[:, 1].argsort().tolist()


def test_shuffled_values_and_a_wandering_line_make_no_helix(rng):
    assert valued(planted.helix(VALUES, 10), rng.permutation(VALUES), rng).shape == "none"
    assert valued(planted.walk(40, rng), VALUES, rng).shape in ("line", "log")


def test_a_tight_set_is_proposed_until_the_coordinates_are_shuffled(rng):
    vectors = rng.normal(size=(200, 32))
    vectors[20:29] += 3 * rng.normal(size=32)
    assert neighbourhoods.tight_sets(vectors, range(6, 41), rng)[0].tolist() == list(range(20, 29))
    assert neighbourhoods.tight_sets(rng.permuted(vectors, axis=0), range(6, 41), rng) == []
