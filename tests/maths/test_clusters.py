import numpy as np
import pytest
from scipy import stats

from caseback.maths import clusters, intervals
from caseback.maths.nulls import against_draws
from caseback.maths.signflip import against_paired


@pytest.mark.parametrize("successes", [0, 1, 6, 12])
def test_share_bounds_of_whole_successes_are_clopper_and_pearsons(successes):
    exact = stats.binomtest(successes, 12).proportion_ci(0.9)
    assert intervals.proportion(np.arange(12) < successes).bounds == pytest.approx(tuple(exact))


def test_share_bounds_of_rates_are_close_to_gaffkes_own():
    rng = np.random.default_rng(0)
    rates = rng.beta(6, 1, 12)
    weights = rng.dirichlet(np.ones(13), 50_000)
    low = np.quantile(weights @ np.append(rates, 0), 0.05)
    high = np.quantile(weights @ np.append(rates, 1), 0.95)
    assert intervals.share_bounds(rates) == pytest.approx((low, high), abs=0.01)


def test_more_trials_of_the_same_clusters_narrow_nothing():
    few, many = (clusters.share(np.ones(4 * trials), np.arange(4).repeat(trials)) for trials in (1, 100))
    assert few == many and few.items == 4 and few.bounds[0] < 0.5


@pytest.mark.parametrize("estimator", [clusters.mean, clusters.median])
def test_a_shared_draw_is_counted_only_when_it_is_named(estimator):
    rng = np.random.default_rng(0)
    wording, draw = np.divmod(np.arange(20 * 4), 4)
    samples = [rng.normal(size=20)[wording] + 2 * rng.normal(size=4)[draw] for _ in range(200)]
    crossed = np.mean([estimator(values, wording, draw).bounds[0] > 0 for values in samples])
    ignored = np.mean([estimator(values, wording).bounds[0] > 0 for values in samples])
    assert crossed <= 0.07 and ignored > 0.2


def test_one_draw_bounds_nothing():
    got = clusters.share(np.ones(20), np.arange(20), np.zeros(20))
    assert (got.value, got.bounds, got.items) == (1, None, 1)


def test_the_jackknife_of_a_mean_has_the_means_bounds():
    values = np.random.default_rng(0).exponential(size=9)
    left_out = (values.sum() - values) / 8
    assert intervals.jackknife(values.mean(), left_out).bounds == pytest.approx(intervals.mean(values).bounds)


def test_the_bootstrap_of_a_mean_has_about_a_t_bound():
    rng = np.random.default_rng(0)
    values = rng.normal(size=15)
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.9)
    got = intervals.bootstrap(lambda weights: weights @ values, 15, rng)
    assert got.bounds == pytest.approx(tuple(expected), abs=0.05)


def test_a_ratio_pairs_the_worst_ends_and_never_divides_by_zero():
    top, bottom = intervals.proportion(np.arange(20) < 15), intervals.proportion(np.zeros(100))
    got = intervals.ratio(top, bottom, least=0.01)
    assert got.value == 75
    assert got.bounds == (top.bounds[0] / bottom.bounds[1], top.bounds[1] / 0.01)


def test_a_control_can_be_beaten_from_below():
    assert against_draws(0, np.arange(1, 40), smaller=True).p == 0.025
    values, control = np.zeros(8), np.arange(4, 12)
    below, above = (against_paired(values, control, np.random.default_rng(0), flag) for flag in (True, False))
    assert (below.null, below.p, below.cleared, above.p) == (7.5, 2**-8, True, 1)
