import numpy as np
import pytest

from caseback.maths import nulls


@pytest.mark.parametrize(
    ("count", "ring", "rows"), [(7, True, 360), (6, False, 360), (7, False, 2001), (12, True, 2001)]
)
def test_relabelings_are_all_there_are_or_two_thousand(count, ring, rows):
    orders = nulls.relabelings(count, np.random.default_rng(0), ring)
    assert orders.shape == (rows, count)
    assert orders[0].tolist() == list(range(count))
    assert (np.sort(orders) == np.arange(count)).all()


@pytest.mark.parametrize(("kinds", "rows"), [([1, 2, 1, 1, 2], 12), ([2, *[1] * 8, 2], 2001)])
def test_relabelings_within_kinds_keep_each_item_s_kind(kinds, rows):
    orders = nulls.relabelings_within(kinds, np.random.default_rng(0))
    assert orders.shape == (rows, len(kinds)) and orders[0].tolist() == list(range(len(kinds)))
    assert (np.take(kinds, orders) == kinds).all() and (np.sort(orders) == orders[0]).all()
    assert len(np.unique(orders, axis=0)) > 0.9 * rows


def test_the_p_value_counts_the_observation_and_its_ties():
    assert nulls.against_draws(5, np.zeros(99)).p == 0.01
    assert nulls.against_draws(0.3, [0.1 + 0.2, 0.3 - 1e-16, 0]).p == 0.75
    with pytest.raises(ValueError, match="not finite"):
        nulls.against_draws(np.nan, [0])


def test_the_twin_is_beaten_by_planted_structure_and_seldom_by_another_twin():
    rng = np.random.default_rng(0)

    def accuracies(rate):
        return rng.binomial(60, [rate, *[1 / 15] * 359], (1000, 360)) / 60

    def passes(lead):
        # Shared tokens give both 0.5, where an accuracy varies twice as much as it does at chance.
        tests = list(map(nulls.against_twin, accuracies(0.5 + lead), accuracies(0.5)))
        return np.mean([test.p <= 0.05 and test.cleared for test in tests])

    assert passes(0) < 0.05
    assert passes(0.35) > 0.95
