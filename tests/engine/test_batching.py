"""A batch of pairs is fitted to the memory that is free, and gives the same however it was fitted."""

from itertools import pairwise

import numpy as np
import pytest
import tiny
import torch

import caseback
from caseback.engine import batching
from caseback.methods.masks import learn_circuit
from caseback.methods.pairs import aligned
from caseback.methods.swaps import state_swaps
from caseback.network import memory

pytestmark = pytest.mark.filterwarnings("ignore:The self-check:caseback.FallbackWarning")

MONTHS = ("May", "June", "July", "April", "March")
PAIRS = [(f"It is {a} the day", f"It is {b} the day", " Paris", " Tokyo") for a, b in pairwise(MONTHS)]
PAIRS.append(("It is May the day", "It is July the day", " May 12", " Tokyo"))


def results(model):
    (swap,) = state_swaps(model, aligned(model, PAIRS)[1], 1, [[3]] * len(PAIRS))
    share = torch.tensor(0.5, requires_grad=True)
    found = caseback.attribute(model, PAIRS, steps=2)
    edges = found.edge.values[::2].tolist()
    return [
        found,
        caseback.attribute(model, PAIRS, "head", steps=2),
        *(caseback.circuit(model, PAIRS, edges, way).logit_diff for way in ("target", "mean")),
        swap.gradient(lambda source, target: target + share * (source - target), share, lambda _, s: s**2),
        np.sort(learn_circuit(model, PAIRS, 12, updates=3).ranking[:12]),
    ]


def assert_alike(got, wanted):
    for ours, theirs in zip(got, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def watched(family, see):
    network, is_on = tiny.scrambled(family), []
    model = caseback.load(network, tokenizer=tiny.tokenizer())
    tiny.watch(model.network.places["mlp"][2].module, lambda states: is_on and see(states))
    wanted = results(model)  # The self-checks are over too.
    is_on.append(True)
    return model, wanted


@pytest.mark.parametrize("family", ["gpt2", "llama", "gemma4_shared", "qwen3_5"])
def test_recomputed_blocks_give_the_same_gradients(family, monkeypatch):
    calls = []
    model, wanted = watched(family, calls.append)
    caseback.attribute(model, PAIRS, steps=1)
    stored = len(calls)
    monkeypatch.setattr(batching, "MOST_STORED", 0)
    caseback.attribute(model, PAIRS, steps=1)
    assert len(calls) == 2 * stored + 1
    assert_alike(results(model), wanted)


def test_batches_are_split_beforehand_where_little_is_free(monkeypatch):
    rows = []
    model, wanted = watched("llama", lambda states: rows.append(len(states)))
    monkeypatch.setattr(memory, "free_bytes", lambda _: 400_000)
    assert_alike(results(model), wanted)
    assert max(rows) < len(PAIRS) and not model.fallbacks


def test_a_batch_that_runs_out_of_memory_is_halved():
    def allocate(states):
        if len(states) > 2:
            raise torch.OutOfMemoryError

    model, wanted = watched("llama", allocate)
    with pytest.warns(caseback.FallbackWarning, match="Memory ran out"):
        assert_alike(results(model), wanted)


@pytest.mark.parametrize(
    "method",
    [
        caseback.attribute,
        lambda model, pairs: caseback.attribute(model, pairs, "mlp"),
        lambda model, pairs: caseback.circuit(model, pairs, []),
        lambda model, pairs: caseback.find_circuit(model, pairs, 5),
    ],
)
def test_one_pair_that_cannot_fit_is_a_clear_error(method, monkeypatch):
    model, _ = watched("llama", lambda _: torch.empty(1 << 60, dtype=torch.uint8))
    with pytest.raises(caseback.CasebackError, match="does not fit in memory"), pytest.warns(match="ran out"):
        method(model, PAIRS)
    monkeypatch.setattr(memory, "free_bytes", lambda _: 1000)
    with pytest.raises(caseback.CasebackError, match=r"would take .* are free"):
        method(model, PAIRS)
