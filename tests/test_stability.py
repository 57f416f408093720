"""The count of verdicts that flip between seeds and wordings."""

from types import SimpleNamespace

import pytest
import tiny

import caseback
from calibration import stability


def test_only_supported_beside_refuted_is_a_flip():
    verdicts = {
        "flips": ["supported", "inconclusive", "refuted"],
        "wavers": ["supported", "inconclusive", "inconclusive"],
        "holds": ["refuted"] * 3,
        "closed": ["untestable"] * 3,
    }
    runs = [[SimpleNamespace(id=id, verdict=own[run]) for id, own in verdicts.items()] for run in range(3)]
    counts = stability.tally(runs)
    assert (counts.compared, counts.decided, [*counts.flipped], [*counts.changed]) == (
        3,
        2,
        ["flips"],
        ["wavers"],
    )


def test_a_second_wording_reruns_only_the_studies_that_it_changes(tmp_path, monkeypatch):
    (tmp_path / "fewer.toml").write_text("format = 2\n[manifolds.sets]\nsize = false\n", encoding="utf-8")
    monkeypatch.setattr(stability, "WORDINGS", tmp_path)
    *seeded, reworded = stability.variants(stability.SUITES)
    assert ([run.seed for run in seeded], reworded.studies) == ([0, 1, 2], ["manifolds"])


@pytest.mark.slow
def test_a_finished_measurement_is_counted_again_without_a_model(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(stability, "SEEDS", (0, 1))
    monkeypatch.setattr(stability, "WORDINGS", tmp_path)
    asked = [
        str(tiny.save(tmp_path / "model")),
        "--quick",
        "--study",
        "concepts",
        "--out",
        str(tmp_path / "out"),
    ]
    stability.main(asked)
    first = capsys.readouterr().out
    assert "2 seeds: 0 flipped" in first and "(2 tested" in first
    monkeypatch.setattr(caseback, "load", lambda name: pytest.fail("The model was loaded again."))
    stability.main(asked)
    assert capsys.readouterr().out == first
