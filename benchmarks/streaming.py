"""Ten times the text, against the time and the peak memory that `residual_statistics` takes.

A process never lowers its peak, so each size runs in a fresh one.
"""

import warnings
from functools import partial
from statistics import median

import caseback
from benchmarks.timing import fresh_process, peak_megabytes, seconds
from caseback.methods.residual import FewTokensWarning

MODEL = "HuggingFaceTB/SmolLM2-135M"
TOKENS = 3048  # 24 windows; ten times as many is the full plan
MOST_TIME, MOST_MEMORY = 11, 1.2


def measure(name, tokens):
    """Seconds, not counting the load, and the process's peak resident memory in MB."""
    warnings.simplefilter("ignore", FewTokensWarning)
    model = caseback.load(name)
    elapsed, statistics = seconds(partial(caseback.residual_statistics, model, tokens=tokens))
    assert statistics.tokens.sum() >= tokens, "The text ran out."
    return elapsed, peak_megabytes()


def alone(name, tokens):
    with fresh_process() as pool:
        return pool.submit(measure, name, tokens).result()


def main(name=MODEL, tokens=TOKENS):
    # The short run comes before and after, so that a drifting machine slows both sizes alike.
    before, long, after = (alone(name, size) for size in (tokens, 10 * tokens, tokens))
    for index, (what, unit, most) in enumerate(
        (("time", "s", MOST_TIME), ("peak memory", "MB", MOST_MEMORY))
    ):
        short = median([before[index], after[index]])
        ratio = long[index] / short
        print(
            f"streaming, {what} for {10 * tokens:,} tokens over {tokens:,}, {name}: {ratio:.2f}×; "
            f"{long[index]:,.1f} {unit} against {short:,.1f} {unit}; "
            f"target at most {most}× {'met' if ratio <= most else 'MISSED'}",
            flush=True,
        )
