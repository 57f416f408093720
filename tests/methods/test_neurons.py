import itertools
import tracemalloc

import numpy as np
import pytest
import tiny
import torch

import caseback
from caseback.inputs.text import DEFAULT_TEXT
from caseback.methods.corpus import windows

NEURONS = [(1, 7), (3, 40)]
PROMPTS = ["The capital of France is", "Today it is Monday"]


@pytest.fixture(scope="module")
def model():
    return tiny.model("llama")


@torch.no_grad()
def by_hand(model, ids, block, index):
    """[position], from a plain hook."""
    network, seen = model.network.module, []
    with network.model.layers[block].mlp.down_proj.register_forward_pre_hook(lambda _, x: seen.extend(x)):
        network(torch.tensor([ids]))
    return seen[0][0, :, index].numpy()


def test_activations_are_what_the_last_projection_takes_in(model):
    found = caseback.neuron_activations(model, PROMPTS, NEURONS)
    for prompt in PROMPTS:
        activations = found.activation.sel(neuron="3.40", prompt=prompt).dropna("position")
        np.testing.assert_allclose(activations, by_hand(model, model.prompt(prompt).ids, 3, 40), atol=1e-5)
        assert "".join(activations.token.values) == prompt


def test_a_character_of_several_tokens_is_shown_at_its_last(model):
    found = caseback.neuron_activations(model, "It is 東京", (1, 7))
    assert found.token.values[0].tolist() == ["It", " is", " ", "", "", "東", "", "", "京"]


@pytest.mark.parametrize("lowest", [False, True])
def test_the_top_contexts_are_the_corpuss_peaks(model, lowest):
    read = [prompt.ids for prompt in windows(model, DEFAULT_TEXT, 32, 600)]
    values = np.array([by_hand(model, ids, 1, 7)[1:] for ids in read])
    found = caseback.top_contexts(model, NEURONS, top=5, tokens=600, window=32, lowest=lowest).isel(neuron=0)
    left = -values if lowest else values.copy()
    for rank in range(1, 6):
        row, at = np.unravel_index(left.argmax(), left.shape)
        left[row, max(at - 3, 0) : at + 4] = -np.inf
        context = found.sel(sample="top", rank=rank)
        assert context.peak == context.activation.sel(offset=0) == pytest.approx(values[row, at], abs=1e-5)
        assert context.text == model.tokens.text(read[row][max(at - 11, 0) : at + 5])
        assert context.token.sel(offset=0) == model.tokens.label(read[row][at + 1])
    summary = [found["mean"], found.positive, found.tokens]
    np.testing.assert_allclose(summary, [values.mean(), (values > 0).mean(), values.size], atol=1e-5)
    assert abs(found.peak.sel(sample="random")).mean() < abs(found.peak.sel(sample="top")).min()


def test_a_context_that_recurs_is_listed_once(model):
    found = caseback.top_contexts(model, (1, 7), ["The capital of"] * 50)
    assert found.text.sel(sample="top", rank=1) == "The capital of"
    assert found.peak.sel(sample="top").count() == 1


def test_more_text_takes_no_more_memory(model):
    def peak(tokens):
        tracemalloc.start()
        caseback.top_contexts(model, (0, 7), itertools.cycle(prompts), tokens=tokens)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    prompts = list(windows(model, DEFAULT_TEXT, 128, 2000))
    assert peak(32_000) < 1.2 * peak(8_000)


def test_ablating_every_neuron_but_some_equals_ablating_the_others(model):
    others = set(itertools.product(range(4), range(48))) - set(NEURONS)
    kept = caseback.ablate(model, PROMPTS, "neuron", keep=NEURONS, to="mean", controls=1)
    lost = caseback.ablate(model, PROMPTS, "neuron", sets=[others, [(2, index) for index in range(48)]])
    np.testing.assert_allclose(kept.cost, lost.cost[:, 0], atol=1e-5)
    np.testing.assert_allclose(lost.cost[:, 1], caseback.ablate(model, PROMPTS, "mlp").cost[:, 2], atol=1e-5)


def test_a_resampled_neuron_equals_a_patched_one(model):
    pair = caseback.Pair(PROMPTS[0], "The capital of Japan is", "Paris", "Tokyo")
    ablated = caseback.ablate(model, pair, "neuron", blocks=1, units=[7, 9], to="resample")
    patched = caseback.patch(model, pair.reversed(), "neuron", blocks=1, units=[7, 9])
    np.testing.assert_allclose(ablated.logit_diff, -patched.logit_diff, atol=1e-5)
    assert ablated.cost.dims == ("pair", "block", "neuron") and abs(ablated.cost).min() > 1e-4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((7,), "is .block, index."),
        (("1.7",), "is .block, index."),
        (([],), "is .block, index."),
        (((1, 48),), "not there"),
        (((1, 7), ""), "nothing to measure"),
        (((1, 7), "corpus.txt"), "names a file"),
    ],
)
def test_bad_requests_are_refused(model, arguments, message):
    with pytest.raises(caseback.CasebackError, match=message):
        caseback.top_contexts(model, *arguments)
