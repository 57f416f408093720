"""Texts that are written in batches are those that are written one at a time."""

import warnings

import numpy as np
import pytest
import tiny
import torch

import caseback
from caseback.engine import lanes
from caseback.engine.settings import Tuning
from caseback.maths.sampling import sampled
from caseback.trials import ALL, Add, Patch, Replace, Rotate, Site, Subspace, Top, Trial

LONG = "The capital of the United States is Washington the capital of France is"
PROMPTS = [LONG, "It", "The capital of Spain is", "Today it is Monday"]
QUICK = ("gpt2", "gemma2", "lfm2")
FAMILIES = [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in tiny.FAMILIES]
VECTOR = np.random.default_rng(0).normal(size=32)


def work_of(model, *args, **options):
    work = []
    with model.engine.reporting(work.append):
        caseback.generate(model, *args, **options)
    return work


@pytest.mark.parametrize("family", FAMILIES)
def test_padded_and_forked_texts_equal_plain_passes(family):
    model = tiny.model(family)
    vector = np.random.default_rng(0).normal(size=model.network.width(Site("state", 0)))
    options = {"doses": [0, 0.5, -0.5], "tokens": 4, "temperature": 0.5, "samples": 2}
    got = caseback.generate(model, PROMPTS[:3], vector, **options)
    wanted = caseback.generate(tiny.model(family, "reference"), PROMPTS[:3], vector, **options)
    assert got.values.tolist() == wanted.values.tolist()
    assert len(set(got.values.flat)) > 6


@pytest.mark.parametrize("engine", ["fast", "batched"])
def test_every_kind_of_edit_is_made_in_a_batch(engine):
    model, plain = tiny.model("llama", engine), tiny.model("llama", "reference")
    plane = Subspace(np.random.default_rng(1).normal(size=(32, 2)))
    prompts, before = [LONG, *PROMPTS[2:]], None
    for edits in (
        [],
        [Replace(Site("head", 1, (0, 2)), ALL, VECTOR[:16]), Add(Site("head", 1, 2), -1, 3 * VECTOR[:8])],
        [Add(Site("state", 1), [2, -1], np.stack([VECTOR, -VECTOR]))],
        [Patch(Site("mlp", 0), -1, model.prompt("It is March")), Rotate(Site("state", 2), [1, -1], plane, 2)],
        [Rotate(Site("state", 2), ALL, plane, 2)],
    ):
        got = caseback.generate(model, prompts, edits=edits, tokens=3).values.tolist()
        ids = [list(model.prompt(prompt).ids) for prompt in prompts]
        assert got == [model.tokens.text(greedy(plain, row, edits, 3)) for row in ids] != before
        before = got


def greedy(model, ids, edits, count):
    prompt, new = model.prompt(ids), ()
    for _ in range(count):
        ((top,),) = model.run(Trial(prompt, Top(1, len(ids) + len(new) - 1), edits, new))
        new += (top.item(),)
    return new


def test_samples_do_not_depend_on_how_texts_fall_into_batches():
    model, options = tiny.model("llama"), {"tokens": 4, "temperature": 1.0, "top_p": 0.9, "samples": 2}
    together = caseback.generate(model, PROMPTS, **options).values.tolist()
    with model.engine.tuned_as(Tuning(batch_tokens=24)):
        assert caseback.generate(model, PROMPTS[::-1], **options).values.tolist() == together[::-1]
    assert caseback.generate(model, PROMPTS[2], **options).values.tolist() == together[2:3]


def test_a_prompt_is_run_once_for_all_of_its_doses_and_controls():
    model = tiny.model("llama")
    length = len(model.prompt(LONG).ids)
    work = work_of(model, LONG, VECTOR, doses=[0, 0.1, 0.2], control=3, tokens=2)
    assert work[-3:] == [length - 1, 9, 9]  # Before that, the length of a dose is measured.


def test_a_text_that_has_ended_leaves_the_batch():
    model = tiny.model("gpt2")
    ending = model.network.unembedding.weight.detach().numpy()[model.tokens.tokenizer.eos_token_id]
    options = {"doses": [20, 0], "block": 3, "tokens": 3}
    assert work_of(model, "It is", ending, **options)[-3:] == [4, 1, 1]
    ended, whole = caseback.generate(model, "It is", ending, **options).values[0]
    assert ended == "" and whole == caseback.generate(model, "It is", tokens=3).item()


def test_a_model_that_misreads_padding_is_caught(monkeypatch):
    wanted = caseback.generate(tiny.model("gpt2"), PROMPTS, tokens=3)
    monkeypatch.setattr(lanes.Lanes, "_padding", lambda *_: {})
    with pytest.warns(caseback.FallbackWarning, match="only prompts of one length"):
        got = caseback.generate(caseback.load(tiny.network("gpt2"), tiny.tokenizer()), PROMPTS, tokens=3)
    assert got.values.tolist() == wanted.values.tolist()


def test_a_batch_that_does_not_fit_is_halved():
    network, options = tiny.network("llama"), {"tokens": 3, "temperature": 1.0}
    limit = [np.inf]

    def see(states):
        if len(states) > limit[0] and states.shape[1] == 1:
            raise torch.OutOfMemoryError("out of memory")

    tiny.watch(network.model.layers[1], see)
    model = caseback.load(network, tiny.tokenizer())
    wanted, limit[0] = caseback.generate(model, PROMPTS, **options), 1
    with pytest.warns(caseback.FallbackWarning, match="Memory ran out"):
        assert caseback.generate(model, PROMPTS, **options).values.tolist() == wanted.values.tolist()
    limit[0] = 0
    with warnings.catch_warnings(action="ignore"), pytest.raises(caseback.CasebackError, match="not fit"):
        caseback.generate(model, PROMPTS, **options)


@pytest.mark.parametrize("top_p", [1, 0.9, 0.3])
def test_a_seed_draws_what_sorting_and_numpy_s_gumbel_noise_draw(top_p):
    for seed in range(100):
        logits = np.random.default_rng([seed, 1]).normal(size=40).round(1)  # Some are tied.
        order = np.argsort(-logits, kind="stable")
        shares = np.exp(logits[order]) / np.exp(logits).sum()
        noisy = logits + np.random.default_rng(seed).gumbel(size=40)
        noisy[order[np.cumsum(shares) - shares >= top_p]] = -np.inf
        assert sampled(logits, 1, top_p, np.random.default_rng(seed)) == noisy.argmax()
