"""A kind of site is one row of a table and the function that finds it. Nothing else need know of it."""

from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from random_trials import largest_difference, random_trials

import caseback
from caseback.engine.dispatch import Engine
from caseback.network import projections, sites
from caseback.network.tracing import Place
from caseback.trials import ALL, Activation, Logits, Patch, Site, Trial

PAIR = caseback.Pair("The capital of France is", "The capital of Japan is", " Paris", " Tokyo")


def with_finder(monkeypatch, kind, find):
    monkeypatch.setitem(sites.KINDS, kind, replace(sites.KINDS[kind], find=find))
    return caseback.load(tiny.network("llama"), tokenizer=tiny.tokenizer())


def test_neurons_are_proved_when_first_used_and_reach_every_executor_and_method():
    model = caseback.load(tiny.network("llama", intermediate_size=6), tokenizer=tiny.tokenizer())
    assert not model.later_checks
    with torch.inference_mode():
        neurons = model.states(PAIR.source, "neuron")
        assert model.network.levels("query") == [0, 1, 2, 3]
    assert [check.name for check in model.later_checks if check.passed][:2] == ["neurons", "fast-neurons"]
    assert neurons.sizes == {"prompt": 1, "block": 4, "neuron": 6}
    write = model.network.module.model.layers[2].mlp.down_proj(torch.tensor(neurons.values[0, 2])).detach()
    np.testing.assert_allclose(write, model.states(PAIR.source, "mlp")[0, 2], atol=1e-5)
    swept = caseback.patch(model, PAIR, "neuron").recovery
    assert swept.sizes == {"pair": 1, "block": 4, "neuron": 6}
    chosen = caseback.patch(model, PAIR, "neuron", blocks=1, units=[4, 2]).recovery
    np.testing.assert_allclose(chosen, swept.sel(block=[1], neuron=[4, 2]), atol=1e-4)
    trials = random_trials(np.random.default_rng(0), model, 40)
    assert {edit.site.kind for trial in trials for edit in trial.edits} == set(sites.editable()) - {
        "mixer",
        "extra",
    }
    for executor in ("fast", "batched"):
        got, wanted = (Engine(model.network, name).run(trials) for name in (executor, "reference"))
        assert largest_difference(got, wanted) < 1e-4


def test_several_units_in_one_site_are_as_one_site_for_each():
    model = tiny.model("llama")
    source, target = model.prompt(PAIR.source), model.prompt(PAIR.target)
    together = [Patch(Site("neuron", 1, np.array([7, 3, 40])), ALL, source)]
    apart = [Patch(Site("neuron", 1, unit), ALL, source) for unit in (7, 3, 40)]
    reads = [Logits(), Activation(Site("head", 2, (3, 0))), Activation(Site("head", 2))]
    ours, theirs, intact = model.run(Trial(target, reads, edits) for edits in (together, apart, []))
    assert largest_difference([ours], [theirs]) < 1e-5 < largest_difference([ours], [intact])
    np.testing.assert_array_equal(ours[1], ours[2][:, [*range(24, 32), *range(8)]])


@pytest.mark.parametrize("units", [48, -1, [], 1.5, "3", [0, None]])
def test_units_that_are_not_there_are_refused(units):
    with pytest.raises(caseback.CasebackError, match="`units` must be"):
        caseback.patch(tiny.model("llama"), PAIR, "neuron", units=units)


@pytest.mark.parametrize(
    ("family", "module", "divide"),
    [
        ("gpt2", "transformer.h.1.attn.c_attn", lambda fused: fused.view(3, 4, 8)),
        ("gpt_neox", "gpt_neox.layers.1.attention.query_key_value", lambda f: f.view(4, 3, 8).unbind(1)),
        ("phi3", "model.layers.1.self_attn.qkv_proj", lambda fused: fused.view(8, 8).split([4, 2, 2])),
        ("falcon", "transformer.h.1.self_attention.query_key_value", lambda f: f.view(6, 8).split([4, 1, 1])),
    ],
)
def test_fused_projections_divide_as_their_families_divide_them(family, module, divide):
    model, seen = tiny.model(family), []
    network = model.network.module
    with network.get_submodule(module).register_forward_hook(lambda _, __, output: seen.append(output)):
        network(torch.tensor([model.prompt(PAIR.source).ids]))
    for kind, wanted in zip(("query", "key", "value"), divide(seen[0][0, -1].detach()), strict=True):
        np.testing.assert_allclose(model.states(PAIR.source, kind)[0, 1], wanted, atol=1e-5)
        assert caseback.patch(model, PAIR, kind, blocks=1).sizes["head"] == len(wanted)


def test_zero_weights_hide_no_head():
    network = tiny.network("llama")
    torch.nn.init.zeros_(network.model.layers[1].self_attn.k_proj.weight)
    assert caseback.load(network, tokenizer=tiny.tokenizer()).network.levels("query") == [0, 1, 2, 3]


def test_a_row_that_finds_the_wrong_module_is_withdrawn(monkeypatch):
    model = with_finder(monkeypatch, "neuron", lambda trace: Place(trace.block.module.mlp.up_proj, 1, 32))
    with pytest.raises(caseback.UnsupportedError, match="neurons together"):
        model.states(PAIR.source, "neuron")


def test_keys_that_are_taken_for_values_are_withdrawn(monkeypatch):
    model = with_finder(monkeypatch, "key", lambda trace: projections.find(trace).value)
    with pytest.raises(caseback.UnsupportedError, match="own query, key and value"):
        caseback.patch(model, PAIR, "query")


def test_heads_whose_size_differs_by_block_are_padded():
    config = tiny.GROUPED | tiny.MIXED | {"global_head_dim": 16, "hidden_size_per_layer_input": 0}
    model = caseback.load(tiny.built("gemma4_text", **config), tokenizer=tiny.tokenizer())
    sizes = model.states(PAIR.source, "head").notnull().sum("width")[0, :, 0]
    assert sizes.values.tolist() == [8, 16, 8, 16]
