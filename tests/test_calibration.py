"""A seeded slice of `python -m calibration`, and proof that it can fail."""

import runpy
import sys

import pytest
import tiny

import caseback
from calibration import coverage, nulls, power, untrained
from calibration.rates import Rate
from caseback.maths import intervals, scans
from caseback.maths.nulls import against_relabelings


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
    assert not missed(coverage.measure(0, most_runs=10))
    assert not missed(rate for name in ("mean", "proportion") for rate in coverage.measure(0, name, 500))


def test_twelve_values_show_a_fainter_face_than_seven():
    seven, twelve = power.measure(0, "face", most_runs=120)
    assert 0 < twelve.effect < seven.effect < 0.5
    assert not missed([seven, twelve])


def test_a_scan_that_is_not_paid_for_is_caught(monkeypatch):
    monkeypatch.setattr(scans, "against_maximum", lambda scores: list(map(against_relabelings, scores.T)))
    monkeypatch.setattr(scans, "margin", lambda scores: -1)
    assert missed(nulls.measure(0, "scan, ring of 7", most_runs=150))


def test_untrained_models_seldom_have_a_face(monkeypatch):
    network, tokenizer = tiny.network("llama"), tiny.tokenizer()
    monkeypatch.setattr(untrained, "SEEDS", 5)
    monkeypatch.setattr(
        untrained, "untrained", lambda _, seed: caseback.load(network, tokenizer, untrained=True, seed=seed)
    )
    faces, _ = untrained.measure(0, "faces")
    assert faces.runs == 15 and not faces.missed


def test_the_command_fails_when_a_rate_misses(monkeypatch, capsys):
    command(monkeypatch, "coverage", "--only", "mean, 5 skewed")
    assert "mean, 5 skewed" in capsys.readouterr().out
    honest = intervals.mean
    monkeypatch.setattr(intervals, "mean", lambda values: honest(values, level=0.8))
    with pytest.raises(SystemExit, match="Missed: mean, 5 skewed"):
        command(monkeypatch, "coverage", "--only", "mean, 5 skewed")


@pytest.mark.parametrize("arguments", [["nul"], ["coverage", "--only", "nothing"], ["--seed", "-1"]])
def test_the_command_refuses_what_would_measure_nothing(monkeypatch, arguments):
    with pytest.raises(SystemExit, match="2"):
        command(monkeypatch, *arguments)
