"""A seeded slice of `python -m calibration`, and proof that it can fail."""

import runpy
import sys
from dataclasses import replace

import numpy as np
import pytest
import tiny

import caseback
from calibration import bounds, budgets, coverage, nulls, plans, power, thresholds, untrained
from calibration.cases import planted
from calibration.rates import Rate
from caseback.claims import verdict
from caseback.maths import clusters, intervals, scans
from caseback.maths.intervals import Estimate
from caseback.maths.nulls import against_relabelings
from caseback.planning import catalogue

RUNS = 40  # of each interval


@pytest.fixture(autouse=True)
def small_bootstraps(monkeypatch):
    monkeypatch.setattr(intervals, "BOOTSTRAP_DRAWS", 100)  # They would take most of the time.


def missed(rows):
    return [str(row) for row in rows if row.missed]


def command(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["calibration", *arguments])
    runpy.run_module("calibration", run_name="__main__")


def test_a_rate_misses_only_beyond_sampling_error():
    assert [Rate("", count, 2000, at_most=0.05).missed for count in (0, 120, 130)] == [False, False, True]
    assert [Rate("", count, 2000, at_least=0.9).missed for count in (2000, 1780, 1760)] == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize("name", nulls.CHEAP | nulls.COSTLY)
def test_a_null_is_seldom_supported(name):
    (rate,) = nulls.measure(0, name, most_runs=100 if name in nulls.CHEAP else 15)
    assert not rate.missed, rate


def test_intervals_hold_the_truth():
    rates = list(coverage.measure(0, most_runs=RUNS))
    assert not missed(rates)
    # There are enough runs that 70% would not have passed.
    assert all(replace(rate, count=round(0.7 * rate.runs)).missed for rate in rates)
    assert not missed(rate for name in ("mean, 5", "7 entities") for rate in coverage.measure(0, name, 300))


def test_intervals_that_cover_60_percent_are_caught(monkeypatch):
    honest = intervals.mean
    monkeypatch.setattr(intervals, "mean", lambda values: honest(values, level=0.6))
    assert missed(coverage.measure(0, "mean, 32", RUNS))


def test_one_sided_bounds_hold():
    assert not missed(bounds.measure(0, most_runs=100))


def test_bounds_that_count_trials_for_wordings_are_caught(monkeypatch):
    monkeypatch.setattr(clusters, "share", lambda values, *labels: intervals.proportion(values))
    assert missed(bounds.measure(0, "share 0.6, 16 wordings, all or none", 100))
    assert missed(bounds.measure(0, "crossed share 0.6, 12 × 2", 100))


def test_every_threshold_of_every_kind_of_claim_has_a_case():
    def kind(id):
        return plans.claim(id).general(id)

    wanted = {
        (kind(id), name)
        for study in catalogue.make_plan(["inside", "clocks"]).studies.values()
        for id, claim in study.claims.items()
        for name, criterion in claim.criteria.items()
        if criterion.thresholds
    }
    counted = {("copying.two_step", "gap")}  # It has no sampling error.
    assert wanted - counted - {(kind(case.claim), case.criterion) for case in planted()} == set()


@pytest.mark.parametrize("case", planted(), ids=lambda case: case.name)
def test_a_claim_is_seldom_decided_at_its_threshold_and_often_at_a_real_effect(case):
    (finding,) = case.findings(np.random.default_rng(0), case.effect, 1)
    assert finding.criteria[case.criterion].bounds
    runs = 12  # enough to catch a rule that supports half of them
    assert not missed([*thresholds.rates(case, 0, runs), budgets.rate(case, 0, runs // 2)])


def test_a_rule_that_judges_estimates_alone_is_caught(monkeypatch):
    cases = [case for case in planted() if case.claim in ("stream.first_block", "use.span.days")]
    honest = verdict._compared
    monkeypatch.setattr(verdict, "_compared", lambda got, *rest: honest(Estimate(got.value), *rest))
    assert cases and all(missed(thresholds.rates(case, 0, 12)) for case in cases)


def test_twelve_values_show_a_fainter_face_than_seven():
    seven, twelve = power.measure(0, "face", most_runs=120)
    assert 0 < twelve.effect < seven.effect < 0.7  # Closing a ring of seven takes much of the variance.
    assert not missed([seven, twelve])


def test_a_scan_that_is_not_paid_for_is_caught(monkeypatch):
    monkeypatch.setattr(scans, "against_maximum", lambda scores: list(map(against_relabelings, scores.T)))
    monkeypatch.setattr(scans, "margin", lambda scores: -1)
    assert missed(nulls.measure(0, "scan, ring of 7", most_runs=150))


def test_untrained_models_answer_nothing_and_so_have_no_face(monkeypatch):
    network, tokenizer = tiny.network("llama"), tiny.tokenizer()
    monkeypatch.setattr(
        untrained, "untrained", lambda _, seed: caseback.load(network, tokenizer, untrained=True, seed=seed)
    )
    found = list(untrained.findings(untrained.untrained("", 0), 0, "faces"))
    assert [finding.verdict for finding in found] == ["untestable"] * 3
    assert not any(map(nulls.passes, found))


def test_the_command_fails_when_a_rate_misses(monkeypatch, capsys):
    command(monkeypatch, "coverage", "--only", "mean, 5 skewed")
    assert "mean, 5 skewed" in capsys.readouterr().out
    honest = intervals.mean
    monkeypatch.setattr(intervals, "mean", lambda values: honest(values, level=0.8))
    with pytest.raises(SystemExit, match="Missed: mean, 5 skewed"):
        command(monkeypatch, "coverage", "--only", "mean, 5 skewed")


@pytest.mark.parametrize(
    "arguments", [["nul"], ["coverage", "--only", "nothing"], ["--seed", "-1"], ["--runs", "0"]]
)
def test_the_command_refuses_what_would_measure_nothing(monkeypatch, arguments):
    with pytest.raises(SystemExit, match="2"):
        command(monkeypatch, *arguments)
