"""Half precision rounds a model's states. It must not round its logits too."""

import numpy as np
import pytest
import tiny
import torch

import caseback
from caseback.network import precision

PAIR = caseback.Pair("The capital of France is", "The capital of Japan is", " Paris", " Tokyo")
LONG = caseback.Pair(PAIR.source, PAIR.target, " Paris is", " Tokyo Madrid")


def with_large_logits(dtype, engine):
    """Every logit is near 100, as gpt2's are, where bfloat16 counts in halves."""
    network = tiny.network("llama", dtype=torch.bfloat16).to(dtype)
    network.lm_head.bias = torch.nn.Parameter(torch.full((network.config.vocab_size,), 100, dtype=dtype))
    return caseback.load(network, tokenizer=tiny.tokenizer(), engine=engine)


@pytest.mark.parametrize("engine", ["fast", "batched", "reference"])
def test_every_way_to_the_logits_is_in_float32(engine, monkeypatch):
    monkeypatch.setattr(precision, "WIDENED_AT_ONCE", 1000)

    def results(model):
        return [
            caseback.patch(model, [PAIR, LONG], "head").logit_diff,
            model.score(PAIR.source, [" Paris", " Tokyo", " Madrid"]),
            np.log(caseback.lens(model, PAIR.source, " Paris").answer_prob),
            caseback.direct_effect(model, PAIR).effect,
            caseback.circuit(model, [PAIR, LONG], ["input->logits"]).source,
            caseback.attribute(model, LONG, "mlp"),
        ]

    rounded, exact = (results(with_large_logits(dtype, engine)) for dtype in (torch.bfloat16, torch.float32))
    for got, wanted in zip(rounded, exact, strict=True):
        np.testing.assert_allclose(got, wanted, atol=0.08)


def test_distilgpt2_s_heads_keep_their_small_effects_in_bfloat16():
    exact, rounded = (
        caseback.patch(caseback.load("distilbert/distilgpt2", dtype=dtype), PAIR, "head")
        for dtype in ("float32", "bfloat16")
    )
    effects, wanted = ((found.logit_diff - found.target).values for found in (rounded, exact))
    assert len(np.unique(effects)) > 65 and abs(effects - wanted).mean() < 0.03
