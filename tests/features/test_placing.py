"""A dictionary is put where its library meant, and one that does not belong there is caught."""

import dictionaries
import numpy as np
import pytest
import tiny
import torch
from dictionaries import drawn, fitted, sae_lens, text_values
from torch import nn

import caseback
from caseback import CasebackError, CasebackWarning, UnsupportedError
from caseback.model.model import Origin
from caseback.trials import ALL

pytestmark = pytest.mark.filterwarnings("error::caseback.CasebackWarning")
PROMPT = "The capital of France is"


def seen(model, path, side):
    """What a module takes or gives, by a plain hook."""
    network, found = model.network.module, []
    module = network.base_model.get_submodule(path)

    def keep(_, args, kwargs, output):
        value = (args[0] if args else kwargs["hidden_states"]) if side == "input" else output
        found.append((value[0] if isinstance(value, tuple) else value).clone())

    with module.register_forward_hook(keep, with_kwargs=True), torch.no_grad():
        network(torch.tensor([model.prompt(PROMPT).ids]))
    return found[0].flatten(0, -2)


def assert_encodes(model, features, inputs):
    np.testing.assert_allclose(
        model.states(PROMPT, features, ALL)[0], features.coder.encoder(inputs), atol=1e-4
    )


@pytest.mark.parametrize(
    ("family", "module", "transcodes", "site"),
    [
        ("llama", "layers.3", False, ("state", 4)),
        ("llama", "layers.1", True, ("state", 2)),
        ("llama", "layers.1.self_attn", True, ("attention", 1)),
        ("gpt2", "h.1.mlp", False, ("mlp", 1)),
        ("gpt2", "h.1.mlp", True, ("mlp", 1)),
        ("gpt2", "h.2.attn.c_proj", True, ("attention", 2)),
        ("gpt_neox", "layers.2.mlp", True, ("mlp", 2)),
        ("qwen3_moe", "layers.2.mlp", True, ("mlp", 2)),
    ],
)
def test_sparsify_s_dictionary_encodes_its_module(family, module, transcodes, site, tmp_path):
    model = tiny.model(family)
    folder = dictionaries.sparsify(tmp_path, "sparsify skip" if transcodes else "sparsify", module)
    features = caseback.load_features(folder, model, check=False)
    assert (features.site[:2], features.is_transcoder) == (site, transcodes)
    assert_encodes(model, features, seen(model, module, "input" if transcodes else "output"))


@pytest.mark.parametrize(
    ("family", "hook", "module", "side"),
    [
        ("gpt2", "blocks.2.hook_resid_pre", "h.2", "input"),
        ("gpt2", "blocks.2.hook_resid_post", "h.2", "output"),
        ("gpt2", "blocks.2.hook_resid_mid", "h.2.ln_2", "input"),
        ("gpt2", "blocks.2.attn.hook_z", "h.2.attn.c_proj", "input"),
        ("gpt2", "transformer.h.1", "h.1", "output"),
        ("gpt_neox", "blocks.2.hook_mlp_in", "layers.2.post_attention_layernorm", "input"),
        ("gemma2", "blocks.2.hook_mlp_out", "layers.2.post_feedforward_layernorm", "output"),
    ],
)
def test_sae_lens_dictionary_encodes_its_hook(family, hook, module, side, tmp_path):
    model = tiny.model(family)
    features = caseback.load_features(sae_lens(tmp_path, hook_name=hook), model, check=False)
    assert_encodes(model, features, seen(model, module, side))


@pytest.mark.parametrize("hook", ["mlp.hook_in", "ln2.hook_normalized"])
@pytest.mark.parametrize(("family", "block"), [("gpt2", "h.1"), ("gemma2", "layers.1")])
def test_a_transcoder_reads_the_norm_with_or_without_its_weights(family, block, hook, tmp_path):
    model = tiny.scrambled_model(family)
    folder = sae_lens(tmp_path, "top-k skip", hook_name=f"blocks.1.{hook}")
    if hook == "mlp.hook_in":
        inputs = seen(model, f"{block}.mlp", "input")
    elif family == "gpt2":
        inputs = nn.functional.layer_norm(seen(model, "h.1.ln_2", "input"), [32])
    else:
        inputs = nn.functional.rms_norm(
            seen(model, "layers.1.pre_feedforward_layernorm", "input"), [32], eps=1e-6
        )
    assert_encodes(model, caseback.load_features(folder, model, check=False), inputs)


def test_a_place_that_is_no_site_is_refused(tmp_path):
    with pytest.raises(UnsupportedError, match="not a site of this model"):
        caseback.load_features(dictionaries.sparsify(tmp_path, module="layers.1.mlp"), tiny.model("gemma2"))
    with pytest.raises(UnsupportedError, match="no state between"):
        caseback.load_features(
            sae_lens(tmp_path, hook_name="blocks.1.hook_resid_mid"), tiny.model("gpt_neox")
        )


def test_a_dictionary_loads_at_its_own_site_and_is_refused_at_another(tmp_path):
    model, tensors = tiny.model("llama"), fitted(text_values("llama", ("state", 1)), 12)
    right = caseback.load_features(
        sae_lens(tmp_path, tensors=tensors, hook_name="blocks.0.hook_resid_post"), model
    )
    assert right.explained > 0.5 and not right.centred
    with pytest.raises(CasebackError, match=r"belong there.*site=\('state', 1\)"):
        caseback.load_features(
            sae_lens(tmp_path, tensors=tensors, hook_name="blocks.3.hook_resid_post"), model
        )
    # The first MLP's write is most of that state, so the dictionary fits it well, but less well.
    folder = sae_lens(tmp_path, tensors=tensors, hook_name="blocks.0.hook_mlp_out")
    with pytest.warns(CasebackWarning, match=r"belong there.*site=\('state', 1\)"):
        caseback.load_features(folder, model)
    assert caseback.load_features(folder, model, site=("state", 1)).explained == right.explained
    assert caseback.load_features(folder, model, check=False).site.kind == "mlp"


