"""How often a comparison leads with a difference, on simulated runs whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim, Criterion
from caseback.claims.verdict import ALPHA, judge
from caseback.maths import gaps, intervals
from caseback.report import compared_claims

CLAIM = Claim(
    statement="It is large.",
    evidence="descriptive",
    criteria={"size": Criterion(statistic="size", at_least=0.5)},
    depth="Any.",
    unit="items",
)


def peak(rng, count, shift):
    """The block at which a mean curve peaks, where two blocks tie."""
    curves = rng.normal(size=(count, 12)) + 3 * np.isin(np.arange(12) - round(6 * shift), (3, 4))
    return intervals.bootstrap(lambda weights: (weights @ curves).argmax(-1), count, rng)


# Each gives an estimate from `count` items. A `shift` of 1 is a large difference.
KINDS = {
    "share": lambda rng, count, shift: intervals.proportion(rng.random(count) < 0.2 + 0.7 * shift),
    "mean": lambda rng, count, shift: intervals.mean(rng.normal(2 * shift, size=count)),
    "skewed mean": lambda rng, count, shift: intervals.mean(rng.exponential(size=count) + 2.5 * shift),
    "median count": lambda rng, count, shift: intervals.median(rng.poisson(2.7 + 7 * shift, count)),
    "peak": peak,
}


def leading(rng, claims):
    """Which of these claims, each a kind with a count of items and a shift for every run, are led with."""
    compared = []
    for kind, runs in claims:
        findings = {
            str(run): judge(kind, "s", CLAIM, Measurement({"size": KINDS[kind](rng, n, shift)}, n=n), [])
            for run, (n, shift) in enumerate(runs)
        }
        compared.append(compared_claims.ComparedClaim(kind, CLAIM, "", list(findings), findings))
    return [claim.outcome == "differs" for claim in compared_claims.tested(compared)]


def is_too_often(leads):
    return stats.binomtest(sum(leads), len(leads), ALPHA, alternative="greater").pvalue < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("counts", [(5, 5), (6, 40), (40, 40)])
def test_one_claim_with_equal_truths_seldom_leads(kind, counts):
    rng = np.random.default_rng(0)
    assert not is_too_often([leading(rng, [(kind, [(n, 0) for n in counts])])[0] for _ in range(300)])


def test_many_claims_in_three_runs_with_equal_truths_seldom_give_a_lead():
    rng = np.random.default_rng(0)
    claims = [(kind, [(8, 0), (30, 0), (30, 0)]) for kind in ("share", "median count", *["mean"] * 6)]
    assert not is_too_often([any(leading(rng, claims)) for _ in range(100)])


@pytest.mark.parametrize("kind", KINDS)
def test_a_real_difference_leads_among_claims_that_have_none(kind):
    rng = np.random.default_rng(0)
    claims = [(kind, [(30, 0), (30, 1)]), *[("mean", [(30, 0), (30, 0)])] * 9]
    assert sum(leading(rng, claims)[0] for _ in range(20)) >= 18


def test_the_p_of_two_even_intervals_is_that_of_a_t_test():
    first, second = np.linspace(-1, 1, 9), np.linspace(-1, 3, 9)
    plain = [intervals.mean(sample) for sample in (first, second)]
    unbounded = [intervals.Estimate(got.value, got.interval, items=9) for got in plain]
    t = stats.ttest_ind(first, second, equal_var=False).statistic
    assert gaps.gap_p(*unbounded) == pytest.approx(2 * stats.t.cdf(t, 8))


def test_two_values_with_no_sampling_error_are_not_tested():
    assert gaps.gap_p(intervals.exact(0.31), intervals.exact(0.95)) is None
    assert gaps.gap_p(intervals.exact(1), intervals.exact(16)) is None
    assert gaps.gap_p(intervals.exact(1), intervals.median([8, 9, 10] * 3)) < 0.001


def test_medians_that_are_one_count_apart_are_not_taken_as_exact():
    lower, higher = intervals.Estimate(0, (0, 0.5), items=57), intervals.Estimate(1, (1, 2), items=57)
    assert gaps.gap_p(lower, higher) > ALPHA


def test_holm_s_values():
    assert gaps.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert gaps.holm([]) == []
