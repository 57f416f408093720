import numpy as np
import pytest
from scipy import stats

from caseback.maths.spectra import (
    Covariance,
    directions_needed,
    participation_ratio,
    share_needed,
    without_anchors,
)


def streamed(samples, batches=10):
    covariance = Covariance(samples.shape[1])
    for batch in np.array_split(samples, batches):
        covariance.add(batch)
    return covariance


def exact(samples):
    return np.linalg.svd(samples - samples.mean(0, dtype=float), compute_uv=False) ** 2 / len(samples)


def test_the_whole_and_each_half_equal_their_own_decomposition():
    samples = np.random.default_rng(0).normal(3, np.arange(1, 13), (400, 12)).astype(np.float32)
    covariance, batches = streamed(samples), samples.reshape(10, 40, 12)
    np.testing.assert_allclose(covariance.spectrum(), exact(samples), rtol=1e-9)
    for half in (0, 1):
        np.testing.assert_allclose(covariance.spectrum(half), exact(np.vstack(batches[half::2])), rtol=1e-9)


def test_small_directions_survive_a_giant_sample_and_a_distant_mean():
    samples = np.random.default_rng(0).normal(1e4, 1, (400, 12)).astype(np.float32)
    samples[[0, 55]] *= 500
    np.testing.assert_allclose(streamed(samples).spectrum(), exact(samples), rtol=1e-2)


def test_a_planted_subspace_is_found_and_noise_fills_the_space():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(4000, 40))
    planted = rng.normal(size=(4000, 5)) @ stats.ortho_group.rvs(40, random_state=rng)[:5] + 0.01 * noise
    spectra = np.array([streamed(planted).spectrum(), streamed(noise).spectrum()])
    assert directions_needed(spectra).tolist() == [5, 40]
    assert participation_ratio(spectra) == pytest.approx([5, 40], rel=0.02)


def test_a_few_long_states_would_swamp_the_count_and_are_left_out():
    states = np.random.default_rng(0).normal(size=(2000, 40))
    states[::50, 0] += 1000
    assert directions_needed(streamed(states).spectrum()) == 1
    assert len(kept := without_anchors(states)) == 1960 and directions_needed(streamed(kept).spectrum()) == 40


@pytest.mark.parametrize("tokens", [40, 100, 300])
def test_too_few_tokens_alone_never_put_a_wide_stream_under_half(tokens):
    covariance = streamed(np.random.default_rng(0).normal(0, 0.985 ** np.arange(200), (tokens, 200)))
    found = share_needed(covariance.spectrum(), np.array([covariance.spectrum(h) for h in (0, 1)]), tokens)
    assert found.bounds[1] >= directions_needed(0.985 ** (2 * np.arange(200))) / 200 > 0.5


def test_a_constant_needs_no_direction():
    spectrum = streamed(np.ones((20, 3))).spectrum()
    assert directions_needed(spectrum) == participation_ratio(spectrum) == 0


def test_the_interval_covers_the_true_share_from_few_samples():
    rng, variances = np.random.default_rng(0), 0.95 ** np.arange(120)
    truth, covered = directions_needed(variances) / 120, []
    for _ in range(40):
        covariance = streamed(rng.normal(0, np.sqrt(variances), (300, 120)))
        halves = np.array([covariance.spectrum(0), covariance.spectrum(1)])
        low, high = share_needed(covariance.spectrum(), halves, 300).interval
        covered.append(low <= truth <= high and high - low < 0.4)
    assert np.mean(covered) >= 0.9
