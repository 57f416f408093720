"""Ratios of time, taken in turns so that a drifting machine slows both sides alike."""

import time
from statistics import median

import numpy as np
import torch


def seconds(work):
    start = time.perf_counter()
    result = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def compare(title, baseline, caseback, target, rounds=3, tolerance=2e-3):
    """Print how many times as fast `caseback` is as `baseline`. Both return an array, and they must agree."""
    caseback()  # Pages the weights in, for both.
    slow, fast = [], []
    for _ in range(rounds):
        (slow_time, expected), (fast_time, got) = seconds(baseline), seconds(caseback)
        np.testing.assert_allclose(got, expected, atol=tolerance, rtol=0)
        slow.append(slow_time)
        fast.append(fast_time)
    ratios = np.divide(slow, fast)
    print(
        f"{title}: {median(ratios):.1f}× ({ratios.min():.1f} to {ratios.max():.1f}); "
        f"{median(slow):.2f} s against {median(fast):.2f} s; "
        f"largest difference {np.abs(got - expected).max():.0e}; "
        f"target {target}× {'met' if median(ratios) >= target else 'MISSED'}",
        flush=True,
    )
