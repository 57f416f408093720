from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from caseback.maths import intervals


@pytest.mark.parametrize(("right", "count"), [(0, 7), (1, 7), (5, 7), (7, 7), (13, 60)])
def test_a_proportion_has_wilson_s_interval_widened_to_the_exact_one(right, count):
    test = stats.binomtest(right, count)
    lows, highs = zip(test.proportion_ci(method="wilson"), test.proportion_ci(0.9), strict=True)
    assert intervals.proportion(np.arange(count) < right).interval == pytest.approx((min(lows), max(highs)))


@pytest.mark.parametrize("count", [3, 7, 12, 60])
def test_a_proportion_s_interval_covers_every_rate_nine_times_in_ten(count):
    rates, rights = np.linspace(0.001, 0.999, 999)[:, None], np.arange(count + 1)
    low, high = np.transpose([intervals.proportion(np.arange(count) < right).interval for right in rights])
    assert (stats.binom.pmf(rights, count, rates) * (low <= rates) * (rates <= high)).sum(1).min() >= 0.9


def test_a_mean_has_the_t_interval_and_one_value_has_none():
    values = [1.0, 2.5, 5.5, 7.0]
    assert intervals.mean(values).interval == pytest.approx(
        tuple(stats.ttest_1samp(values, 0).confidence_interval())
    )
    assert intervals.mean([1.0]).interval is None


def test_a_skewed_mean_s_interval_reaches_further_on_the_side_of_its_tail():
    values = np.array([1.0, 2.5, 2.0, 7.0])
    plain, (low, high) = stats.ttest_1samp(values, 0).confidence_interval(), intervals.mean(values).interval
    assert low == pytest.approx(plain.low) and high > plain.high + 1
    assert intervals.mean(-values).interval == pytest.approx((-high, -low))
    assert intervals.mean([2.0] * 5).interval == (2, 2)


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
