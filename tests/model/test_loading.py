import json
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch
from safetensors.torch import load_file, save_file
from transformers import BertConfig, T5Config

import caseback
from caseback.model.identity import describe
from caseback.network import memory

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
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "own", "auto_map": classes}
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
    monkeypatch.setattr(memory, "free_bytes", lambda _: 8e9)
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
        ({"device": "meta"}, "Cannot use the device 'meta'"),
        ({"device": 1.5}, "Cannot use the device"),
        ({"trust_remote_code": "no"}, "`trust_remote_code` must be True or False"),
        ({"bos": "<s>"}, "`bos` must be True or False"),
        ({"special": ["<s>"]}, "`special` must be True or False"),
        ({"untrained": True, "seed": 1.5}, "`seed` must be a whole number"),
        ({"untrained": True, "seed": 2**70}, "`seed` must be a whole number"),
        ({"revision": 1000}, "`revision` must be the name"),
        ({"chat": True, "chat_options": "enable_thinking"}, "must be a dict"),
        ({"chat_options": {"enable_thinking": True}}, "chat=True"),
        ({"tokenizer": 3}, "not a transformers tokenizer"),
    ],
)
def test_a_bad_option_is_named(tmp_path, options, cause):
    with pytest.raises(caseback.CasebackError, match=cause):
        caseback.load(tiny.save(tmp_path), **options)


def test_what_is_not_a_model_is_named(tmp_path):
    with torch.device("meta"):
        empty = tiny.network("llama")
    for given, options, cause in [
        ("", {}, "name is empty"),
        (None, {}, "A NoneType is not"),
        (tiny.model("llama"), {}, "A Model is not"),
        (tiny.save(tmp_path) / "config.json", {}, "is a file"),
        (tmp_path / "absent", {}, "no such folder"),
        (empty, {}, "meta device"),
        (tiny.network("llama"), {"revision": "step1"}, "no other revision"),
        (tiny.network("llama"), {"device": "abacus"}, "Cannot use the device"),
    ]:
        with pytest.raises(caseback.CasebackError, match=cause):
            caseback.load(given, tiny.tokenizer(), **options)


def test_arguments_that_are_plainly_meant_are_taken(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    folder, wanted = tiny.save(tmp_path / "tiny"), tiny.model("llama").states(FRANCE)
    processor = SimpleNamespace(tokenizer=tiny.tokenizer())
    for loaded in (
        caseback.load("~/tiny", processor, seed=np.int64(1), chat=np.False_),
        caseback.load(tiny.network("llama"), folder, device="auto"),
    ):
        np.testing.assert_allclose(loaded.states(FRANCE), wanted, atol=1e-5)


def test_a_compiled_model_gives_the_plain_model_s_results():
    compiled = torch.compile(network := tiny.network("llama"), backend="eager")
    for wrapped in (compiled, torch.nn.DataParallel(compiled)):
        loaded, plain = caseback.load(wrapped, tiny.tokenizer()), tiny.model("llama")
        np.testing.assert_allclose(loaded.states(FRANCE, "mlp"), plain.states(FRANCE, "mlp"), atol=1e-5)
        assert loaded.network.module is network
        assert describe(loaded).fingerprint == describe(plain).fingerprint
