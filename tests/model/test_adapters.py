"""PEFT adapters, as folders and as objects, against what peft gives."""

import json
from types import SimpleNamespace

import numpy as np
import peft
import pytest
import tiny
import torch
import transformers
from safetensors.torch import load_file, save_file

import caseback
from caseback.network import adapters

FRANCE, SPAIN = "The capital of France is", "The capital of Spain is"
TOKENIZER = tiny.tokenizer()
PARIS, MADRID = TOKENIZER.encode(" Paris Madrid")
TASK = {"task_type": "CAUSAL_LM"}
pytestmark = pytest.mark.filterwarnings("ignore:.*(save_embedding_layers|tie_word_embeddings|tied)")


def lora(**options):
    return peft.LoraConfig(**TASK | options)


def activated(invocation, targets="all-linear", **options):
    return lora(alora_invocation_tokens=TOKENIZER.encode(invocation), target_modules=targets, **options)


def trained(base, settings, added=0):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        if added:
            base.resize_token_embeddings(len(TOKENIZER) + added)
        adapted = peft.get_peft_model(base, settings).eval()
        for weight in adapted.parameters():
            if weight.requires_grad:
                weight.data += 0.15 * torch.randn_like(weight)
    return adapted


def saved(tmp_path, settings, added=0, folder="adapter", **changes):
    base = tiny.save(tmp_path / "base", **changes)
    network = trained(transformers.AutoModelForCausalLM.from_pretrained(base), settings, added)
    network.save_pretrained(tmp_path / folder)
    return SimpleNamespace(folder=tmp_path / folder, base=base, network=network)


def logits(network, text):
    return network(input_ids=torch.tensor([TOKENIZER.encode(text)])).logits[0, -1]


def assert_scores_as(model, network, texts=(FRANCE,)):
    wanted = [logits(network, text).log_softmax(-1)[PARIS].item() for text in texts]
    np.testing.assert_allclose(model.score(list(texts), " Paris"), wanted, atol=1e-4)


def generated(network, text):
    ids = torch.tensor([TOKENIZER.encode(text)])
    written = network.generate(input_ids=ids, max_new_tokens=6, do_sample=False)[0, ids.shape[1] :]
    return TOKENIZER.decode(written, skip_special_tokens=True)


def hook_count(network):
    return sum(len(part._forward_pre_hooks) + len(part._forward_hooks) for part in network.modules())


# Each kind's config, how many rows its embeddings gained, and whether they are tied.
KINDS = {
    "activated": (activated(" of France"), 0, False),
    "dora": (lora(use_dora=True, use_rslora=True), 0, False),
    "added tokens": (lora(), 8, False),
    "trained embeddings": (lora(modules_to_save=["embed_tokens", "lm_head"]), 1, False),
    "trainable tokens": (lora(trainable_token_indices=[PARIS, len(TOKENIZER)]), 1, True),
    "adapted embeddings": (lora(target_modules=["embed_tokens", "lm_head"]), 1, False),
    "repeated blocks": (lora(layer_replication=[(0, 3), (2, 4)]), 0, False),
    "ia3": (peft.IA3Config(**TASK), 0, False),
    "prefix": (peft.PrefixTuningConfig(num_virtual_tokens=3, **TASK), 0, False),
}


