import numpy as np

from caseback.maths import nulls, orderings, scans

ORDERS = nulls.relabelings(7, np.random.default_rng(0))[:400]


def scores(places):
    """For places [depth, item]."""
    return np.column_stack([orderings.line_scores(at_depth, ORDERS) for at_depth in places])


def test_the_scan_pays_for_its_depths_when_they_are_correlated():
    rng = np.random.default_rng(0)
    runs = [scores(rng.normal(size=7) + rng.normal(size=(8, 7))) for _ in range(150)]
    unpaid = [min(nulls.against_relabelings(column).p for column in run.T) <= 0.05 for run in runs]
    paid = [min(test.p for test in scans.against_maximum(run)) <= 0.05 for run in runs]
    assert np.mean(unpaid) > 0.15
    assert np.mean(paid) <= 0.07


def planted(rng, signal):
    """Scores [relabeling, depth] whose depths differ in their null's mean and spread."""
    noise = rng.normal(size=(2001, 3))
    noise[0] = signal
    return noise * [0.2, 0.01, 0.05] + [0.6, 0.1, 0.3]


def test_each_depth_is_judged_on_its_own_null():
    rng = np.random.default_rng(0)
    scan = scans.scan(planted(rng, [1, 8, 0]), planted(rng, 0), alpha=0.05)
    assert (scan.chosen, scan.holds.tolist()) == (1, [False, True, False])
    assert scan.controls["relabelings"].p == 1 / 2001
    assert 0.1 < scan.bar[1] < 0.18 < 0.8 < scan.bar[0]


def test_structure_that_the_twin_shares_does_not_hold():
    rng = np.random.default_rng(0)
    scan = scans.scan(planted(rng, [0, 8, 0]), planted(rng, [0, 7.5, 0]), alpha=0.05)
    assert scan.controls["relabelings"].p <= 0.05 < scan.controls["twin"].p
    assert not scan.holds.any()


def test_with_no_shared_tokens_a_lucky_twin_need_only_be_led():
    rng = np.random.default_rng(0)
    model, lucky, better = (planted(rng, [0, signal, 0]) for signal in (4, 2, 5))
    assert not scans.scan(model, lucky, alpha=0.05).holds.any()
    assert scans.scan(model, lucky, alpha=0.05, shared=False).holds[1]
    assert not scans.scan(model, better, alpha=0.05, shared=False).holds.any()


def test_a_depth_at_which_every_order_ties_is_no_evidence():
    tied = np.full((50, 1), 0.9)
    tied[0] += 1e-12
    assert scans.against_maximum(tied)[0].p == 1


def test_a_long_lower_tail_does_not_put_the_bar_above_a_perfect_fit():
    rng = np.random.default_rng(0)
    fits, twin = 1 - np.exp(rng.normal(0, [0.05, 1], (2, 2001, 2)))
    fits[0, 1] = 0.99
    plain, logged = (scans.scan(fits, twin, 0.05, scale) for scale in (scans.PLAIN, scans.LOG_ERROR))
    assert logged.bar[1] < 0.99 < 1 < plain.bar[1]
    assert (plain.holds[1], logged.holds[1]) == (False, True)


def test_an_order_that_the_twin_shows_at_another_depth_does_not_hold():
    rng = np.random.default_rng(0)
    model = planted(rng, [0, 9, 0])
    assert scans.scan(model, planted(rng, [0, 0, 0]), alpha=0.05).holds[1]
    scan = scans.scan(model, planted(rng, [9, 0, 0]), alpha=0.05)
    assert scan.controls["twin"].p <= 0.05 and not scan.holds.any()
