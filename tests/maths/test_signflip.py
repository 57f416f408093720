import numpy as np
import pytest
from scipy import stats

from caseback.maths.signflip import against_sign_flips


def test_few_entities_get_the_exact_p():
    rng = np.random.default_rng(0)
    assert against_sign_flips([1, 2, 3, 4, 5], rng).p == 1 / 32
    assert against_sign_flips([-1, -2, -3], rng).p == 1
    assert against_sign_flips([0] * 6, rng).p == 1
    sample = rng.normal(0.5, 1, 9)
    exact = stats.permutation_test([sample], np.mean, permutation_type="samples", alternative="greater")
    assert against_sign_flips(sample, rng).p == pytest.approx(exact.pvalue)


@pytest.mark.parametrize("entities", [7, 30])
def test_a_shift_is_found_and_noise_is_not(entities):
    rng = np.random.default_rng(1)

    def passes(shift):
        return np.mean(
            [against_sign_flips(rng.normal(shift, 1, entities), rng).p <= 0.05 for _ in range(300)]
        )

    assert passes(2) > 0.95
    assert passes(0) < 0.08


def test_many_small_gains_beside_a_few_large_losses_are_not_cleared():
    rng = np.random.default_rng(0)
    skewed = against_sign_flips([0.45] * 10 + [-0.55] * 2, rng)
    assert skewed.p <= 0.05 and not skewed.cleared
    assert against_sign_flips([1] * 6 + [0], rng).cleared
