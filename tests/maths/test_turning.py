import numpy as np

from caseback.maths import turning


def test_prompts_that_mostly_stay_at_their_start_do_not_clear_the_landing_control():
    starts, rng = np.tile(np.arange(7), 5), np.random.default_rng(0)
    few, most = (
        turning.landing_control((starts + (np.arange(35) < n)) % 7, starts, 1, 7, rng) for n in (14, 21)
    )
    assert few.p <= 0.05 and not few.cleared
    assert most.p <= 0.05 and most.cleared
