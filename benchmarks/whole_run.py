"""A whole quick run, from the command to the page, beside an earlier commit's. It needs the git history."""

import io
import json
import os
import resource
import subprocess
import sys
import tarfile
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import seconds

NAME, RELEASE = "HuggingFaceTB/SmolLM2-135M", "197cabe"
ROOT = Path(__file__).parents[1]


def released_source(folder):
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=ROOT, check=True, capture_output=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder / "src"


def processor_seconds():
    """Of every process that this one has started and waited for, and of their workers."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed_run(source):
    """Its seconds on each clock, and its verdicts. No cache is shared, so each run tunes its kernel."""
    with TemporaryDirectory() as scratch:
        command = [sys.executable, "-c", "from caseback.cli.main import app; app()", "run", NAME, "--quick"]
        command += ["--out", f"{scratch}/run"]
        environment = os.environ | {"PYTHONPATH": str(source), "CASEBACK_CACHE": f"{scratch}/cache"}
        before = processor_seconds()
        wall, _ = seconds(lambda: subprocess.run(command, env=environment, check=True, capture_output=True))
        taken = {"processor": processor_seconds() - before, "wall": wall}
        findings = json.loads(Path(scratch, "run", "findings.json").read_bytes())["findings"]
    return taken, {finding["id"]: finding["verdict"] for finding in findings}


def main(rounds=3):
    with TemporaryDirectory() as scratch:
        sources = {RELEASE: released_source(Path(scratch)), "today": ROOT / "src"}
        times, verdicts = {side: [] for side in sources}, {}
        for turn in range(rounds):
            # A machine's speed drifts, so the sides take turns to go first.
            for side in reversed(sources) if turn % 2 else sources:
                taken, verdicts[side] = timed_run(sources[side])
                times[side].append(taken)
                print(f"  {side}: {taken['processor']:.0f} s of processor, {taken['wall']:.0f} s", flush=True)
    changed = [id for id, verdict in verdicts[RELEASE].items() if verdicts["today"].get(id) != verdict]
    print(f"a quick run of {NAME}; verdicts that differ from {RELEASE}'s: {', '.join(changed) or 'none'}")
    for clock in ("processor", "wall"):
        then, now = ([taken[clock] for taken in times[side]] for side in sources)
        ratios = np.divide(then, now)
        print(
            f"  {clock} time: {median(then):.0f} s at {RELEASE}, {median(now):.0f} s today; "
            f"{median(ratios):.3g}× ({min(ratios):.3g} to {max(ratios):.3g})"
        )
