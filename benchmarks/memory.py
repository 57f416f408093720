"""Memory against what was planned: `python -m benchmarks memory`. It takes about 12 GB."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

import caseback
from benchmarks.attribution import indirect_objects
from benchmarks.scale import save_shape
from benchmarks.timing import fresh_process
from caseback.methods.circuit import edge_graph
from caseback.methods.masks import learn_circuit
from caseback.runs.dry_run import dry_run

MOST_GIGABYTES, MOST_MISS = 4, 0.3
RUNS = [
    ("distilbert/distilgpt2", []),
    ("HuggingFaceTB/SmolLM2-135M", ["--quick"]),
    ("EleutherAI/pythia-160m", ["--quick", "--pairs"]),
]


@contextmanager
def watching(process):
    """The GB that a process and its children hold, 20 times a second. Shared libraries count once."""
    seen, done = [], threading.Event()

    def look():
        with suppress(psutil.Error):
            each = [one.memory_info() for one in (process, *process.children(True))]
            seen.append((sum(one.rss - one.shared for one in each) + max(one.shared for one in each)) / 1e9)

    def watch():
        while not done.wait(0.05):
            look()

    look()
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield seen
    finally:
        done.set()
        watcher.join()


def mask_update(folder, tokens=200):
    """The prompts part at their first token, so none of them is shared."""
    model = caseback.load(folder, untrained=True, dtype="float32", device="cpu")
    weights = sum(weight.nbytes for weight in model.network.module.parameters()) / 1e9
    rng = np.random.default_rng(0)
    pair = caseback.Pair(*rng.integers(100, 40_000, (2, tokens)).tolist(), " yes", " no")
    edges = len(edge_graph(model).sender_of)
    works = {
        "two updates of the mask": lambda: learn_circuit(
            model, [pair], edges // 100, updates=2, attribution=rng.random(edges)
        ),
        "edge attribution": lambda: caseback.attribute(model, [pair]),
    }
    for name, work in works.items():
        with watching(psutil.Process()) as seen:
            work()
        beside = max(seen) - weights
        print(
            f"1.7B shape, one pair of {tokens} tokens, {name}: {beside:.2f} GB beside {weights:.2f} GB of "
            f"weights, with the libraries; at most {MOST_GIGABYTES} GB {_outcome(beside <= MOST_GIGABYTES)}",
            flush=True,
        )


def lens(name="HuggingFaceTB/SmolLM2-360M"):
    model = caseback.load(name, device="cpu")
    for count in (40, 400):
        with watching(psutil.Process()) as seen:
            caseback.lens(model, [source for source, *_ in indirect_objects(count)])
        print(f"{name}, the lens on {count} prompts: {max(seen) - seen[0]:.2f} GB more", flush=True)


def planned(name, flags, scratch):
    """The command, with the workers that it chooses, against its own dry run."""
    pairs = Path(scratch) / "pairs.json"
    fields = ("source", "target", "source_answer", "target_answer")
    pairs.write_text(json.dumps([dict(zip(fields, row, strict=True)) for row in indirect_objects(200)]))
    files = {"pairs": pairs} if "--pairs" in flags else {}
    expected = dry_run(name, quick="--quick" in flags, workers=None, **files).memory.together / 1e9
    command = [Path(sys.executable).with_name("caseback"), "run", name, *flags, *files.values()]
    run = psutil.Popen([*command, "--out", Path(scratch) / "run"], stdout=subprocess.DEVNULL)
    with watching(run) as seen:
        assert run.wait() == 0
    miss = expected / max(seen) - 1
    print(
        f"{name} {' '.join(flags)}: {expected:.2f} GB planned, {max(seen):.2f} GB measured, {miss:+.0%}; "
        f"within {MOST_MISS:.0%} {_outcome(abs(miss) <= MOST_MISS)}",
        flush=True,
    )


def _outcome(is_met):
    return "met" if is_met else "MISSED"


def main():
    with TemporaryDirectory() as folder:
        save_shape("1.7B", folder)
        with fresh_process() as pool:
            pool.submit(mask_update, folder).result()
    with fresh_process() as pool:
        pool.submit(lens).result()
    for name, flags in RUNS:
        with TemporaryDirectory() as scratch:
            planned(name, flags, scratch)
