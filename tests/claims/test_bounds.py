"""The rule: a one-sided bound decides, both ways."""

import numpy as np
import pytest

from caseback.claims.findings import FindingList, Measurement
from caseback.claims.plan import Claim
from caseback.claims.retrial import Retrial
from caseback.claims.verdict import disagreements, judge
from caseback.maths import intervals
from caseback.maths.intervals import Estimate
from caseback.maths.nulls import Control


def claim(bounds=None, **changes):
    wanted = {"at_least": 0.5} if bounds is None else bounds
    written = {
        "statement": "It holds.",
        "evidence": "descriptive",
        "criteria": {"effect": {"statistic": "the effect", **wanted}},
        "depth": "Fixed.",
        "unit": "prompts",
        "more": ["test.settings.prompts"],
    }
    return Claim(**written | changes)


def finding(estimate, planned=None, **measured):
    measurement = Measurement({"effect": estimate}, **measured)
    return judge("test.claim", "test", planned or claim(), measurement, [], {"prompts": 20})


def bounded(value, low, high):
    return Estimate(value, (low - 0.05, high + 0.05), (low, high), 10)


@pytest.mark.parametrize(
    ("estimate", "wanted", "verdict"),
    [
        (bounded(0.7, 0.5, 0.9), {"at_least": 0.5}, "supported"),
        (bounded(0.7, 0.5, 0.9), {"above": 0.5}, "inconclusive"),
        (bounded(0.7, 0.49, 0.9), {"at_least": 0.5}, "inconclusive"),
        (bounded(0.3, 0.1, 0.5), {"at_least": 0.5}, "inconclusive"),
        (bounded(0.3, 0.1, 0.49), {"at_least": 0.5}, "refuted"),
        (bounded(-0.027, -0.06, 0.05), {"at_most": 0}, "inconclusive"),
        (bounded(0.5, 0.3, 0.7), {"at_least": 0.25, "at_most": 0.75}, "supported"),
        (bounded(0.6, 0.4, 0.8), {"at_least": 0.25, "at_most": 0.75}, "inconclusive"),
        (bounded(0.9, 0.8, 1.0), {"at_least": 0.25, "at_most": 0.75}, "refuted"),
        (intervals.exact(1), {"at_least": 1}, "supported"),
        (intervals.exact(0), {"at_least": 1}, "refuted"),
        # An interval made by hand stands in for the bounds.
        (Estimate(0.7, (0.4, 1.0)), {"at_least": 0.5}, "inconclusive"),
        (Estimate(0.7, (0.5, 1.0)), {"at_least": 0.5}, "supported"),
        (Estimate(0.2, (0.0, 0.4)), {"at_least": 0.5}, "refuted"),
    ],
)
def test_a_bound_decides_both_ways(estimate, wanted, verdict):
    found = finding(estimate, claim(wanted))
    assert (found.verdict, found.rule, found.caveat) == (verdict, "bound", None)


@pytest.mark.parametrize("value", [0.1, 0.45, 0.7, 0.95])
def test_a_stored_finding_is_judged_again_from_its_own_numbers(value):
    found = finding(bounded(value, value - 0.3, value + 0.3))
    assert disagreements(claim(), found) == []
    for verdict in {"supported", "refuted", "inconclusive"} - {found.verdict}:
        assert disagreements(claim(), found.model_copy(update={"verdict": verdict})) == ["verdict"]


@pytest.mark.parametrize("estimator", [intervals.mean, intervals.median])
@pytest.mark.parametrize(("value", "verdict"), [(0.9, "supported"), (0.1, "refuted")])
def test_items_that_agree_decide_nothing_until_there_are_five(estimator, value, verdict):
    few = [finding(estimator([value] * count)) for count in range(1, 5)]
    assert {found.verdict for found in few} == {"inconclusive"}
    assert all(found.needed >= 5 for found in few)
    assert finding(estimator([value] * 5)).verdict == verdict


def test_a_bare_value_is_judged_as_it_is_and_says_so():
    found = finding(Estimate(0.7))
    assert found.verdict == "supported" and "no interval" in found.caveat
    found = finding(Estimate(0.1))
    assert (found.verdict, found.needed) == ("inconclusive", None)


