"""The tree and batched executors give what one plain forward pass a trial gives."""

import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from random_trials import largest_difference, random_trials

from caseback.engine import tiles
from caseback.engine.dispatch import Engine
from caseback.engine.settings import Tuning
from caseback.network import attention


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
