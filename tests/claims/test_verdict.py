import math

import pytest

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim
from caseback.claims.verdict import adjusted, judge
from caseback.maths.intervals import Estimate
from caseback.maths.nulls import Control


def claim(**bounds):
    return Claim(
        statement="It holds.",
        evidence="causal",
        criteria={"effect": {"statistic": "the effect", **bounds}},
        controls={"random": "random edits"},
        gates={"answered": {"statistic": "prompts answered", "at_least": 20}},
        depth="Fixed.",
        unit="prompts",
    )


def finding(value, interval=None, p=0.01, answered=20, bounds=None, id="test.claim", cleared=True):
    measured = Measurement(
        {"effect": Estimate(value, interval)}, {"random": Control(0.1, p, cleared)}, {"answered": answered}
    )
    return judge(id, "test", claim(**{"at_least": 0.5} if bounds is None else bounds), measured, [])


@pytest.mark.parametrize(
    ("measured", "verdict"),
    [
        ({"value": 0.6, "interval": (0.5, 0.7), "p": 0.05}, "supported"),
        ({"value": 0.5, "interval": (0.3, 0.7), "p": 0.05}, "inconclusive"),
        ({"value": 0.9, "interval": (0.8, 1.0), "p": 0.051}, "inconclusive"),
        ({"value": 0.9, "cleared": False}, "inconclusive"),
        ({"value": 0.4, "interval": (0.3, 0.5)}, "inconclusive"),
        ({"value": 0.4, "interval": (0.3, 0.49)}, "refuted"),
        ({"value": 0.0}, "inconclusive"),
        ({"value": 0.9, "answered": 19}, "untestable"),
        ({"value": 0.0, "interval": (0.0, 0.1), "answered": 19}, "untestable"),
        ({"value": -9.0, "interval": (-9.1, -8.9), "p": 1, "bounds": {}}, "inconclusive"),
        ({"value": 0.9, "interval": (0.8, 1.0), "bounds": {"at_least": 0.25, "at_most": 0.75}}, "refuted"),
        (
            {"value": 0.9, "interval": (0.1, 1.0), "bounds": {"at_least": 0.25, "at_most": 0.75}},
            "inconclusive",
        ),
        ({"value": 0.3, "interval": (0.3, 0.4), "bounds": {"below": 0.3}}, "refuted"),
    ],
)
def test_the_rule(measured, verdict):
    found = finding(**measured)
    assert found.verdict == verdict
    assert (found.reason is None) == (verdict == "supported")


def test_a_failed_gate_gives_its_reason_and_keeps_what_was_measured():
    found = finding(0.9, answered=3)
    assert (found.estimate, found.reason) == (
        0.9,
        "Prompts answered: 3, where the plan asks for at least 20.",
    )


def test_what_does_not_apply_is_none():
    found = judge("test.claim", "test", claim(), Measurement(untestable="It has no heads."), [])
    assert [found[name] for name in ("estimate", "interval", "null", "p", "n", "depth")] == [None] * 6


@pytest.mark.parametrize("broken", [{"value": math.nan}, {"p": math.nan}, {"interval": (0, math.inf)}])
def test_a_value_that_is_not_finite_is_an_error_and_no_verdict(broken):
    with pytest.raises(ValueError, match="finite"):
        finding(**{"value": 0.9} | broken)


def test_an_analysis_cannot_leave_out_a_control():
    with pytest.raises(ValueError, match="random"):
        judge("test.claim", "test", claim(), Measurement({"effect": Estimate(1)}, gates={"answered": 20}), [])


def test_adjusted_values_count_only_the_claims_that_were_judged():
    findings = [finding(1, p=0.01, id="a"), finding(1, p=0.04, id="b"), finding(1, answered=0, id="c")]
    assert [found.q for found in adjusted(findings)] == [pytest.approx(0.02), pytest.approx(0.04), None]


def test_a_gate_lowered_to_nothing_leaves_nothing_to_measure():
    written = claim().model_dump() | {"gates": {"answered": {"statistic": "prompts answered", "at_least": 0}}}
    found = judge("test.claim", "test", Claim(**written), Measurement(gates={"answered": 0}), [])
    assert (found.verdict, found.reason) == (
        "untestable",
        "There is nothing to measure (prompts answered: 0).",
    )
