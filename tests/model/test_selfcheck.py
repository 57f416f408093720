"""The self-check can fail, and what fails is withdrawn."""

import numpy as np
import pytest
import tiny
import torch
from random_trials import largest_difference
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.overrides import TorchFunctionMode
from transformers import BertConfig, BertLMHeadModel, PreTrainedTokenizerFast

import caseback
from caseback.engine.dispatch import Engine
from caseback.hashing import PACKAGE
from caseback.trials import Logits, Prompt, Trial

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


def mixing(mix, **options):
    """A llama in which one MLP's output is passed through `mix`."""
    network = tiny.network("llama", **options)
    forward = network.model.layers[1].mlp.forward
    network.model.layers[1].mlp.forward = lambda states: mix(forward(states))
    return network


def test_a_tree_that_is_silently_wrong_gives_way_to_padded_rows():
    with pytest.warns(
        caseback.FallbackWarning, match="batched engine.*several times as long|rows share none"
    ):
        # Mixing neighbouring tokens is causal in a plain row, and wrong in a packed one.
        model = caseback.load(mixing(lambda output: output.cumsum(1)), tokenizer=tiny.tokenizer())
    # The model's cache knows nothing of that mixing either.
    assert failed(model) == {"fast", "leaks", "prefixes"}
    assert (model.engine.name, model.network.resumes, len(model.fallbacks)) == ("batched", False, 2)


def test_rows_that_leak_too_give_way_to_the_reference_engine():
    with pytest.warns(caseback.FallbackWarning, match="reference engine"):
        model = caseback.load(mixing(lambda output: output.cumsum(1).cumsum(0)), tokenizer=tiny.tokenizer())
    assert failed(model) == {"fast", "leaks", "batched", "row-leaks"} and model.engine.name == "reference"


@pytest.mark.parametrize("family", ["lfm2", "qwen3_next"])
def test_a_leak_is_caught_in_half_precision(family):
    with pytest.warns(caseback.FallbackWarning):
        model = caseback.load(tiny.network(family, dtype=torch.bfloat16), tokenizer=tiny.tokenizer())
    assert "leaks" in failed(model) and model.engine.name == "batched"


def test_a_deep_model_s_own_noise_is_no_false_alarm():
    network = tiny.network("qwen3_moe", dtype=torch.bfloat16, num_hidden_layers=24)
    model = caseback.load(network, tokenizer=tiny.tokenizer())
    assert (failed(model), model.engine.name) == (set(), "fast")


@pytest.mark.slow
def test_the_rounding_of_huge_attention_scores_is_no_false_alarm():
    fast = next(check for check in caseback.load("EleutherAI/pythia-160m").checks if check.name == "fast")
    assert fast.error < 0.7 * fast.allowed  # With less room, another count of threads can tip it over.


class Tf32(TorchFunctionMode):
    """Rounds what goes into a matrix product to ten bits, as NVIDIA's cards may."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.nn.functional.linear:
            rounded = (((part.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32) for part in args[:2])
            args = (*rounded, *args[2:])
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("seed", range(3))
def test_coarser_products_are_no_false_alarm(seed):
    with Tf32():
        model = caseback.load(tiny.network("llama", seed, num_hidden_layers=8), tokenizer=tiny.tokenizer())
    assert (failed(model), model.engine.name) == (set(), "fast")


def test_pythia_s_large_attention_scores_are_no_false_alarm():
    model = caseback.load("EleutherAI/pythia-160m")
    assert (failed(model), model.engine.name) == (set(), "fast")


def test_attention_that_is_scaled_by_the_row_s_index_is_exact():
    model, rng = tiny.model("llama4"), np.random.default_rng(0)
    lengths = [*[12] * 60, 300]
    trials = [Trial(Prompt("text", rng.integers(1, 200, length)), [Logits()]) for length in lengths]
    with pytest.warns(caseback.FallbackWarning, match="scales attention past 255"):
        assert largest_difference(model.run(trials), Engine(model.network, "reference").run(trials)) < 1e-4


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


def test_a_tokenizer_that_knows_no_english_is_checked_on_its_own_tokens():
    backend = Tokenizer(models.WordLevel({"?": 0, "1": 1, "2": 2, "+": 3}, unk_token="?"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    model = caseback.load(tiny.network("llama"), PreTrainedTokenizerFast(tokenizer_object=backend))
    assert len(set(model.network.probe)) > 1 and all(check.passed for check in model.checks)
