"""A kind of site is one row of a table and the function that finds it. Nothing else need know of it."""

import numpy as np
import pytest
import tiny
import torch
from random_trials import largest_difference, random_trials

import caseback
from caseback.engine.dispatch import Engine
from caseback.network import sites
from caseback.network.structure import Place

PAIR = caseback.Pair("The capital of France is", "The capital of Japan is", " Paris", " Tokyo")
PROOF = sites.Proof("neurons", "the neurons together make the MLP's write", "makes", write="mlp")


def with_neurons(monkeypatch, projection):
    def find(trace):
        module = getattr(trace.block.module.mlp, projection)
        return Place(module, size=1, units=module.out_features if side == "output" else module.in_features)

    side = "input" if projection == "down_proj" else "output"
    monkeypatch.setitem(sites.KINDS, "neuron", sites.Kind("neuron", "Neurons", find, side, PROOF, "neuron"))
    return caseback.load(tiny.network("llama", intermediate_size=6), tokenizer=tiny.tokenizer())


def test_a_new_row_is_proved_and_reaches_every_executor_and_method(monkeypatch):
    model = with_neurons(monkeypatch, "down_proj")
    assert "neurons" in [check.name for check in model.checks if check.passed]
    neurons = torch.tensor(model.states(PAIR.source, "neuron").isel(prompt=0, block=2, width=0).values)
    write = model.network.module.model.layers[2].mlp.down_proj(neurons).detach()
    np.testing.assert_allclose(write, model.states(PAIR.source, "mlp")[0, 2], atol=1e-5)
    assert caseback.patch(model, PAIR, "neuron").recovery.sizes == {"pair": 1, "block": 4, "neuron": 6}
    every = caseback.ablate(model, PAIR.source, "neuron", to="zero", sets=[[(1, n) for n in range(6)]])
    assert every.cost.item() == pytest.approx(
        caseback.ablate(model, PAIR.source, "mlp", to="zero").cost[0, 1].item(), abs=1e-5
    )
    trials = random_trials(np.random.default_rng(0), model, 30)
    assert any(edit.site.kind == "neuron" for trial in trials for edit in trial.edits)
    for executor in ("fast", "batched"):
        got, wanted = (Engine(model.network, name).run(trials) for name in (executor, "reference"))
        assert largest_difference(got, wanted) < 1e-4


def test_a_row_that_finds_the_wrong_module_is_withdrawn(monkeypatch):
    with pytest.warns(caseback.FallbackWarning, match="no usable 'neuron'"):
        model = with_neurons(monkeypatch, "up_proj")
    with pytest.raises(caseback.UnsupportedError, match="neurons together"):
        model.states(PAIR.source, "neuron")


def test_heads_whose_size_differs_by_block_are_padded():
    config = tiny.GROUPED | tiny.MIXED | {"global_head_dim": 16, "hidden_size_per_layer_input": 0}
    model = caseback.load(tiny.built("gemma4_text", **config), tokenizer=tiny.tokenizer())
    sizes = model.states(PAIR.source, "head").notnull().sum("width")[0, :, 0]
    assert sizes.values.tolist() == [8, 16, 8, 16]
