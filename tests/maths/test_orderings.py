import numpy as np
import pytest
from scipy import stats

from caseback.maths import components, nulls, orderings


def circle(count, start=0.0):
    angles = start + 2 * np.pi * np.arange(count) / count
    return np.column_stack([np.cos(angles), np.sin(angles)])


@pytest.mark.parametrize("plane", [circle(7), circle(7, start=1.3), circle(7)[:, ::-1]])
def test_a_ring_scores_one_from_any_start_and_either_way(plane):
    scores = orderings.ring_scores(plane, nulls.relabelings(7, np.random.default_rng(0), ring=True))
    assert scores[0] == pytest.approx(1)
    assert nulls.against_relabelings(scores).p == 1 / 360


def test_a_line_scores_its_rank_correlation_with_ties_shared():
    places, orders = np.array([3.0, 9, 1, 1, 0, -4]), nulls.relabelings(6, np.random.default_rng(0))[:40]
    expected = [abs(stats.spearmanr(places, order).statistic) for order in orders]
    np.testing.assert_allclose(orderings.line_scores(places, orders), expected, atol=1e-12)
    assert orderings.line_scores(-np.exp(np.arange(6)), orders)[0] == pytest.approx(1)


@pytest.mark.parametrize("ring", [True, False])
def test_noise_is_not_ordered(ring):
    rng = np.random.default_rng(0)
    orders, score = nulls.relabelings(7, rng, ring), orderings.ring_scores if ring else orderings.line_scores
    noise = rng.normal(size=(300, 7, 2) if ring else (300, 7))
    assert np.mean([nulls.against_relabelings(score(places, orders)).p <= 0.05 for places in noise]) < 0.08


def test_periods_are_found_and_only_the_last_digits_are_removed():
    steps = np.arange(100)
    points = np.column_stack([5.0 * steps, 2 * np.cos(2 * np.pi * steps / 5), np.cos(2 * np.pi * steps / 4)])
    before, after = orderings.period_shares(points), orderings.period_shares(points, without=10)
    five, four = 100 // 5 - 1, 100 // 4 - 1
    assert (before.sum(), before[five], before[four]) == pytest.approx((1, 0.8, 0.2), abs=0.01)
    assert (after[five], after[four]) == pytest.approx((0, before[four]))


def test_noise_has_no_period():
    assert orderings.period_shares(np.random.default_rng(0).normal(size=(100, 64))).max() < 0.04


def test_coordinates_keep_inner_products_and_drop_rounding():
    rng = np.random.default_rng(0)
    fitted, points = rng.normal(size=(6, 20)), rng.normal(size=(4, 20))
    fitted -= fitted.mean(0)
    inside, other = (components.coordinates(fitted, side, scale=1) for side in (fitted, points))
    np.testing.assert_allclose(other @ inside.T, points @ fitted.T, atol=1e-10)
    assert not components.coordinates(fitted * 1e-3, points, scale=20_000).any()


@pytest.mark.parametrize(("items", "width"), [(12, 64), (40, 8)])
def test_coordinates_are_those_of_a_singular_value_decomposition(items, width):
    rng = np.random.default_rng(0)
    fitted = rng.normal(size=(items, width)) * np.geomspace(1e3, 1e-1, width)
    fitted -= fitted.mean(0)
    wanted = fitted @ np.linalg.svd(fitted, full_matrices=False).Vh[: items - 1].T
    np.testing.assert_allclose(abs(components.coordinates(fitted, fitted, scale=1)), abs(wanted), atol=1e-6)


def test_a_mirrored_plane_is_drawn_unmirrored():
    first = np.random.default_rng(0).normal(size=(9, 2))
    for second, turn in ((-first, False), (first[:, ::-1], True)):
        np.testing.assert_allclose(*components.steadied(np.array([first, second]), turn), atol=1e-12)
