"""Checkpoints that are not one plain causal model in one folder."""

import base64
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch
import transformers
from huggingface_hub.errors import GatedRepoError
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer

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


def with_weights(folder, more):
    save_file(load_file(folder / "model.safetensors") | more, folder / "model.safetensors")


def with_config(folder, **changes):
    (folder / "config.json").write_text(
        json.dumps(json.loads((folder / "config.json").read_text()) | changes)
    )


@pytest.mark.parametrize(
    ("saved", "declared", "named"),
    [
        ({}, {"num_hidden_layers": 3}, r"9 saved weights.*model\.layers\.3\."),
        ({"attention_bias": True}, {"attention_bias": False}, r"16 saved weights.*k_proj\.bias"),
        (
            {},
            {"intermediate_size": 40},
            r"another shape.*down_proj\.weight, which is \[32, 48\] and not \[32, 40\]",
        ),
    ],
)
def test_weights_that_the_config_does_not_describe_are_refused_by_name(tmp_path, saved, declared, named):
    with_config(tiny.save(tmp_path, **saved), **declared)
    with pytest.raises(caseback.CasebackError, match=named):
        caseback.load(tmp_path)


@pytest.mark.parametrize(
    ("family", "declared", "idle"),
    [
        ("gpt2", {}, ["transformer.h.0.attn.masked_bias", "transformer.h.0.attn.bias"]),
        ("llama", {}, ["model.layers.0.self_attn.rotary_emb.inv_freq", "v_head.summary.weight"]),
        ("llama", {"num_nextn_predict_layers": 1}, ["model.layers.4.eh_proj.weight"]),
    ],
)
def test_saved_tensors_that_play_no_part_are_passed_over(tmp_path, family, declared, idle):
    with_config(tiny.save(tmp_path, family), **declared)
    with_weights(tmp_path, {key: torch.ones(2) for key in idle})
    assert_scores_as(caseback.load(tmp_path), tiny.network(family))


def test_a_tied_head_may_be_saved_too(tmp_path):
    network = tiny.network("llama", tie_word_embeddings=True)
    with_weights(
        tiny.save(tmp_path, tie_word_embeddings=True), {"lm_head.weight": network.lm_head.weight.data}
    )
    assert_scores_as(caseback.load(tmp_path), network)


@pytest.mark.parametrize(
    ("file", "save"), [("model.safetensors", save_file), ("pytorch_model.bin", torch.save)]
)
def test_writing_over_the_file_leaves_the_loaded_weights(tmp_path, file, save):
    folder, network = tiny.save(tmp_path / "model"), tiny.network("llama")
    (folder / "model.safetensors").unlink()
    save(network.state_dict(), folder / file)
    save(tiny.network("llama", seed=1).state_dict(), tmp_path / file)
    model = caseback.load(folder)
    shutil.copyfile(tmp_path / file, folder / file)
    assert_scores_as(model, network)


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


@pytest.mark.parametrize("installed", [True, False])
def test_a_folder_with_no_tokenizer_is_told_to_save_one(tmp_path, monkeypatch, installed):
    monkeypatch.setattr(tokenizer_files, "is_sentencepiece_available", lambda: installed)
    tiny.network("llama").save_pretrained(tmp_path)
    with pytest.raises(caseback.CasebackError, match=r"no vocabulary\. Save the tokenizer"):
        caseback.load(tmp_path)


def test_tokenizer_model_alone_begins_with_the_bos_that_the_config_names(tmp_path):
    sentencepiece = pytest.importorskip("sentencepiece")
    with (tmp_path / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([tiny.WORDS]),
            model_writer=file,
            vocab_size=80,
            model_type="bpe",
            minloglevel=2,
        )
    pieces = sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer.model"))
    network = tiny.network("llama", bos_token_id=pieces.bos_id())
    network.save_pretrained(tmp_path)
    # transformers 5.17 leaves out the space that sentencepiece puts before the first word.
    ids = AutoTokenizer.from_pretrained(tmp_path).encode(FRANCE, add_special_tokens=False)
    assert ids[1:] == pieces.encode(FRANCE)[1:]
    for model in (caseback.load(tmp_path), caseback.load(network, tmp_path)):
        assert list(model.prompt(FRANCE).ids) == [pieces.bos_id(), *ids]
    assert list(caseback.load(tmp_path, bos=False).prompt(FRANCE).ids) == ids
    (tmp_path / "tokenizer_config.json").write_text('{"add_bos_token": false}')
    assert list(caseback.load(tmp_path).prompt(FRANCE).ids) == ids


def test_a_gated_repository_says_to_ask_for_access_and_log_in(monkeypatch):
    def refuse(*_, **__):
        response = SimpleNamespace(headers={}, request=None, status_code=401)
        raise OSError("You are trying to access a gated repo.") from GatedRepoError("401", response=response)

    monkeypatch.setattr(source, "cached_file", lambda *_, **__: None)
    monkeypatch.setattr(transformers.PreTrainedConfig, "get_config_dict", refuse)
    with pytest.raises(caseback.CasebackError, match=r"gated\. Ask for access.*hf auth login") as refusal:
        caseback.load("someone/gated")
    assert "spelling" not in str(refusal.value)
