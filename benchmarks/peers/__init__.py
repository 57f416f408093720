"""The same work in Caseback, nnsight and TransformerLens, in turns. It needs all three installed."""

import os
from contextlib import ExitStack
from importlib.metadata import version
from statistics import median

import numpy as np

from benchmarks.peers import process, work
from benchmarks.timing import best_product_rate, fresh_process, verdict

MODELS = ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M")
PEERS = ("nnsight", "transformer_lens")
# Each piece of work: what makes its inputs, and the ratio to reach.
WORK = {
    "state": (work.pairs, 20),
    "head": (work.pairs, 10),
    "swaps": (work.swaps, 30),
    "residual": (work.windows, 1.3),
}
EXPERT = {"state": 2, "head": 2}  # the ratio to reach against a user who skips work by hand
ROUNDS, SHARE, CLOSE = 3, 0.7, 1.25


def main(models=MODELS, names=tuple(WORK)):
    import caseback

    os.environ["TQDM_DISABLE"] = "1"
    print(", ".join(f"{package} {version(package)}" for package in (*PEERS, "transformers")))
    for name in models:
        model = caseback.load(name, dtype="float32", device="cpu")
        for what in names:
            race(name, what, WORK[what][0](model))


def race(model, what, inputs):
    with ExitStack() as stack:
        always = ["caseback", *(["expert"] if what in EXPERT else [])]
        pools = {library: stack.enter_context(fresh_process()) for library in (*always, *PEERS)}
        for started in [pool.submit(process.start, library, model, what) for library, pool in pools.items()]:
            started.result()
        times, results, peaks, rates = {library: [] for library in pools}, {}, {}, []
        close = list(PEERS)
        for _ in range(ROUNDS):
            for library in (*always, *close):
                elapsed, results[library], peaks[library] = (
                    pools[library].submit(process.timed, inputs).result()
                )
                np.testing.assert_allclose(results[library], results["caseback"], atol=2e-3, rtol=1e-4)
                times[library].append(elapsed)
            # A peer that is clearly the slower is not worth more minutes.
            best = min(median(times[peer]) for peer in close)
            close = [peer for peer in close if median(times[peer]) <= CLOSE * best]
            rates.append(best_product_rate())
        stock = pools["caseback"].submit(process.with_stock_kernel, inputs).result()
        tuning, flops, spent = pools["caseback"].submit(process.profiled, inputs).result()
    peer = min(close, key=lambda library: median(times[library]))
    ratios, own = np.divide(times[peer], times["caseback"]), median(times["caseback"])
    share = flops / own / max(rates)
    print(f"{what}, {model}, against {peer}: {verdict(ratios, WORK[what][1])}")
    if what in EXPERT:
        print(f"  against the expert: {verdict(np.divide(times['expert'], times['caseback']), EXPERT[what])}")
    for library in pools:
        difference = np.abs(results[library] - results["caseback"]).max()
        taken = median(times[library])
        print(f"  {library}: {taken:.2f} s, {peaks[library]:,.0f} MB, differs by {difference:.0e}")
    print(f"  {tuning}" + (f"; with the stock kernel, {median(times[peer]) / stock:.1f}×" if stock else ""))
    print(
        f"  {flops / own / 1e9:.0f} useful GFLOP/s, {share:.0%} of {max(rates) / 1e9:.0f}; "
        f"target {SHARE:.0%} {'met' if share >= SHARE else 'MISSED'}"
    )
    shares = ", ".join(f"{kind} {part / sum(spent.values()):.0%}" for kind, part in spent.items())
    print(
        f"  time in {shares}; products alone run at {flops / spent['products'] / 1e9:.0f} GFLOP/s", flush=True
    )
