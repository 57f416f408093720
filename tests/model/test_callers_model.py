"""A model that is passed in is used as it is, and left as it was found."""

import gc
import sys
from itertools import count

import numpy as np
import pytest
import tiny
import torch

import caseback
from caseback.engine.settings import Tuning
from caseback.network import borrowing
from caseback.trials import Add, Logits, Pattern, Site, Trial

PAIR = caseback.Pair("The capital of France is", "The capital of Japan is", " Paris", " Tokyo")


def condition(network):
    modules = [
        (
            module.training,
            len(module._forward_hooks),
            len(module._forward_pre_hooks),
            "forward" in vars(module),
        )
        for module in network.modules()
    ]
    switches = torch.is_grad_enabled(), gc.isenabled(), torch.overrides._get_current_function_mode_stack()
    return (
        modules,
        switches,
        network.config._attn_implementation,
        [w.sum().item() for w in network.parameters()],
    )


@pytest.fixture
def in_training():
    network = tiny.network("gpt2", resid_pdrop=0.5, attn_pdrop=0.5).train()
    assert network.config._attn_implementation == "sdpa"
    return network


@pytest.mark.parametrize("engine", ["fast", "batched", "reference"])
def test_sdpa_and_training_mode_give_causal_repeatable_results(in_training, engine):
    before = condition(in_training)
    model = caseback.load(in_training, tokenizer=tiny.tokenizer(), engine=engine)
    ((pattern,),) = model.run([Trial(model.prompt(PAIR.source), [Pattern(1)])])
    np.testing.assert_array_equal(np.triu(pattern, 1), 0)
    np.testing.assert_allclose(pattern.sum(-1), 1, atol=1e-5)
    assert caseback.patch(model, PAIR).equals(caseback.patch(model, PAIR))
    assert condition(in_training) == before


@pytest.mark.parametrize("engine", ["fast", "batched", "reference"])
def test_an_exception_in_mid_patch_leaves_the_model_as_it_was(in_training, engine, monkeypatch):
    model, before = (
        caseback.load(in_training, tokenizer=tiny.tokenizer(), engine=engine),
        condition(in_training),
    )

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(type(in_training.transformer.h[2].mlp), "forward", interrupt)
    with pytest.raises(KeyboardInterrupt):
        caseback.patch(model, PAIR, site="head")
    assert condition(in_training) == before


def test_ctrl_c_on_any_line_that_changes_the_model_leaves_it_as_it_was():
    network = tiny.network("gpt2", num_hidden_layers=1)
    model = caseback.load(network, tokenizer=tiny.tokenizer())
    network.transformer.h[0].attn.train()
    model.engine.tuning, before = Tuning(kernel="widened"), condition(network)
    trial = Trial(model.prompt("It is"), [Logits([1])], [Add(Site("mlp", 0), -1, np.ones(32))])

    def interrupting(target):
        lines = count()

        def trace(frame, event, _):
            # The `with` of a lock is left out: a signal cannot land on its way out, though a trace can.
            if frame.f_code.co_filename != borrowing.__file__ or frame.f_code.co_name == "borrowed":
                return None
            if event == "line" and next(lines) == target:
                raise KeyboardInterrupt
            return trace

        return trace

    for target in count(0, 2):
        sys.settrace(interrupting(target))
        try:
            list(model.engine.run([trial]))
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        assert condition(network) == before, target
    assert target > 200


def test_a_loaded_model_needs_its_tokenizer_and_is_not_recast():
    with pytest.raises(caseback.CasebackError, match="needs its tokenizer"):
        caseback.load(tiny.network("gpt2"))
    with pytest.raises(caseback.CasebackError, match="does not change a model"):
        caseback.load(tiny.network("gpt2"), tokenizer=tiny.tokenizer(), dtype="bfloat16")


def test_a_planted_infinity_is_a_named_error():
    model = caseback.load(network := tiny.network("llama"), tokenizer=tiny.tokenizer())
    with torch.no_grad():
        network.model.layers[1].mlp.down_proj.weight[0, 0] = torch.inf
    with pytest.raises(caseback.NotFiniteError, match="state 2"):
        model.states(PAIR.source)
    with pytest.raises(caseback.NotFiniteError, match="the output"):
        caseback.patch(model, PAIR)


def test_a_huge_float16_state_is_read_in_float32():
    network = tiny.network("llama", dtype=torch.float16)
    model = caseback.load(network, tokenizer=tiny.tokenizer())
    with torch.no_grad():
        network.model.embed_tokens.weight[model.prompt(PAIR.source).ids[-1]] = 20_000 / np.sqrt(32)
    states = model.states(PAIR.source)
    assert states.dtype == np.float32
    assert np.sqrt((states[0, 0] ** 2).sum()) == pytest.approx(20_000, rel=1e-3)
    with pytest.raises(caseback.NotFiniteError, match="float32"):
        list(
            model.run(
                [Trial(model.prompt(PAIR.source), [Logits()], [Add(Site("state", 1), -1, np.full(32, 1e5))])]
            )
        )
