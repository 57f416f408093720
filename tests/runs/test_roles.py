"""A study asks for the model, its twin or its base, each by itself or held beside the model."""

import gc
import shutil
import weakref

import pytest
import tiny
import torch
import xarray as xr
from typer.testing import CliRunner
from value_studies import scoring

import caseback
from caseback.cli.main import app
from caseback.network.source import Source
from caseback.runs import room

pytestmark = pytest.mark.filterwarnings("ignore:This run replaces")
BOTH = scoring(roles=["model", "base"])


@pytest.fixture(scope="module")
def base_folder(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("base"), seed=1)


def scores(model):
    model = model if isinstance(model, caseback.Model) else caseback.load(model)
    return pytest.approx(model.score(["It is", "Today it is"], "Monday").values, abs=1e-5)


def test_the_base_is_captured_recorded_and_in_the_keys_of_what_sees_it(model_folder, base_folder, tmp_path):
    first = caseback.run(model_folder, BOTH, tmp_path, base=base_folder, progress=False)
    assert first.capture("scores").score.values == scores(model_folder)
    assert (
        first.capture("scores.base").score.values
        == scores(base_folder)
        != first.capture("scores").score.values
    )
    assert first.manifest.base.weights != first.manifest.model.weights and caseback.verify(tmp_path)
    with pytest.warns(caseback.CasebackWarning, match="differs in: base model"):
        again = caseback.run(model_folder, BOTH, tmp_path, base=tiny.network("llama"), progress=False)
    before, after = first.manifest.captures, again.manifest.captures
    assert [name for name in before if before[name].key != after[name].key] == ["scores.base"]
    with pytest.raises(caseback.CasebackError, match="holds scores from other weights"):
        other = scoring("other", roles=["model", "base"])
        caseback.run(model_folder, other, tmp_path, base=base_folder, progress=False)


def test_a_role_that_is_beside_the_model_is_held_with_it(model_folder, base_folder, tmp_path, monkeypatch):
    def capture(model, setup):
        setup.models["base"].fall_back("A smaller batch.")
        return BOTH.capture(setup.models["base"], setup)

    monkeypatch.setattr(room, "SMALL_BYTES", 0)
    study = scoring(capture=capture, beside=["base"])
    with pytest.warns(caseback.FallbackWarning, match="For the base model: A smaller batch"):
        for base in (caseback.load(model_folder), base_folder):
            run = caseback.run(model_folder, study, tmp_path, base=base, progress=False)
    assert list(run.manifest.captures) == ["scores"]
    assert run.capture("scores").score.values == scores(base_folder)


@pytest.mark.parametrize(("small_bytes", "held"), [(0, [1, 1, 1]), (10**9, [1, 2, 3])])
@pytest.mark.slow
def test_large_models_make_way_for_each_other(
    model_folder, base_folder, tmp_path, monkeypatch, small_bytes, held
):
    seen, alive = weakref.WeakSet(), []

    def capture(model, setup):
        seen.add(model.network.module)
        gc.collect()
        alive.append(len(seen))
        return xr.Dataset({"score": ("item", [-1.0])})

    monkeypatch.setattr(room, "SMALL_BYTES", small_bytes)
    study = scoring(capture=capture, roles=["model", "twin", "base"])
    caseback.run(model_folder, study, tmp_path, base=base_folder, progress=False)
    assert alive == held


def test_an_adapter_brings_its_own_base(base_folder, tmp_path):
    peft = pytest.importorskip("peft")
    torch.manual_seed(0)
    settings = peft.LoraConfig(target_modules=["v_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(caseback.load(base_folder).network.module, settings)
    adapted.save_pretrained(tmp_path / "lora")
    for number, model in enumerate([tmp_path / "lora", caseback.load(adapted, tiny.tokenizer())]):
        run = caseback.run(model, BOTH, tmp_path / str(number), progress=False)
        assert (
            run.capture("scores.base").score.values
            == scores(base_folder)
            != run.capture("scores").score.values
        )
        assert run.manifest.base.name == base_folder.name


def test_a_base_that_is_missing_or_unread_is_refused_before_any_weights_load(
    model_folder, tmp_path, monkeypatch
):
    monkeypatch.delattr(Source, "weights")
    for base, message in ((None, "Give that with --base"), (tmp_path / "absent", "no such folder")):
        with pytest.raises(caseback.CasebackError, match=message):
            caseback.run(model_folder, BOTH, tmp_path / "run", base=base, progress=False)
    asked = ["run", model_folder, "--study", "lens", "--base", model_folder, "--out", tmp_path / "run"]
    assert "No study that is asked for reads a base" in CliRunner().invoke(app, list(map(str, asked))).stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_checkpoint_that_is_replaced_before_it_is_loaded_again_stops_the_run(
    model_folder, base_folder, tmp_path, monkeypatch
):
    def capture(model, setup):
        tiny.save(base, seed=2)
        return BOTH.capture(model, setup)

    monkeypatch.setattr(room, "SMALL_BYTES", 0)
    base, study = shutil.copytree(base_folder, tmp_path / "base"), scoring(capture=capture, roles=BOTH.roles)
    with pytest.raises(caseback.CasebackError, match=r"Two loads of .* differ in weights"):
        caseback.run(model_folder, study, tmp_path / "run", base=base, progress=False)
