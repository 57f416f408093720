import numpy as np
import pytest

from caseback.maths import between
from caseback.maths.circles import wrap


@pytest.mark.parametrize("lower", [0, 3.0, -3.1])
@pytest.mark.parametrize("gap", [0.5, 2.0, -0.9])
def test_places_are_recovered_across_the_seam_and_beyond_the_neighbours(lower, gap):
    wanted = np.array([-0.4, 0, 0.3, 0.5, 1, 1.4])
    angles = wrap(lower + np.zeros(6)), wrap(lower + wanted * gap), wrap(lower + gap + np.zeros(6))
    assert between.places(*angles) == pytest.approx(wanted)
    assert between.gaps(angles[0], angles[2], 12) == pytest.approx(np.degrees(gap) / 30)


@pytest.mark.parametrize("count", [7, 12])
@pytest.mark.parametrize("independent", [1, 9])
def test_an_even_spread_gives_its_null_and_beats_it_at_most_one_time_in_twenty(count, independent):
    """Nine templates, which are copies of one or are all drawn afresh, each centred as in the study."""
    rng, starts, step = np.random.default_rng(0), np.tile(np.arange(count), 9), 2 * np.pi / count
    points = np.exp(1j * step * (np.arange(count) + rng.random((500, independent, count))))
    half = np.tile(np.angle(points - points.mean(-1, keepdims=True)).reshape(500, -1), 9 // independent)
    spreads = between.places(step * starts, half, step * (starts + 1))
    assert between.in_middle(spreads).mean() == pytest.approx(between.even_share(count), abs=0.02)
    passed = [between.against_even_spread(spread, starts, count, rng).p <= 0.05 for spread in spreads]
    assert np.mean(passed) <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / 500)


def test_seven_start_values_in_the_middle_give_the_least_p():
    control = between.against_even_spread(np.full(7, 0.5), np.arange(7), 7, np.random.default_rng(0))
    assert (control.null, control.p) == (pytest.approx(7 / 12), 1 / 128)
