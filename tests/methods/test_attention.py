import numpy as np
import pytest
import tiny
import torch

import caseback
from caseback.methods.attention import pattern_scores, repeated_tokens


def strongest(scores, count):
    return scores.mean("prompt").to_series().nlargest(count).index.tolist()


@torch.no_grad()
@pytest.mark.parametrize("family", ["llama", "gemma2", "bloom"])
def test_patterns_equal_the_models_own(family):
    model, prompts = tiny.model(family), ["The capital of France is Paris", "Today is"]
    patterns = caseback.attention_patterns(model, prompts)
    eager = tiny.network(family, attn_implementation="eager")
    for got, prompt in zip(patterns, prompts, strict=True):
        ids = model.prompt(prompt).ids
        wanted = torch.cat(eager(torch.tensor([ids]), output_attentions=True).attentions)
        np.testing.assert_allclose(got[..., : len(ids), : len(ids)], wanted, atol=1e-5)
        assert got[..., len(ids) :, :].isnull().all()
        assert "".join(got.key_token.values) == prompt


def test_a_hybrid_has_scores_only_where_it_has_heads():
    scores = caseback.head_scores(tiny.model("lfm2"), "It is May it is May")
    assert scores.block.values.tolist() == [1, 3]
    assert scores.induction.notnull().all()
    with pytest.raises(caseback.UnsupportedError, match=r"it is at \[1, 3\]"):
        caseback.attention_patterns(tiny.model("lfm2"), "It is", blocks=[0])


@pytest.mark.parametrize(
    ("name", "back"), [("induction", 19), ("duplicate_token", 20), ("previous_token", 1), ("first_token", 99)]
)
def test_a_planted_head_scores_on_its_own_kind_alone(name, back):
    pattern = np.eye(40)[np.maximum(np.arange(40) - back, 0)]
    scores = pattern_scores(pattern, tuple(range(20)) * 2)
    assert scores.pop(name) == 1
    assert max(score for other, score in scores.items() if other != "first_token") <= 0.05


def test_untrained_heads_have_no_high_score():
    scores = caseback.head_scores(tiny.model("llama"))
    assert scores.sizes == {"prompt": 8, "block": 4, "head": 4}
    assert scores.mean("prompt").to_dataarray().max() < 0.15


def test_a_prompt_with_no_repeat_has_no_induction_score():
    scores = caseback.head_scores(tiny.model("llama"), "The capital of France")
    assert scores.induction.isnull().all() and scores.previous_token.notnull().all()


def test_random_runs_fit_the_context_and_hold_no_control_token():
    model = caseback.load(tiny.network("gpt2", max_position_embeddings=32), tiny.tokenizer(), bos=True)
    for prompt in repeated_tokens(model, 200, 48, np.random.default_rng(0)):
        assert prompt.ids[0] == 0 and prompt.ids[1:16] == prompt.ids[16:]
        assert len(set(prompt.ids)) == 16


def test_gpt2_has_its_known_heads(gpt2):
    scores = caseback.head_scores(gpt2)
    assert set(strongest(scores.induction, 5)) == {(5, 1), (5, 5), (6, 9), (7, 2), (7, 10)}
    assert strongest(scores.previous_token, 1) == [(4, 11)]
    assert scores.induction.sel(block=5, head=5).mean() == pytest.approx(0.94, abs=0.03)
    assert scores.previous_token.sel(block=4, head=11).mean() == pytest.approx(0.99, abs=0.02)
