"""The study variable: a planted direction is found, and each control can stop the claim."""

import judging
import numpy as np
import planted_task
import pytest
import xarray as xr

import caseback
from caseback.inputs.plans import read_plan
from caseback.maths import subspaces
from caseback.planning import catalogue
from caseback.store.setup import Setup
from caseback.studies.variable import design
from caseback.studies.variable.swapping import Swapping
from caseback.tasks.sample import draw

ID = "variable.found.own"


@pytest.fixture(scope="module")
def setup():
    plan = planted_task.plan()
    plan["trace"]["settings"]["draws"] = 1
    plan["variable"] = {"settings": {"ranks": [1, 2, 64], "pairs": 52, "steps": 60, "arbitrary": 1}}
    plans = catalogue.make_plan("variable", quick=True, plan=read_plan(plan)).studies
    model = planted_task.planted()[0]
    traced = judging.captured("trace", model, Setup(plans["trace"]))
    return judging.captured("variable", model, Setup(plans["variable"], traced.captures))


def test_the_planted_direction_is_found(setup):
    finding, captured = judging.judged("variable", setup).findings[ID], setup.captures["variable"]
    assert finding.verdict == "supported"
    assert finding.details == {"rank": 1, "width": 32, "span": "first difference"}
    assert abs(captured["own.basis"].values[:, 0] @ planted_task.planted()[1]) > 0.9
    assert captured["own.rank"].values.tolist() == [1, 2], "A rank must be below the width."


@pytest.mark.parametrize("control", ["random", "arbitrary"])
def test_a_control_that_works_as_well_stops_the_claim(setup, control):
    captured = setup.captures["variable"].copy(deep=True)
    held = captured.isel(pair=captured.held_out.values)
    if control == "random":
        captured["own.random"].values[:] = 100
    else:
        captured["own.arbitrary_change"].values[:] = (held.source - held.target).values[:, None]
    finding = judging.judged("variable", judging.holding(setup, {"variable": captured})).findings[ID]
    assert finding.verdict == "inconclusive" and not finding.controls[control].beaten


def test_a_swap_of_every_direction_is_a_patch_and_a_random_move_is_matched_in_norm(setup, monkeypatch):
    model = planted_task.planted()[0]
    sample = draw(model.tokens, setup, "own", 1)
    swapping = Swapping.at(model, sample.matches, design.SwapPlace(2, "first difference"), setup.parts)
    patched = caseback.patch(model, sample.pairs, blocks=1, position=-2).logit_diff
    assert swapping.scores([np.eye(32)])[:, 0] == pytest.approx(patched.values.ravel(), abs=1e-4)
    monkeypatch.setattr(Swapping, "moved", lambda self, moves: moves(self.differences[0]))
    (move,) = swapping.scores([np.eye(32)[:, :1]], like=np.eye(32)[:, 1:4])
    assert np.linalg.norm(move) == pytest.approx(np.linalg.norm(swapping.differences[0][:, 1:4]))
    assert not move[:, 1:].any()


def test_an_answer_that_the_target_already_prefers_has_not_followed():
    captured = xr.Dataset({"source": ("pair", [4.0, 4.0, 1.0]), "target": ("pair", [1.0, 1.0, -5.0])})
    assert design.follows(np.array([1.2, 3.0, -1.0]), captured).tolist() == [False, True, False]


def test_a_probe_sees_past_noise_that_the_means_follow():
    rng = np.random.default_rng(0)
    sources, targets = rng.normal(size=(2, 400, 3)) * [0.1, 0.1, 0.1] + rng.normal(size=(2, 400, 1)) * [
        0,
        3,
        0,
    ]
    sources += [1, 1, 0]
    (means,), (probe,) = (
        fit(sources, targets, np.zeros(400, int)).T for fit in (subspaces.by_means, subspaces.by_probe)
    )
    assert abs(means[0]) == pytest.approx(0.7, abs=0.12) and abs(probe[0]) > 0.98


@pytest.mark.parametrize("settings", [{"ranks": [0, 1]}, {"earliest": 0.9}, {"latest": 2.0}])
def test_impossible_settings_are_refused(settings):
    with pytest.raises(caseback.CasebackError, match=r"variable\.settings"):
        catalogue.make_plan("variable", plan=read_plan({"variable": {"settings": settings}}))
