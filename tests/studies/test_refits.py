"""The bounds of `turns` allow for the wordings to which the face was fitted."""

import numpy as np
import planted_cycles as planted
import pytest
import xarray as xr
from judging import judged
from planted_cycles import notes, with_turns

from calibration import hands, thresholds
from calibration.cases import planted as cases
from caseback.clocks import units
from caseback.clocks.face import Face
from caseback.clocks.hands import Hands
from caseback.clocks.judged import Judged
from caseback.clocks.schema import cycles_of
from caseback.maths import clusters, intervals
from caseback.studies.turns import analyse
from caseback.studies.turns.refits import GROUPS, Refits


def test_a_refit_gives_what_a_run_without_those_wordings_would():
    rng, cycle = np.random.default_rng(0), cycles_of(notes("turns"))["notes"]
    plain, table = (hands.days(steps).query("format < 10") for steps in "01")
    codes = rng.normal(size=(7, 3, 20))
    face = Face(plain, codes[plain.start] + rng.normal(size=(len(plain), 3, 20)))
    states = codes[table.start] + codes[(table.start + 1) % 7] + rng.normal(size=(len(table), 3, 20))
    refits, captured = Refits(face), xr.Dataset(face.placed(states, table, 9))
    captured = captured.assign(refits.placed(states, table, 9))

    def on(face):
        return Hands.from_spans(face, table, face.spans(states, table), cycle, face.sizes(states, table))

    counted = Judged(on(face), hands.RULE)
    vars(counted)["depths"] = depths = np.where(table["format"] % 2, 0, 2)
    values = refits.values(counted, captured, cycle, analyse.weights)
    assert len(values) == GROUPS
    for group, row in values.iterrows():
        again = analyse.weights(on(face.only(units.labels(plain) % GROUPS != group)), depths)
        assert row.to_dict() == pytest.approx({name: got.mean() for name, got in again.items()}, abs=1e-4)


def test_the_margin_of_a_refit_is_the_jackknife_s():
    left_out = np.array([0.9, 1.0, 1.1, 0.95, 1.05, 1.0])
    widened = clusters.refitted(intervals.exact(1), left_out)
    assert widened.interval == pytest.approx(intervals.jackknife(1, left_out).interval)


def test_a_face_of_one_wording_tests_nothing_that_is_read_on_it():
    setup = with_turns(notes("turns"), planted.rotation, plain=np.arange(12 * 7) < 7)
    findings = judged("turns", setup).findings
    verdicts = {id.split(".")[1]: finding.verdict for id, finding in findings.items()}
    assert verdicts == dict.fromkeys(("land", "step", "mixture", "compose"), "untestable") | {
        "sum": "supported"
    }
    assert "to which the face is fitted: 1," in findings["turns.step.notes"].reason


def test_bounds_that_take_the_face_for_exact_are_caught(monkeypatch):
    (case,) = (case for case in cases() if case.variant == "on a sampled face")
    monkeypatch.setattr(clusters, "refitted", lambda alone, *_: alone)
    assert any(rate.missed for rate in thresholds.rates(case, 0, 30))
