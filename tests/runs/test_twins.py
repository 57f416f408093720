"""A twin that cannot be had costs only the claims that are judged against it."""

import families
import pytest
import tiny
import torch
from small_runs import CAPTURES, small_run

import caseback
from caseback.network import memory, untrained
from caseback.studies.lens import capture as lens

pytestmark = pytest.mark.filterwarnings("ignore::caseback.CasebackWarning")


def without_twins(monkeypatch):
    tries = []

    def build(*_):
        tries.append(1)
        raise torch.OutOfMemoryError("There is no room.")

    monkeypatch.setattr(untrained, "untrained", build)
    return tries


@pytest.mark.slow
def test_other_claims_keep_their_verdicts(tmp_path, monkeypatch):
    model, gates = families.taught("llama"), {"gates": {"answered": {"at_least": 0}}}
    plan = families.VERY_SMALL | {"claims": {"lens.sudden": gates}}
    studies = ["stream", "manifolds", "concepts", "copying", "turns", "languages"]
    whole = caseback.run(model, studies, tmp_path / "whole", quick=True, plan=plan, progress=False)
    tries = without_twins(monkeypatch)
    with pytest.warns(caseback.FallbackWarning, match="twin failed.*no room"):
        run = caseback.run(model, studies, tmp_path / "run", quick=True, plan=plan, progress=False)
    assert (len(tries), run.failed) == (1, {})
    for got, wanted in zip(run.findings, whole.findings, strict=True):
        if "twin" in run.manifest.plan.studies[got.study].claims[got.id].controls:
            assert got.verdict == "untestable" and "no room" in got.reason
        else:
            assert (got.verdict, got.estimate, got.twin) == (wanted.verdict, wanted.estimate, None)
    assert sum(finding.verdict != "untestable" for finding in run.findings) > 4
    assert caseback.verify(tmp_path / "run")


def test_a_twin_with_no_room_is_announced_before_any_capture_and_made_by_a_later_run(tmp_path, monkeypatch):
    model, said, free = tiny.model("llama"), [], iter([1000])
    with monkeypatch.context() as patched, pytest.warns(caseback.FallbackWarning) as caught:
        patched.setattr(memory, "free_bytes", lambda _: next(free, 10**10))
        patched.setattr(
            lens, "capture", lambda *given, real=lens.capture: said.extend(caught) or real(*given)
        )
        run = small_run(model, out=tmp_path)
    assert any("Give the run the model's name" in str(warning.message) for warning in said)
    assert set(run.manifest.captures) == {"lens", "faces"}
    assert set(small_run(model, out=tmp_path).manifest.captures) == CAPTURES


def test_a_rerun_that_loses_its_twin_does_not_replace_a_run_that_has_one(copy, model_folder, monkeypatch):
    before = (copy / "findings.json").read_bytes()
    without_twins(monkeypatch)
    with pytest.warns(caseback.CasebackWarning, match="was not replaced"):
        small_run(model_folder, out=copy, seed=1)
    assert (copy / "findings.json").read_bytes() == before


def test_a_run_stops_if_the_caller_s_weights_change_under_it(tmp_path, monkeypatch):
    network = tiny.network("llama")

    def capture(*given, real=lens.capture):
        network.lm_head.weight.data.neg_()
        return real(*given)

    monkeypatch.setattr(lens, "capture", capture)
    with pytest.raises(caseback.CasebackError, match="weights changed during the run"):
        small_run(network, out=tmp_path, tokenizer=tiny.tokenizer())
    assert not list(tmp_path.rglob("*.safetensors"))
