"""Ratios of time, taken in turns so that a drifting machine slows both sides alike."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median

import numpy as np
import torch


def seconds(work):
    start = time.perf_counter()
    result = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def peak_megabytes():
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    )


def fresh_process():
    # A spawned child would inherit this process's peak on Linux; one forked from a fresh server does not.
    return ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"))


def best_product_rate():
    """FLOP/s of bare float32 products, at the best size and with the best kernel."""
    from caseback.engine import kernels

    rates = []
    for kernel in ("stock", *kernels.others(torch.float32)):
        for count, width in ((512, 768), (1024, 768), (2048, 1024), (2048, 2048)):
            rows, weight = torch.randn(count, width), torch.randn(2 * width, width)
            tries = [seconds(partial(kernels.product, kernel, rows, weight))[0] for _ in range(6)]
            rates.append(2 * count * weight.numel() / min(tries))
    return max(rates)


def verdict(ratios, target):
    outcome = "met" if median(ratios) >= target else "MISSED"
    return f"{median(ratios):.3g}× ({min(ratios):.3g} to {max(ratios):.3g}); target {target}× {outcome}"


def compare(title, baseline, caseback, target, rounds=3, tolerance=2e-3):
    """Print how many times as fast `caseback` is as `baseline`. Both return an array, and they must agree."""
    caseback()  # Pages the weights in, for both.
    slow, fast = [], []
    for _ in range(rounds):
        (slow_time, expected), (fast_time, got) = seconds(baseline), seconds(caseback)
        np.testing.assert_allclose(got, expected, atol=tolerance, rtol=0)
        slow.append(slow_time)
        fast.append(fast_time)
    print(
        f"{title}: {verdict(np.divide(slow, fast), target)}; "
        f"{median(slow):.2f} s against {median(fast):.2f} s; "
        f"largest difference {np.abs(got - expected).max():.0e}",
        flush=True,
    )