@pytest.mark.filterwarnings("ignore::caseback.FallbackWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_an_adapter_s_folder_gives_what_peft_gives_and_a_twin_of_its_shape(tmp_path, kind):
    settings, added, tied = KINDS[kind]
    adapter = saved(tmp_path, settings, added, tie_word_embeddings=tied)
    model = caseback.load(adapter.folder)
    assert_scores_as(model, adapter.network, [FRANCE, SPAIN])
    twin = caseback.load(adapter.folder, untrained=True)
    assert (twin.blocks, twin.network.vocabulary) == (model.blocks, len(TOKENIZER) + added)


def test_added_tokens_whose_rows_were_not_saved_get_room_as_in_peft(tmp_path):
    adapter, tokenizer = saved(tmp_path, lora()), tiny.tokenizer()
    tokenizer.add_tokens(["zork"])
    tokenizer.save_pretrained(adapter.folder)
    with pytest.warns(caseback.CasebackWarning, match="save_embedding_layers"):
        model = caseback.load(adapter.folder)
    assert model.network.vocabulary == len(tokenizer)
    assert_scores_as(model, peft.AutoPeftModelForCausalLM.from_pretrained(adapter.folder))


@pytest.mark.parametrize("engine", ["fast", "batched"])
def test_an_activated_lora_scores_and_writes_as_in_peft_and_keeps_no_hooks(engine):
    network = trained(tiny.network("llama"), activated(" of France"))
    with pytest.warns(caseback.FallbackWarning, match="activated LoRA"):
        model = caseback.load(network, TOKENIZER, engine=engine)
    texts = [FRANCE, SPAIN, f"{FRANCE} Paris. {FRANCE}"]
    assert_scores_as(model, network, texts)
    wanted = [generated(network, text) for text in texts]
    assert caseback.generate(model, texts, tokens=6).values.tolist() == wanted
    with network.register_forward_hook(lambda *_: None):  # A caller's hook has it write from the cache.
        assert caseback.generate(model, texts, tokens=6).values.tolist() == wanted
    assert hook_count(network) == 0
    with network.disable_adapter():
        assert_scores_as(model, tiny.network("llama"))


def test_an_invocation_that_the_model_writes_itself_activates_nothing():
    base = tiny.network("llama")
    first = int(logits(base, FRANCE).argmax())
    network = trained(base, lora(alora_invocation_tokens=[first], target_modules="all-linear"))
    model = caseback.load(network, TOKENIZER, engine="reference")
    assert caseback.generate(model, FRANCE, tokens=6).item() == generated(network, FRANCE)


@pytest.mark.parametrize("targets", [["q_proj", "v_proj"], ["o_proj"]])
def test_an_activated_lora_has_peft_s_gradients_and_edges_in_padded_rows(targets):
    network = trained(tiny.network("llama"), activated(" is", targets))
    model = caseback.load(network, TOKENIZER, engine="reference")
    texts = [
        (FRANCE, SPAIN),
        ("It is Monday day is", "It is Monday day it"),
        ("Today is Japan is", "Today is Spain is"),
    ]
    texts.append((f"Today {FRANCE}", f"Today {SPAIN}"))
    pairs = [caseback.Pair(*pair, " Paris", " Madrid") for pair in texts]
    effects, scores = [], []
    for pair in texts:
        seen = []
        with (
            network.get_decoder()
            .layers[0]
            .register_forward_hook(lambda *call, seen=seen: seen.append(call[-1]))
        ):
            source, target = (logits(network, text) for text in pair)
        scores.append([(side[PARIS] - side[MADRID]).item() for side in (source, target)])
        (gradient,) = torch.autograd.grad(source[PARIS] - source[MADRID], seen[0])
        effects.append(((seen[0] - seen[1]) * gradient).sum().item())
    found = caseback.attribute(model, pairs, "state", steps=1).sel(depth=1)
    assert found.item() == pytest.approx(np.mean(effects), rel=1e-3)
    whole = caseback.circuit(model, pairs, caseback.attribute(model, pairs, steps=1).edge.values)
    np.testing.assert_allclose(np.transpose([whole.logit_diff, whole.target]), scores, atol=1e-3)
    assert hook_count(network) == 0


def test_an_activated_lora_that_is_added_after_the_load_is_followed():
    network = trained(tiny.network("llama"), lora())
    model = caseback.load(network, TOKENIZER)
    network.add_adapter("later", activated(" France", init_lora_weights=False))
    network.set_adapter("later")
    with pytest.warns(caseback.FallbackWarning, match="activated LoRA"):
        assert_scores_as(model, network.eval())


@pytest.mark.filterwarnings("ignore::caseback.FallbackWarning")
def test_a_tuned_prefix_is_kept_while_writing_and_patching():
    network = trained(tiny.network("llama"), peft.PrefixTuningConfig(num_virtual_tokens=3, **TASK))
    model, pair = caseback.load(network, TOKENIZER), caseback.Pair(FRANCE, SPAIN, " Paris", " Madrid")
    plainly = caseback.patch(caseback.load(network, TOKENIZER, engine="reference"), pair)
    np.testing.assert_allclose(caseback.patch(model, pair).logit_diff, plainly.logit_diff, atol=1e-4)
    with network.register_forward_hook(lambda *_: None):
        assert caseback.generate(model, FRANCE, tokens=6).item() == generated(network, FRANCE)


@pytest.mark.filterwarnings("ignore:aLoRA is currently")
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (lambda: peft.PromptTuningConfig(num_virtual_tokens=3, **TASK), "3 virtual tokens"),
        (lambda: activated(" is", task_type=None), "never switches its activated LoRA on"),
        (lambda: activated(" is", ["lm_head"]), "adapts the unembedding"),
    ],
)
def test_an_adapter_that_cannot_be_studied_is_refused_with_the_cause(tmp_path, settings, cause):
    adapter = saved(tmp_path, settings())
    for given in (adapter.folder, adapter.network):
        with pytest.raises(caseback.CasebackError, match=cause):
            caseback.load(given, TOKENIZER)


def test_whole_weights_beside_an_adapter_are_a_warning(tmp_path):
    adapter = saved(tmp_path, lora(), folder="base")
    with pytest.warns(caseback.CasebackWarning, match="both whole weights and an adapter.*counts twice"):
        assert_scores_as(caseback.load(adapter.folder), adapter.network)


def test_an_adapter_is_never_ignored_for_want_of_peft(tmp_path, monkeypatch):
    adapter = saved(tmp_path, lora())
    monkeypatch.setattr(adapters, "is_peft_available", lambda: False)
    with pytest.raises(caseback.CasebackError, match="pip install peft"):
        caseback.load(adapter.folder)


@pytest.mark.parametrize("folder", ["adapter", "base"])
@pytest.mark.filterwarnings("ignore:.*both whole weights")
def test_a_weight_missing_from_an_adapter_or_its_base_is_refused(tmp_path, folder):
    adapter = saved(tmp_path, lora(), folder=folder)
    causes = {
        adapter.folder / "adapter_model.safetensors": "disagree on 1 weights",
        adapter.base / "model.safetensors": "lacks 1 weights",
    }
    for file, cause in causes.items():
        save_file(dict(list(load_file(file).items())[1:]), file)
        with pytest.raises(caseback.CasebackError, match=cause):
            caseback.load(adapter.folder)


def test_an_adapter_whose_base_is_gone_or_is_an_adapter_says_where_that_is_named(tmp_path):
    adapter = saved(tmp_path, lora())
    (adapter.base / "model.safetensors").unlink()
    (adapter.base / "config.json").unlink()
    with pytest.raises(caseback.CasebackError, match=r"base model.*adapter_config\.json"):
        caseback.load(adapter.folder)
    (adapter.base / "adapter_config.json").write_text(
        json.dumps({"base_model_name_or_path": str(adapter.folder)})
    )
    with pytest.raises(caseback.CasebackError, match="is an adapter too"):
        caseback.load(adapter.folder)
