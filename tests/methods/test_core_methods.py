"""`states`, `score`, `lens` and `patch`, on tiny models."""

import numpy as np
import pytest
import tiny
import torch

import caseback
from caseback.trials import ALL

FRANCE, JAPAN = "The capital of France is", "The capital of Japan is"
PAIR = caseback.Pair(FRANCE, JAPAN, " Paris", " Tokyo")


def stock_logprobs(model, ids):
    with torch.no_grad():
        return model.network.module(torch.tensor([ids])).logits[0].log_softmax(-1).numpy()


def test_states_are_labelled_and_the_last_precedes_the_final_norm():
    model = tiny.model("llama")
    states = model.states([FRANCE, "Today"])
    assert states.sizes == {"prompt": 2, "depth": 5, "width": 32}
    with torch.no_grad():
        stock = model.network.module.model(torch.tensor([model.prompt(FRANCE).ids])).last_hidden_state[0, -1]
        normed = model.network.module.model.norm(torch.tensor(states.sel(prompt=FRANCE, depth=4).values))
    np.testing.assert_allclose(normed, stock, atol=1e-5)
    assert not np.allclose(states[0, -1], stock, atol=0.1)


def test_states_can_be_read_at_any_site_and_position():
    heads = tiny.model("qwen3").states([FRANCE, "The capital"], site="head", positions=ALL)
    assert heads.sizes == {"prompt": 2, "position": 5, "block": 4, "head": 4, "width": 32}
    np.testing.assert_allclose(heads[1, :2], heads[0, :2], atol=1e-5)
    assert heads[1, 2:].isnull().all()


def test_a_score_sums_over_the_whole_answer():
    model = tiny.model("gpt2")
    ids = model.prompt(FRANCE + " the United States").ids
    expected = stock_logprobs(model, ids)[range(4, 7), ids[5:]].sum()
    assert model.score(FRANCE, "the United States").item() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("family", ["gpt2", "gemma2", "cohere", "granite", "opt_post_norm"])
def test_the_lens_at_the_last_depth_is_the_output(family):
    model = tiny.model(family)
    read = caseback.lens(model, FRANCE, " Paris").isel(prompt=0, depth=-1)
    logprobs = stock_logprobs(model, model.prompt(FRANCE).ids)[-1]
    (paris,) = model.tokens.encode(" Paris")
    assert read.top_token.item() == model.tokens.label(logprobs.argmax())
    assert read.top_prob.item() == pytest.approx(np.exp(logprobs.max()), rel=1e-4)
    assert read.entropy.item() == pytest.approx(-np.exp(logprobs) @ logprobs, rel=1e-4)
    assert read.answer_rank.item() == (logprobs >= logprobs[paris]).sum()


def test_the_lens_recomputes_the_norm_for_each_state():
    model = tiny.model("llama")
    network = model.network.module
    with torch.no_grad():
        logits = network.lm_head(network.model.norm(torch.tensor(model.states(FRANCE).values[0])))
    np.testing.assert_allclose(
        caseback.lens(model, FRANCE).top_prob[0], logits.softmax(-1).amax(-1), rtol=1e-4
    )


def test_recovery_runs_from_the_target_to_the_source():
    recovery = caseback.patch(tiny.model("llama"), [PAIR]).recovery[0]
    assert recovery.dims == ("block", "position")
    np.testing.assert_allclose(recovery[:, :3], 0, atol=1e-5)
    np.testing.assert_allclose(recovery[-1], [0, 0, 0, 0, 1], atol=1e-4)


@pytest.mark.parametrize("answers", [(" Paris", " the United States"), (" 42", " 17"), (" 42", " 47")])
def test_answers_of_several_tokens_are_compared_whole(answers):
    model = tiny.model("llama")
    patched = caseback.patch(model, caseback.Pair(FRANCE, JAPAN, *answers))
    for side, prompt in (("source", FRANCE), ("target", JAPAN)):
        first, second = model.score(prompt, answers).values
        assert patched[side].item() == pytest.approx(first - second, abs=1e-4)


def test_subjects_of_unequal_length_meet_at_their_last_token():
    model = tiny.model("llama")
    pair = caseback.Pair(JAPAN, "The capital of the United States is", " Tokyo", " Washington")
    patched = caseback.patch(model, pair).isel(pair=0)
    assert patched.token.values.tolist() == ["The", " capital", " of", " States", " is"]
    assert patched.role.values.tolist()[3:] == ["subject end", "last"]
    assert patched.recovery[-1, -1].item() == pytest.approx(1, abs=1e-4)
    with pytest.raises(caseback.CasebackError, match="no counterpart"):
        caseback.patch(model, pair, position=3)


def test_a_user_s_metric_replaces_the_logit_difference():
    model = tiny.model("llama")
    (paris,), (tokyo,) = map(model.tokens.encode, (" Paris", " Tokyo"))
    doubled = caseback.patch(model, PAIR, "mlp", metric=lambda logits, _: 2 * (logits[paris] - logits[tokyo]))
    np.testing.assert_allclose(doubled.metric, 2 * caseback.patch(model, PAIR, "mlp").logit_diff, atol=1e-4)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: caseback.patch(model, caseback.Pair(FRANCE, FRANCE, " a", " b")), "are the same"),
        (lambda model: caseback.patch(model, caseback.Pair(FRANCE, JAPAN, " a", " a")), "one answer twice"),
        (lambda model: caseback.patch(model, PAIR, metric=lambda *_: 1), "nothing to recover"),
        (lambda model: caseback.patch(model, []), "at least one pair"),
        (lambda model: caseback.patch(model, PAIR, "resid"), "no site 'resid'"),
        (lambda model: caseback.lens(model, []), "at least one prompt"),
        (lambda model: model.states([""]), "at least one character"),
        (lambda model: model.score([FRANCE, JAPAN], [" a", " b", " c"]), "2 prompts and 3 answers"),
    ],
)
def test_nothing_to_measure_is_a_clear_refusal(call, cause):
    with pytest.raises(caseback.CasebackError, match=cause):
        call(tiny.model("llama"))
