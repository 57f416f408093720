"""Nothing mixes devices. The meta device stands in for a card: it has shapes, and no values."""

import numpy as np
import pytest
import tiny
import torch
from random_trials import find_every_site, random_trials
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import caseback
from caseback.engine import tiles

PAIR = caseback.Pair("The capital of France is", "The capital of Japan is", " Paris", " Tokyo")


class Card(TorchFunctionMode):
    """Is as strict about devices as CUDA and as short of float64 as MPS. Fetched values are made up."""

    def __init__(self):
        super().__init__()
        self.rng, self.calls = np.random.default_rng(0), 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        if not any(tensor.is_meta for tensor in tensors):
            return function(*args, **kwargs)
        self.calls += 1
        if name == "cpu":
            return torch.tensor(self.rng.uniform(1, 2, tuple(args[0].shape))).to(args[0].dtype)
        if name in ("__bool__", "item"):
            return False
        if name in ("__getitem__", "__setitem__"):  # Indices may stay on the host.
            tensors = [args[0], *(value for value in args[2:] if isinstance(value, torch.Tensor))]
        if name != "to":
            assert all(tensor.is_meta or not tensor.ndim for tensor in tensors), f"{name} mixes devices"
        result = function(*args, **kwargs)
        assert getattr(result, "dtype", None) != torch.float64, f"{name} makes float64 on the card"
        return result


def on_card(family, engine):
    model = caseback.load(tiny.network(family), tokenizer=tiny.tokenizer(), engine=engine)
    find_every_site(model)
    model.network.module.to("meta")
    model.network.device = torch.device("meta")
    model.keep_up = lambda: None  # A self-check would need values.
    return model


@pytest.mark.parametrize("engine", ["fast", "batched", "reference"])
@pytest.mark.parametrize("family", ["gpt2", "qwen3"])
def test_every_edit_and_read_stays_on_the_model_s_device(family, engine, monkeypatch):
    model = on_card(family, engine)
    monkeypatch.setattr(tiles, "SHORTEST_CHAIN", 4)
    trials = random_trials(np.random.default_rng(0), tiny.model(family), 12)
    with Card() as card:
        assert len(list(model.run(trials))) == len(trials) and card.calls


def test_the_methods_stay_on_the_model_s_device():
    model = on_card("llama", "fast")
    with Card() as card:
        caseback.lens(model, PAIR.source, "Paris")
        caseback.direct_effect(model, PAIR)
        caseback.generate(model, PAIR.source, np.ones(32), doses=0.4, tokens=2)
    assert card.calls


def test_the_stand_in_can_fail():
    with Card(), pytest.raises(AssertionError, match="mixes devices"):
        torch.ones(2, device="meta").index_select(0, torch.tensor([0]))
