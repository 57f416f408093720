"""Checkpoints that are not one plain causal model in one folder."""

import base64
import json
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch
import transformers
from huggingface_hub.errors import GatedRepoError
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file

import caseback
from caseback.network import loading, memory, source, tokenizer_files
from caseback.network.untrained import untrained

FRANCE = "The capital of France is"


def assert_scores_as(model, network):
    """log p(" Paris") is that of a plain forward pass through `network`."""
    *ids, paris = tiny.tokenizer().encode(FRANCE + " Paris")
    with torch.no_grad():
        wanted = network(input_ids=torch.tensor([ids])).logits[0, -1].log_softmax(-1)[paris].item()
    assert model.score(FRANCE, " Paris").item() == pytest.approx(wanted, abs=1e-4)


def without_one_weight(file):
    weights = load_file(file)
    weights.popitem()
    save_file(weights, file)


TEXT = tiny.COMMON | tiny.GROUPED | {"head_dim": 8, "initializer_range": 0.15}
VISION = {"hidden_size": 16, "intermediate_size": 16, "patch_size": 4}
MROPE = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}
SIGHTED = {
    "mistral3": (
        {"model_type": "mistral"},
        {"model_type": "pixtral", "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 8},
    ),
    "qwen3_vl": (
        {"rope_parameters": MROPE},
        {"depth": 1, "num_heads": 2, "out_hidden_size": 32, "deepstack_visual_indexes": [0]},
    ),
}


@pytest.mark.parametrize("family", SIGHTED)
def test_the_text_model_of_a_vision_model_is_studied(tmp_path, family):
    text, vision = SIGHTED[family]
    config = transformers.AutoConfig.for_model(
        family, text_config=TEXT | text | {"vocab_size": len(tiny.tokenizer())}, vision_config=VISION | vision
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = transformers.AutoModelForImageTextToText.from_config(config).eval()
    network.save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    for model in (caseback.load(tmp_path), caseback.load(network, tiny.tokenizer())):
        assert_scores_as(model, network)
        twin = model.twin_maker()()
        assert (twin.blocks, twin.heads) == (model.blocks, model.heads) == (4, 4)
        assert not np.allclose(twin.states(FRANCE), model.states(FRANCE))


@pytest.fixture(params=["alone", "beside"])
def adapter(request, tmp_path):
    """A LoRA adapter, saved in a folder of its own or in its base model's."""
    base = tiny.save(tmp_path / "base")
    network = transformers.AutoModelForCausalLM.from_pretrained(base)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        adapted = get_peft_model(network, LoraConfig(init_lora_weights=False)).eval()
    folder = base if request.param == "beside" else tmp_path / "adapter"
    adapted.save_pretrained(folder)
    return SimpleNamespace(folder=folder, base=base, network=adapted)


def test_an_adapter_s_folder_gives_the_adapted_model(adapter):
    model = caseback.load(adapter.folder)
    assert_scores_as(model, adapter.network)
    assert not np.allclose(model.states(FRANCE), tiny.model("llama").states(FRANCE), atol=0.01)
    assert model.twin_maker()().blocks == 4


def test_an_adapter_is_never_ignored_for_want_of_peft(adapter, monkeypatch):
    monkeypatch.setattr(source, "is_peft_available", lambda: False)
    with pytest.raises(caseback.CasebackError, match="pip install peft"):
        caseback.load(adapter.folder)


def test_a_weight_missing_from_an_adapter_or_its_base_is_refused(adapter):
    without_one_weight(adapter.folder / "adapter_model.safetensors")
    with pytest.raises(caseback.CasebackError, match="disagree on 1 weights"):
        caseback.load(adapter.folder)
    without_one_weight(adapter.base / "model.safetensors")
    with pytest.raises(caseback.CasebackError, match="lacks 1 weights"):
        caseback.load(adapter.folder)


def test_an_adapter_whose_base_is_gone_says_where_that_is_named(adapter):
    (adapter.base / "model.safetensors").unlink()
    (adapter.base / "config.json").unlink()
    with pytest.raises(caseback.CasebackError, match=r"base model.*adapter_config\.json"):
        caseback.load(adapter.folder)


LLAMA_7B = 6_738_415_616
EMBEDDINGS_AND_NORMS = 2 * 32_000 * 4096 + 65 * 4096


@pytest.mark.parametrize(
    ("settings", "bits"),
    [
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, 4),
        ({"quant_method": "bitsandbytes", "load_in_8bit": True}, 8),
        ({"quant_method": "gptq", "bits": 3}, 3),
        ({"quant_method": "compressed-tensors", "config_groups": {"all": {"weights": {"num_bits": 8}}}}, 8),
        ({"quant_method": "fp8"}, 16),
    ],
)
def test_a_quantised_model_is_judged_at_its_size_in_memory(monkeypatch, settings, bits):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # With no GPU, fp8 is expanded.
    config = transformers.LlamaConfig(quantization_config=settings)
    size = (LLAMA_7B - EMBEDDINGS_AND_NORMS) * bits / 8 + 2 * EMBEDDINGS_AND_NORMS
    assert loading.weight_bytes(config, torch.bfloat16, False) == size


def test_a_quantised_model_may_fit_where_its_twin_does_not(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda _: 8e9)
    config = transformers.LlamaConfig(quantization_config={"quant_method": "gptq", "bits": 4})
    assert loading.fitting_dtype(config, None, "cpu", False) == torch.float32
    with pytest.raises(caseback.CasebackError, match=r"not quantised.*27\.0 GB in float32"):
        untrained(config, 0, torch.float32, "cpu", False)


def test_int8_is_refused_for_mixing_the_tokens_of_a_batch(tmp_path):
    network = tiny.network("llama")
    network.config.quantization_config = {"quant_method": "bitsandbytes", "load_in_8bit": True}
    network.config.save_pretrained(tmp_path)
    for given in (tmp_path, network):
        with pytest.raises(caseback.CasebackError, match=r"int8 by bitsandbytes.*later tokens"):
            caseback.load(given, tiny.tokenizer())
    assert caseback.load(tmp_path, tiny.tokenizer(), untrained=True).blocks == 4


def test_tekken_json_alone_gives_mistral_s_tokens_with_their_bos(tmp_path):
    controls = ["<unk>", "<s>", "</s>", "[INST]", "[/INST]", "<pad>"]
    pieces = [bytes([byte]) for byte in range(256)] + [b"is"]
    tekken = {
        "config": {
            "pattern": r" ?\w+|\s+|[^\s\w]+",
            "version": "v3",
            "num_vocab_tokens": len(pieces),
            "default_vocab_size": len(controls) + len(pieces),
            "default_num_special_tokens": len(controls),
        },
        "vocab": [
            {"rank": rank, "token_bytes": base64.b64encode(piece).decode(), "token_str": None}
            for rank, piece in enumerate(pieces)
        ],
        "special_tokens": [{"rank": n, "token_str": c, "is_control": True} for n, c in enumerate(controls)],
    }
    tiny.network("mistral").save_pretrained(tmp_path)
    (tmp_path / "tekken.json").write_text(json.dumps(tekken))
    assert caseback.load(tmp_path).prompt("is a").ids == (1, 6 + 256, 6 + ord(" "), 6 + ord("a"))


def test_tokenizer_model_alone_names_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(tokenizer_files, "is_sentencepiece_available", lambda: False)
    tiny.network("llama").save_pretrained(tmp_path)
    (tmp_path / "tokenizer.model").write_bytes(b"\n\x0e\n\x05<unk>\x15\x00\x00\x00\x00\x18\x02")
    with pytest.raises(caseback.CasebackError, match="pip install sentencepiece protobuf"):
        caseback.load(tmp_path)


def test_a_gated_repository_says_to_ask_for_access_and_log_in(monkeypatch):
    def refuse(*_, **__):
        response = SimpleNamespace(headers={}, request=None, status_code=401)
        raise OSError("You are trying to access a gated repo.") from GatedRepoError("401", response=response)

    monkeypatch.setattr(source, "cached_file", lambda *_, **__: None)
    monkeypatch.setattr(transformers.PreTrainedConfig, "get_config_dict", refuse)
    with pytest.raises(caseback.CasebackError, match=r"gated\. Ask for access.*hf auth login") as refusal:
        caseback.load("someone/gated")
    assert "spelling" not in str(refusal.value)
