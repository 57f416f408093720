"""A capture is reused if, and only if, its inputs are unchanged."""

import shutil
from types import SimpleNamespace

import pytest
import tiny
import torch
from small_runs import CAPTURES, PLAN, contents, digests, small_run
from value_studies import scoring

import caseback
from caseback.engine.dispatch import Engine
from caseback.engine.settings import Tuning
from caseback.hashing import PACKAGE
from caseback.inputs.plans import read_plan
from caseback.model.identity import describe
from caseback.planning import catalogue, code
from caseback.runs import models, resume
from caseback.store.folder import Folder


def keys(network=None, tokenizer=None, plan=None, seed=0, **loading):
    model = caseback.load(network or tiny.network("llama"), tokenizer or tiny.tokenizer(), **loading)
    planned = catalogue.make_plan(["lens", "faces"], seed=seed, plan=read_plan(plan))
    return resume.capture_keys(SimpleNamespace(model=describe(model), plan=planned), catalogue.installed())


def nudged():
    network = tiny.network("llama")
    with torch.no_grad():
        network.model.layers[3].mlp.up_proj.weight[5, 5] += 1e-3
    return network


@pytest.mark.parametrize(
    ("change", "stale"),
    [
        (dict, set()),
        (lambda: {"plan": {"claims": {"lens.sudden": {"criteria": {"blocks": {"at_most": 3}}}}}}, set()),
        (lambda: {"network": nudged()}, CAPTURES),
        (lambda: {"network": tiny.network("llama", rms_norm_eps=0.1)}, CAPTURES),
        (lambda: {"network": tiny.network("llama", dtype=torch.bfloat16)}, CAPTURES),
        (lambda: {"tokenizer": tiny.tokenizer(300)}, CAPTURES),
        (lambda: {"bos": True}, CAPTURES),
        (lambda: {"seed": 1}, CAPTURES),
        (lambda: {"plan": {"faces": {"cycles": {"hours": False}}}}, {"faces", "faces.twin"}),
        (lambda: {"plan": {"lens": {"settings": {"window": 20}}}}, {"lens", "lens.twin"}),
    ],
    ids=[
        "nothing",
        "threshold",
        "weight",
        "config",
        "dtype",
        "tokenizer",
        "bos",
        "seed",
        "stimuli",
        "setting",
    ],
)
def test_what_changes_a_key(change, stale):
    before, after = keys(), keys(**change())
    assert {name for name in before if before[name] != after[name]} == stale


@pytest.mark.parametrize(
    ("file", "line", "is_stale"),
    [
        ("runs/verify.py", "# A comment.", False),
        ("runs/verify.py", "STRICTER = True", False),
        ("engine/outputs.py", "FASTER = True", True),
        ("new/module.py", "FASTER = True", True),
    ],
)
def test_only_a_change_to_the_capturing_code_changes_the_keys(tmp_path, monkeypatch, file, line, is_stale):
    before = keys()
    monkeypatch.setattr(code, "PACKAGE", shutil.copytree(PACKAGE, tmp_path / "caseback"))
    (code.PACKAGE / file).parent.mkdir(exist_ok=True)
    with (code.PACKAGE / file).open("a") as source:
        source.write(f"{line}\n")
    with monkeypatch.context() as patched:
        patched.setattr(code, "_shared_files", code._shared_files.__wrapped__)
        edited = code._shared_digest.__wrapped__()
    monkeypatch.setattr(code, "_shared_digest", lambda: edited)
    after = keys()
    assert [before[name] != after[name] for name in before] == [is_stale] * len(before)


@pytest.mark.parametrize(
    ("file", "stale"),
    [
        ("lab/mine/parts/deep.py", True),
        ("lab/mine/analyse.py", True),
        ("lab/common.py", True),
        ("lab/__init__.py", True),
        ("beside.py", True),
        ("lab/mine/figures.py", False),
        ("lab/unused.py", False),
    ],
)
def test_a_study_s_key_follows_its_imports(tmp_path, monkeypatch, file, stale):
    sources = dict.fromkeys(["beside.py", "lab/__init__.py", "lab/unused.py", "lab/mine/figures.py"], "")
    sources["lab/mine/capture.py"] = "from .analyse import measure"
    sources["lab/mine/analyse.py"] = "from .. import common"
    sources["lab/common.py"] = "def late():\n    import beside"
    for name, source in (sources | {"lab/mine/parts/deep.py": ""}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    study = SimpleNamespace(package="lab.mine", folder=tmp_path / "lab" / "mine")
    before = code.capture_digest(study)
    with (tmp_path / file).open("a") as source:
        source.write("\nCHANGED = True\n")
    assert (code.capture_digest(study) != before) == stale


def test_a_hooked_model_reuses_nothing():
    network = tiny.network("llama")
    network.model.norm.register_forward_hook(lambda *_: None)
    assert not set(keys(network).values()) & set(keys(network).values())


def test_a_finished_run_runs_no_trial_again(copy, model_folder, finished, monkeypatch):
    model = caseback.load(model_folder)
    monkeypatch.delattr(Engine, "run")
    assert contents(small_run(model, out=copy).folder.path) == contents(finished.folder.path)


def test_a_damaged_capture_is_made_again_and_other_studies_are_kept(copy, model_folder, finished):
    (copy / "captures" / "lens.safetensors").write_bytes(b"damaged")
    again = small_run(model_folder, studies=["lens"], out=copy, plan={"lens": PLAN["lens"]})
    assert (digests(again), again.findings) == (digests(finished), finished.findings)


@pytest.mark.slow
def test_a_resumed_run_keeps_the_tuning_that_it_began_with(tmp_path, model_folder, finished):
    model = caseback.load(model_folder)
    with model.engine.tuned_as(odd := Tuning(kernel="widened", batch_tokens=3)):
        begun = digests(small_run(model, out=tmp_path))
    assert begun["faces"] != digests(finished)["faces"]
    shutil.rmtree(tmp_path / "captures")
    resumed = small_run(model, out=tmp_path)
    assert (resumed.manifest.tuning, digests(resumed)) == (odd, begun)
    assert model.engine.tuning == Tuning()


def test_a_resume_on_another_card_reuses_nothing(model_folder, tmp_path, monkeypatch, capsys):
    def run_on(study, **hardware):
        monkeypatch.setattr(models, "describe", lambda model: describe(model).model_copy(update=hardware))
        caseback.run(model, scoring(study), tmp_path)
        return f"{study}: reused" in capsys.readouterr().err

    model = caseback.load(model_folder)
    assert not run_on("unrecorded") and not run_on("scores", card="A100") and run_on("scores", card="A100")
    assert list(caseback.open(tmp_path).manifest.plan.studies) == ["scores", "unrecorded"]
    with pytest.raises(
        caseback.CasebackError, match="holds unrecorded from other weights, settings, hardware"
    ):
        run_on("scores", card="H100")
    shutil.rmtree(tmp_path)
    run_on("scores", card="A100")
    with pytest.warns(caseback.CasebackWarning, match="differs in: model, hardware"):
        assert not run_on("scores", card="H100") and not run_on("scores", card="H100", tf32=True)


def test_another_model_s_run_is_not_overwritten(copy, finished):
    with pytest.raises(caseback.CasebackError, match="holds a run of"):
        small_run(tiny.model("gpt2"), out=copy)
    assert contents(copy) == contents(finished.folder.path)


def test_two_runs_cannot_share_a_folder(copy, model_folder):
    with Folder(copy).locked(), pytest.raises(caseback.CasebackError, match="Another run is writing"):
        small_run(model_folder, out=copy)