def test_the_twin_is_shown_and_named_when_it_meets_the_threshold_too():
    alike, unlike = (finding(bounded(0.7, 0.6, 0.8), twin={"effect": twin}) for twin in (0.6, 0.1))
    assert (alike.verdict, alike.twin, unlike.twin, unlike.caveat) == ("supported", 0.6, 0.1, None)
    assert alike.caveat.startswith("The untrained twin meets the threshold too (the effect: 0.6)")
    table = FindingList([alike])._repr_html_()
    assert "the effect" in table and "twin meets" in table


def test_a_control_of_another_statistic_must_be_beaten_and_lends_no_p():
    planned = claim(controls={"own": "random edits", "side": "other heads"}, side_controls=["side"])
    controls = {"own": Control(0.1, 0.01), "side": Control(7.0, 0.3)}
    found = finding(bounded(0.7, 0.6, 0.8), planned, controls=controls)
    assert (found.verdict, found.null, found.p) == ("inconclusive", 0.1, 0.01)


def test_an_inconclusive_finding_names_a_count_and_a_setting():
    found = finding(bounded(0.6, 0.4, 0.8))
    assert found.needed == 92
    assert (
        "bound is 0.4" in found.reason
        and "raise `test.settings.prompts` from 20 to about 190" in found.reason
    )
    assert finding(bounded(0.5, 0.4, 0.8)).needed is None


def test_a_whole_number_on_its_threshold_names_a_count():
    assert finding(bounded(1, 0, 1), claim({"at_least": 1})).needed == 92


def test_several_keys_make_one_sentence():
    planned = claim(more=["test.settings.prompts", "other.settings.draws", "test.words"])
    assert finding(bounded(0.6, 0.4, 0.8), planned).reason.endswith(
        "In a plan, raise `test.settings.prompts` from 20 to about 190 and `other.settings.draws`, "
        "and add to `test.words`."
    )


@pytest.mark.parametrize(
    ("more", "most", "advice"),
    [
        (["test.words"], 400, "In a plan, raise `test.settings.prompts` from 20 to about 190."),
        ([], 40, "from 20 to 40. The stimuli hold only 40, which may be too few."),
        ([], 20, "has 10. The stimuli hold only 20, which may be too few."),
        (
            ["test.words"],
            40,
            "write more of your own in `test.words`, and raise `test.settings.prompts` from 20",
        ),
    ],
)
def test_advice_asks_for_no_more_than_the_stimuli_hold(more, most, advice):
    planned = claim(more=["test.settings.prompts", *more])
    assert advice in finding(bounded(0.6, 0.4, 0.8), planned, most={"test.settings.prompts": most}).reason


def retried(values, kinds=None):
    values = np.array(values, dtype=float)
    again = Retrial(lambda kept: {"effect": intervals.mean(values[kept])}, np.arange(len(values)), kinds)
    return finding(intervals.mean(values), retrial=again)


def test_a_refutation_that_rests_on_a_few_items_says_so():
    fine = np.linspace(0.45, 0.55, 490)
    fragile, firm = retried([*fine, *[-1] * 10]), retried(fine - 0.1)
    assert fragile.verdict == firm.verdict == "refuted" and firm.caveat is None
    assert fragile.caveat == "With 10 of its 500 items left out, the claim is no longer refuted."


def test_a_refutation_that_hides_a_kind_names_it():
    kinds = ["lists"] * 10 + ["sums"] * 30
    assert retried([0.9] * 10 + [0] * 30, kinds).caveat.startswith("For lists alone, the estimate is")
    assert retried([0.3] * 10 + [0] * 30, kinds).caveat is None
    assert retried([0.9] * 10 + [0.8] * 30, kinds).caveat is None  # It is supported.


def test_a_paired_control_that_is_nearly_beaten_names_a_count_too():
    planned = claim(controls={"own": "random edits"})
    paired, drawn = (
        finding(bounded(0.7, 0.6, 0.8), planned, controls={"own": Control(0.5, 0.1, items=items)})
        for items in (10, None)
    )
    assert (paired.needed, drawn.needed) == (38, None)


@pytest.mark.parametrize("truth", [0.3, 0.7])
def test_the_count_that_is_named_does_decide_it(truth):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=12)
    needed = finding(intervals.mean(truth + (noise - noise.mean()) / noise.std(ddof=1))).needed
    verdicts = [finding(intervals.mean(rng.normal(truth, 1, needed))).verdict for _ in range(200)]
    assert 0.75 <= np.mean(np.array(verdicts) != "inconclusive") < 1
