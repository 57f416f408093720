"""How far bfloat16 moves the findings of every study: `python -m benchmarks precision`.

It takes about half an hour on two cores that have instructions for bfloat16, and resumes.
"""

from itertools import groupby
from pathlib import Path

import numpy as np

import caseback

RUNS = [("HuggingFaceTB/SmolLM2-360M-Instruct", ("inside", "clocks")), ("openai-community/gpt2", ("task",))]
OUT = Path("runs/precision")


def quick_run(model, suites, dtype):
    return caseback.run(model, suites, OUT / f"{Path(model).name}-{dtype}", quick=True, dtype=dtype)


def report(exact, rounded):
    """For each study, the verdicts that change, and the moves as shares of float32's interval's width."""
    for study, group in groupby(zip(exact, rounded, strict=True), lambda both: both[0].study):
        pairs = list(group)
        moves = [
            abs(b.estimate - a.estimate) / np.ptp(a.interval)
            for a, b in pairs
            if a.interval and b.estimate is not None and 0 < np.ptp(a.interval) < np.inf
        ]
        tested = sum(a.verdict != "untestable" for a, _ in pairs)
        moved = f"{np.median(moves):.0%} at the median, and {max(moves):.0%} at most" if moves else "none"
        print(f"{study}: {tested} of {len(pairs)} claims tested; moves: {moved}")
        for a, b in pairs:
            if a.verdict != b.verdict:
                print(f"  {a.id}: {a.verdict} at {a.estimate}, and in bfloat16 {b.verdict} at {b.estimate}")


def head_sweep(model="distilbert/distilgpt2"):
    pair = caseback.Pair("The capital of France is", "The capital of Japan is", " Paris", " Tokyo")
    swept = (
        caseback.patch(caseback.load(model, dtype=dtype), pair, "head") for dtype in ("float32", "bfloat16")
    )
    exact, rounded = ((found.logit_diff - found.target).values for found in swept)
    print(
        f"{model}: {len(np.unique(rounded))} distinct effects of {rounded.size} heads in bfloat16, off by "
        f"{abs(rounded - exact).mean():.3f} nats on average and {abs(rounded - exact).max():.3f} at most"
    )


def main():
    head_sweep()
    for model, suites in RUNS:
        report(*(quick_run(model, suites, dtype).findings for dtype in ("float32", "bfloat16")))
