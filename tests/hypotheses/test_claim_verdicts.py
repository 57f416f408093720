"""The verdict on a claim of your own, from evidence whose truth is known."""

import numpy as np
import pytest

import caseback
from calibration import hypotheses
from caseback import Evidence
from caseback.claims.verdict import judge
from caseback.hypotheses.analysis import measure

NOISE = np.random.default_rng(0).normal(size=(31, 30))


def judged(evidence, **options):
    claim = caseback.claim("It is so", unit="words", name="it", **options)(lambda model: None).claims["it"]
    return judge(
        "it", "it", claim, measure(evidence, claim.parameters["smaller"], np.random.default_rng(0)), []
    )


@pytest.mark.parametrize("case", ["5 exponential draws", "19 lognormal draws", "uneven groups"])
def test_false_claims_are_rarely_supported(case):
    rates = list(hypotheses.measure(only=case, runs=150))
    assert rates and not [str(rate) for rate in rates if rate.missed]


@pytest.mark.parametrize("draws", [1, 5, 19, 30])
def test_a_clear_effect_is_supported(draws):
    finding = judged(Evidence(3 + NOISE[0], {"random": NOISE[1 : draws + 1]}), at_least=1.5)
    assert finding.verdict == "supported" and finding.n == 30
    assert (finding.estimate, finding.null) == pytest.approx(
        (3 + NOISE[0].mean(), NOISE[1 : draws + 1].mean())
    )


def test_upper_thresholds_ask_for_less_than_the_control():
    evidence = Evidence(NOISE[0], {"random": 3 + NOISE[1:]})
    assert judged(evidence, at_most=1).verdict == judged(evidence, smaller=True).verdict == "supported"
    assert judged(evidence, at_most=1, smaller=False).verdict == judged(evidence).verdict == "inconclusive"


def test_groups_are_what_is_counted_and_the_estimate_is_the_plain_mean():
    values = np.repeat([1.0, 3, 2, 9], [40, 10, 10, 10])
    assert judged(Evidence(values), at_least=1).verdict == "supported"
    finding = judged(Evidence(values, groups=values), at_least=1)
    assert (finding.verdict, finding.n, finding.estimate) == ("inconclusive", 4, values.mean())


@pytest.mark.parametrize("groups", [None, [0, 0, 0, 1, 2, 3, 4, 5]])
def test_eight_successes_do_not_show_nine_in_ten(groups):
    finding = judged(Evidence([True] * 8, groups=groups), at_least=0.9)
    assert finding.verdict == "inconclusive" and finding.interval[0] < 0.7


@pytest.mark.parametrize(
    ("evidence", "advice"),
    [
        (Evidence([3.0], {"c": [0]}), "at least 5 words"),
        (Evidence(0.6 + NOISE[0]), "again with more words"),
        (Evidence(5 + NOISE[0], {"c": NOISE[1:4] + np.c_[[0, 2, 4]]}), "Return at least 19 draws"),
        (
            Evidence(5 + NOISE[0], {"c": NOISE[1:4] + np.c_[[0, 0, 9]]}),
            "Of the 3 draws of “c”, 1 did as well",
        ),
    ],
)
def test_advice_fits_the_cause(evidence, advice):
    finding = judged(evidence, at_least=0.4)
    assert finding.verdict == "inconclusive" and advice in finding.reason
