"""The self-check can fail, and what fails is withdrawn."""

import numpy as np
import pytest
import tiny
import torch
from transformers import BertConfig, BertLMHeadModel

import caseback
from caseback.hashing import PACKAGE

PAIR = caseback.Pair("The capital of France is", "The capital of Japan is", " Paris", " Tokyo")


def failed(model):
    return {check.name for check in model.checks if not check.passed}


@pytest.mark.parametrize("family", ["gemma2", "olmo2", "granite", "bloom", "falcon", "opt"])
def test_the_input_and_the_two_writes_sum_to_the_output(family):
    state, attention, mlp = (
        tiny.model(family).states(PAIR.source, s)[0].values for s in ("state", "attention", "mlp")
    )
    np.testing.assert_allclose(state[:-1] + attention + mlp, state[1:], atol=1e-4)


def test_writes_that_do_not_add_up_are_withdrawn():
    model = tiny.model("opt_post_norm")
    assert failed(model) == {"writes"}
    with pytest.raises(caseback.UnsupportedError, match="no usable 'mlp' site"):
        caseback.patch(model, PAIR, "mlp")


def test_a_shortcut_that_is_silently_wrong_gives_way_to_the_reference_engine():
    network = tiny.network("llama")
    # Mixing neighbouring rows is causal in a plain pass, and wrong in a packed one.
    network.model.layers[1].mlp.register_forward_hook(lambda _, args, output: output.cumsum(1))
    model = caseback.load(network, tokenizer=tiny.tokenizer())
    assert (failed(model), model.engine.name) == ({"fast"}, "reference")


def test_a_model_that_sees_the_future_is_refused():
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = BertLMHeadModel(BertConfig(vocab_size=600, initializer_range=0.2, **sizes))
    with pytest.raises(caseback.CasebackError, match="a late token leaves earlier ones alone"):
        caseback.load(network, tokenizer=tiny.tokenizer())


def test_no_family_is_recognised_by_its_name():
    sources = "".join(file.read_text() for file in PACKAGE.glob("[men]*/*.py")).lower()
    assert "def discover" in sources
    assert not [name for name, _ in tiny.FAMILIES.values() if f'"{name}"' in sources]
