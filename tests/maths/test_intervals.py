from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from caseback.maths import intervals


@pytest.mark.parametrize(("right", "count"), [(0, 7), (5, 7), (7, 7), (13, 60)])
def test_a_proportion_has_wilson_s_interval(right, count):
    expected = stats.binomtest(right, count).proportion_ci(method="wilson")
    assert intervals.proportion(np.arange(count) < right).interval == pytest.approx(tuple(expected))


def test_a_mean_has_the_t_interval_and_one_value_has_none():
    values = [1.0, 2.5, 2.0, 7.0]
    assert intervals.mean(values).interval == pytest.approx(
        tuple(stats.ttest_1samp(values, 0).confidence_interval())
    )
    assert intervals.mean([1.0]).interval is None


def test_a_median_s_interval_lies_between_order_statistics():
    assert intervals.median(range(1, 21)).interval == (6, 15)
    assert intervals.median(range(1, 7)).interval == (1, 6)
    assert intervals.median(range(1, 6)).interval is None


def test_pairs_count_as_their_subjects_and_not_as_trials():
    rng, members = np.random.default_rng(0), np.array(list(combinations(range(12), 2)))
    values = rng.normal(size=12)[members].sum(-1)
    naive = np.ptp(intervals.mean(values).interval)
    assert np.ptp(intervals.pair_mean(values, members).interval) > 2 * naive
    assert (
        np.ptp(intervals.pair_bootstrap(lambda weights: weights @ values, members, rng).interval) > 2 * naive
    )
