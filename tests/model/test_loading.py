import json
from collections import namedtuple

import numpy as np
import pytest
import tiny
import torch
from safetensors.torch import load_file, save_file
from transformers import BertConfig, T5Config

import caseback
from caseback.network import loading

FRANCE = "The capital of France is"


def test_a_folder_gives_the_model_that_was_saved(tmp_path):
    loaded = caseback.load(tiny.save(tmp_path))
    np.testing.assert_allclose(loaded.states(FRANCE), tiny.model("llama").states(FRANCE), atol=1e-5)


def test_float32_is_the_default_whatever_the_checkpoint_says(tmp_path):
    tiny.save(tmp_path, dtype=torch.bfloat16)
    assert caseback.load(tmp_path, device="cpu").network.dtype == torch.float32
    assert caseback.load(tmp_path, dtype="bfloat16").network.dtype == torch.bfloat16


def test_a_hub_model_s_commit_is_known(gpt2):
    assert len(gpt2.origin.commit) == 40


def test_untrained_weights_follow_the_seed_and_leave_torch_s_own_alone(tmp_path):
    before = torch.get_rng_state()
    folder = tiny.save(tmp_path)
    first, again, other = (caseback.load(folder, untrained=True, seed=seed) for seed in (1, 1, 2))
    assert torch.equal(before, torch.get_rng_state())
    assert first.states(FRANCE).equals(again.states(FRANCE))
    for unlike in (other, first.twin_maker(1)(), caseback.load(folder)):
        assert not np.allclose(first.states(FRANCE), unlike.states(FRANCE))


@pytest.mark.parametrize("config", [BertConfig(), T5Config()], ids=["bert", "t5"])
def test_a_model_that_is_not_causal_is_refused(tmp_path, config):
    config.save_pretrained(tmp_path)
    with pytest.raises(caseback.CasebackError, match="not a causal language model"):
        caseback.load(tmp_path)


def test_one_missing_weight_is_refused(tmp_path):
    weights = load_file(tiny.save(tmp_path) / "model.safetensors")
    del weights["model.layers.2.mlp.up_proj.weight"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(
        caseback.CasebackError, match=r"lacks 1 weights, such as model\.layers\.2\.mlp\.up_proj"
    ):
        caseback.load(tmp_path)


def test_a_download_that_was_cut_short_is_refused(tmp_path):
    file = tiny.save(tmp_path) / "model.safetensors"
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(
        caseback.CasebackError, match=r"Cannot load the weights.*Download or save the model again"
    ):
        caseback.load(tmp_path)


def test_a_folder_with_no_tokenizer_is_refused(tmp_path):
    tiny.network("gpt2").save_pretrained(tmp_path)
    with pytest.raises(caseback.CasebackError, match="Cannot load the tokenizer"):
        caseback.load(tmp_path)


def test_remote_code_runs_only_when_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder, witness = tiny.save(tmp_path / "model"), tmp_path / "ran"
    (folder / "own.py").write_text(
        "from pathlib import Path\n"
        "from transformers import LlamaConfig, LlamaForCausalLM\n"
        f"Path({str(witness)!r}).touch()\n"
        "class OwnConfig(LlamaConfig): model_type = 'own'\n"
        "class OwnModel(LlamaForCausalLM): config_class = OwnConfig\n"
    )
    own = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "own", "auto_map": own}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(caseback.CasebackError, match="--trust-remote-code"):
        caseback.load(folder)
    assert not witness.exists()
    assert caseback.load(folder, trust_remote_code=True).blocks == 4
    assert witness.exists()


def test_a_model_that_cannot_fit_is_refused_before_loading(tmp_path, monkeypatch):
    tiny.network("llama").config.from_dict({"hidden_size": 4096, "num_hidden_layers": 32}).save_pretrained(
        tmp_path
    )
    tiny.tokenizer().save_pretrained(tmp_path)
    monkeypatch.setattr(loading.psutil, "virtual_memory", lambda: namedtuple("Memory", "available")(8e9))
    with pytest.raises(
        caseback.CasebackError, match=r"13\.5 GB in bfloat16.*3\.6 billion parameters would fit"
    ):
        caseback.load(tmp_path, device="cpu")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dtype": "int3"}, "no dtype 'int3'"),
        ({"device": "abacus"}, "Cannot use the device 'abacus'"),
        ({"engine": "quick"}, "no engine 'quick'"),
        ({"chat": True}, "no chat template"),
    ],
)
def test_a_bad_option_is_named(tmp_path, options, cause):
    with pytest.raises(caseback.CasebackError, match=cause):
        caseback.load(tiny.save(tmp_path), **options)
