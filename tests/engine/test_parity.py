"""The tree and batched executors give what one plain forward pass a trial gives."""

from itertools import pairwise

import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from random_trials import largest_difference, random_trials

import caseback
from caseback.engine import tiles
from caseback.engine.dispatch import Engine
from caseback.engine.settings import Tuning
from caseback.network import attention
from caseback.network.cached_prefix import CachedPrefix
from caseback.trials import Activation, Logits, Patch, Prompt, Site, Trial


@pytest.mark.parametrize(
    ("family", "executor"),
    [
        *((family, "fast") for family in ("gpt2", "llama", "qwen3")),
        *((family, "batched") for family in ("gpt2", "mistral", "bloom", "lfm2")),
    ],
)
@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32), count=st.integers(1, 10), batch_tokens=st.sampled_from([0, 7, 30, 1024]))
def test_random_trials_agree(family, executor, seed, count, batch_tokens):
    reference = tiny.model(family, "reference")
    trials = random_trials(np.random.default_rng(seed), reference, count)
    got = Engine(reference.network, executor, Tuning(batch_tokens=batch_tokens)).run(trials)
    assert largest_difference(got, reference.run(trials)) < 1e-4


@pytest.mark.filterwarnings("ignore::caseback.FallbackWarning")
@pytest.mark.parametrize("family", ["qwen3_5", "qwen3_next", "lfm2", "bloom", "mistral"])
def test_rows_that_go_on_from_the_cache_agree(family, monkeypatch):
    model, reference = tiny.model(family, "batched"), tiny.model(family, "reference")
    assert model.network.resumes and model.network.takes_chunk_size == family.startswith("qwen3")
    rng, shots = np.random.default_rng(0), tuple(range(40, 60))
    prompts = [Prompt("", shots + tuple(rng.integers(100, 200, count).tolist())) for count in (3, 4, 5, 3)]
    places = [Site(kind, level) for kind in ("state", "mlp", "head") for level in model.network.levels(kind)]
    trials = [
        Trial(target, [Logits(), Activation(Site("state", 2), [-2, -1])], [Patch(site, position, source)])
        for source, target in pairwise(prompts)
        for site in places
        for position in (-3, -1)
    ]
    trials += random_trials(rng, reference, 6)
    cached, real = [], CachedPrefix.of
    monkeypatch.setattr(CachedPrefix, "of", lambda network, ids: cached.append(ids) or real(network, ids))
    got = Engine(model.network, "batched", Tuning(batch_tokens=60)).run(trials)
    assert largest_difference(got, reference.run(trials)) < 1e-4
    assert cached[0] == shots


def test_a_cache_that_is_wrong_is_found_out_and_not_used(monkeypatch):
    monkeypatch.setattr(
        CachedPrefix, "of", lambda network, ids, real=CachedPrefix.of: real(network, ids[::-1])
    )
    with pytest.warns(caseback.FallbackWarning, match="go on from the model's cache"):
        model = caseback.load(tiny.network("llama"), tiny.tokenizer(), engine="batched")
    assert model.engine.name == "batched" and not model.network.resumes


@pytest.mark.parametrize("family", ["gpt2", "mistral", "gemma3"])
@pytest.mark.parametrize(("sizes", "long"), [(tiles.CPU_SIZES, 20), (tiles.GPU_SIZES, 1024), ((5, 300), 3)])
def test_prompts_longer_than_a_tile_or_a_chain_agree(family, sizes, long, monkeypatch):
    model, reference = tiny.model(family), tiny.model(family, "reference")
    monkeypatch.setattr(tiles, "CPU_SIZES", sizes)
    monkeypatch.setattr(tiles, "SHORTEST_CHAIN", long)
    monkeypatch.setattr(attention, "LONGEST_TABLE", long)
    trials = random_trials(np.random.default_rng(0), reference, 8, longest=200)
    assert max(len(trial.ids) for trial in trials) > 64 and model.engine.name == "fast"
    assert largest_difference(model.run(trials), reference.run(trials)) < 1e-4
