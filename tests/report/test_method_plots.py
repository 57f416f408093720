"""The plots of probes, lenses, ablations and neurons."""

import numpy as np
import pytest
import tiny
import vl_convert

import caseback
from caseback.trials import ALL

PROMPTS = ["The capital of France is", "The capital of Japan is", "It is", "Today is"]
PAIR = caseback.Pair(*PROMPTS[:2], "Paris", "Tokyo")
# How to get a result, and what its chart must show.
RESULTS = {
    "probe": (lambda m: caseback.probe(m, PROMPTS, [0, 0, 1, 1]), ["shuffled labels", "commonest label"]),
    "lens": (lambda m: caseback.lens(m, PROMPTS, position=ALL, between=True), ["3 ·France", "2.5"]),
    "circuit": (lambda m: caseback.ablate(m, PAIR, keep=[(1, 2)]), ["keeping 1", "random circuits"]),
    "one set": (
        lambda m: caseback.ablate(m, PAIR, "mlp", sets={"early": [0]}, controls=2).sel(set="early"),
        ["intact", "without early"],
    ),
    "sweep": (lambda m: caseback.ablate(m, PAIR, "neuron", blocks=1), ["Fall in logit", "20 of 48 neurons"]),
    "direct": (lambda m: caseback.direct_effect(m, PAIR), ["Direct effect of each head"]),
    "contexts": (lambda m: caseback.top_contexts(m, [(1, 7), (2, 0)], PROMPTS), ["Neuron: 1.7", "random"]),
    "one context": (
        lambda m: caseback.top_contexts(m, (1, 7), PROMPTS[0]).sel(sample="top", rank=1),
        ["France"],
    ),
    "prompts": (lambda m: caseback.neuron_activations(m, PROMPTS * 2, (1, 7)), ["Japan"]),
}


def drawn(result):
    return vl_convert.vegalite_to_svg(caseback.plot(result).to_dict())


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_is_drawn(name):
    method, shown = RESULTS[name]
    svg = drawn(method(tiny.model("llama")))
    assert [text for text in shown if text not in svg] == [] and "NaN" not in svg and "undefined" not in svg


def test_the_text_of_a_corpus_stays_text():
    found = caseback.top_contexts(tiny.model("llama"), (1, 7), PROMPTS)
    # The tiny tokenizer has no token that holds a whole tag.
    found.token.values[found.token.values != ""] = "<b>&\x1b"
    svg = drawn(found)
    assert "&lt;b&gt;&amp;\\x1b" in svg and "<b>" not in svg and "\x1b" not in svg


def steered(model):
    return caseback.steer(model, PROMPTS, np.ones(32), "Paris", "Tokyo", control=2)


# How to get a narrowed result, what its heading and axes must say, and what they must not.
NARROWED = {
    "a probe's prompt": (lambda m: RESULTS["probe"][0](m).isel(prompt=0), "linear probe", "Prompt:"),
    "a sweep's mean": (lambda m: caseback.ablate(m, PAIR, "mlp").mean("block"), "Fall in logit", "circuit"),
    "the lens's mean": (lambda m: caseback.lens(m, PROMPTS).mean("prompt"), "lens's top token", "Prompt"),
    "a window": (lambda m: caseback.patch(m, PAIR, "mlp", window=3), "3 blocks at once", "Patched at"),
    "one dose": (lambda m: steered(m).sel(dose=0.4), "Dose: 0.4", "each unit of dose"),
    "the controls' mean": (lambda m: steered(m).mean("draw"), "a mean over random", "1 random"),
    "one variable": (lambda m: steered(m).slope, "Paris over Tokyo", "Slope"),
}


@pytest.mark.parametrize("name", NARROWED)
def test_a_plot_s_words_follow_what_it_shows(name):
    method, said, unsaid = NARROWED[name]
    spec = str(caseback.plot(method(tiny.model("llama"))).to_dict())
    assert said in spec and unsaid not in spec
