"""The fast engine gives what one plain forward pass a trial gives."""

import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from random_trials import largest_difference, random_trials

from caseback.engine import tiles
from caseback.engine.dispatch import Engine
from caseback.engine.settings import Tuning


@pytest.mark.parametrize("family", ["gpt2", "llama", "qwen3"])
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32), count=st.integers(1, 10), batch_tokens=st.sampled_from([1, 7, 30, 1024]))
def test_random_trials_agree(family, seed, count, batch_tokens):
    model = tiny.model(family)
    assert model.engine.name == "fast"
    trials = random_trials(np.random.default_rng(seed), tiny.model(family, "reference"), count)
    fast = Engine(model.network, fast=True, tuning=Tuning(batch_tokens=batch_tokens)).run(trials)
    assert largest_difference(fast, Engine(model.network, fast=False).run(trials)) < 1e-4


@pytest.mark.parametrize("family", ["gpt2", "mistral"])
@pytest.mark.parametrize("sizes", [tiles.CPU_SIZES, tiles.GPU_SIZES, (5, 300)])
def test_prompts_longer_than_a_tile_agree(family, sizes, monkeypatch):
    monkeypatch.setattr(tiles, "CPU_SIZES", sizes)
    model, reference = tiny.model(family), tiny.model(family, "reference")
    trials = random_trials(np.random.default_rng(0), reference, 8, longest=200)
    assert max(len(trial.ids) for trial in trials) > 64
    assert largest_difference(model.run(trials), reference.run(trials)) < 1e-4