def test_a_dictionary_of_another_model_is_warned_of(tmp_path, monkeypatch):
    tensors, model = fitted(text_values("llama", ("state", 2)), 12), tiny.model("llama")
    folder = sae_lens(tmp_path, tensors=tensors, model_name="gpt2-small")
    with pytest.warns(CasebackWarning, match="fits no other site well.*'gpt2-small'"):
        caseback.load_features(folder, tiny.model("gpt_neox"))
    monkeypatch.setattr(model, "origin", Origin("openai-community/gpt2", "a commit"))
    features = caseback.load_features(folder, model)
    monkeypatch.setattr(model, "origin", Origin("distilbert/distilgpt2", "a commit"))
    with pytest.warns(CasebackWarning, match="may mean something else"):
        caseback.load_features(folder, model)
    with pytest.warns(CasebackWarning, match="were loaded for 'openai-community/gpt2'"):
        model.states(PROMPT, features)
    with pytest.raises(CasebackError, match="another shape"):
        tiny.model("qwen3").states(PROMPT, features)


def test_states_are_centred_only_for_a_dictionary_that_needs_it(tmp_path):
    model, values = tiny.model("gpt2"), text_values("gpt2", ("state", 2))
    tensors = fitted(values - values.mean(1, keepdim=True), 16)
    # No centred state says what the encoder should do with a mean, so training leaves that at random.
    tensors["W_enc"] = tensors["W_enc"] + 3 * drawn(32)
    features = caseback.load_features(sae_lens(tmp_path, tensors=tensors), model)
    states = seen(model, "h.2", "input")
    assert features.centred and features.explained > 0.6
    assert_encodes(model, features, states - states.mean(1, keepdim=True))
    with pytest.warns(CasebackWarning, match="explains none"):
        assert not caseback.load_features(tmp_path, model, centre=False).centred
    stated = sae_lens(tmp_path, model_from_pretrained_kwargs={"center_writing_weights": True})
    assert caseback.load_features(stated, model, check=False).centred
    assert not caseback.load_features(stated, tiny.model("llama"), check=False).centred


def test_a_scale_that_the_files_lack_is_estimated(tmp_path):
    values = text_values("llama", ("state", 0))
    tensors = fitted(values * 32**0.5 / values.norm(dim=1).mean(), 16)
    tensors["b_enc"] -= 0.3  # Unscaled embeddings are too short to pass this threshold.
    folder = sae_lens(tmp_path, "average norm", tensors, hook_name="blocks.0.hook_resid_pre")
    with pytest.warns(CasebackWarning, match="It is estimated"):
        assert caseback.load_features(folder, tiny.model("llama")).explained > 0.6


def test_your_own_modules_and_your_own_matrix_are_the_same_site():
    model, tensors = tiny.model("llama"), fitted(text_values("llama", ("state", 2)), 16)
    decode = nn.Linear(32, 32).double()
    decode.load_state_dict({"weight": tensors["W_dec"].T, "bias": tensors["b_dec"]})

    def encode(states):
        return states.sub_(tensors["b_dec"]).matmul(tensors["W_enc"]).relu()

    by_module = caseback.wrap_features(model, ("state", 2), encode, decode)
    by_matrix = caseback.wrap_features(model, "layers.1", encode, tensors["W_dec"], bias=tensors["b_dec"])
    np.testing.assert_allclose(by_module.decoder, tensors["W_dec"], atol=1e-6)
    assert by_module.explained == pytest.approx(by_matrix.explained) and by_matrix.explained > 0.6


def test_your_own_transcoder_can_be_the_mlp_itself():
    model = tiny.model("gpt_neox")
    mlp = model.network.blocks[1].mlp
    features = caseback.wrap_features(
        model, ("mlp", 1), lambda x: mlp.act(mlp.dense_h_to_4h(x)), mlp.dense_4h_to_h, transcoder=True
    )
    assert features.explained == pytest.approx(1)
    pair = caseback.Pair("It is May the day", "It is June the day", " Paris", " Tokyo")
    neurons = caseback.patch(model, pair, "neuron", blocks=1).logit_diff[:, 0]
    np.testing.assert_allclose(caseback.patch(model, pair, features).logit_diff, neurons, atol=1e-4)


@pytest.mark.parametrize(
    ("encode", "decode", "message"),
    [
        (torch.relu, torch.tanh, "is not activations @ matrix"),
        (torch.relu, np.ones((32, 5)), "width of 5"),
        (torch.relu, np.ones((5, 32)), "transpose"),
        (nn.Linear(5, 32), torch.clone, "`encode` failed"),
        (lambda x: x.topk(3), torch.clone, "one tensor with a row for each token"),
        (torch.log, np.eye(32), "an infinity or a NaN"),
        ("relu", torch.clone, "must be a function"),
    ],
)
def test_functions_that_are_no_dictionary_are_refused(encode, decode, message):
    with pytest.raises(CasebackError, match=message):
        caseback.wrap_features(tiny.model("llama"), ("state", 2), encode, decode)
