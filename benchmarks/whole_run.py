"""A whole quick run, from the command to the page, beside the first release's. It needs the git history.

A plan of format 1 has that release's claims and budgets. Today's plan, with its controls, is timed too.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import seconds, verdict

NAME, RELEASE, TARGET = "HuggingFaceTB/SmolLM2-135M", "e25e9fd", 1.25
ROOT = Path(__file__).parents[1]


def released_source(folder):
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=ROOT, check=True, capture_output=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder / "src"


def timed_run(source, flags):
    """Its seconds and its verdicts. Nothing is kept from another run, so each one tunes its kernel."""
    with TemporaryDirectory() as scratch:
        command = [sys.executable, "-c", "from caseback.cli.main import app; app()", "run", NAME, "--quick"]
        command += ["--out", f"{scratch}/run", *flags]
        environment = os.environ | {"PYTHONPATH": str(source), "CASEBACK_CACHE": f"{scratch}/cache"}
        taken, _ = seconds(lambda: subprocess.run(command, env=environment, check=True, capture_output=True))
        findings = json.loads(Path(scratch, "run", "findings.json").read_bytes())["findings"]
    return taken, {finding["id"]: finding["verdict"] for finding in findings}


def main(rounds=3):
    with TemporaryDirectory() as scratch:
        (plan := Path(scratch, "plan.toml")).write_text("format = 1\n")
        sides = {
            "one process": (ROOT / "src", ["--plan", str(plan), "--workers", "1"]),
            RELEASE: (released_source(Path(scratch)), []),
            "format 1": (ROOT / "src", ["--plan", str(plan)]),
            "today's plan": (ROOT / "src", []),
        }
        times, verdicts = {side: [] for side in sides}, {}
        for turn in range(rounds):
            # A machine's speed drifts. Sides that are compared are neighbours, and take turns to go first.
            for side in reversed(sides) if turn % 2 else sides:
                taken, verdicts[side] = timed_run(*sides[side])
                times[side].append(taken)
                print(f"  {side}: {taken:.0f} s, {len(verdicts[side])} claims", flush=True)
            assert verdicts["format 1"] == verdicts["one process"] == verdicts[RELEASE]
    print(f"a quick run of {NAME}, against {RELEASE}")
    for side in ("format 1", "one process"):
        print(f"  {side}: {verdict(np.divide(times[RELEASE], times[side]), TARGET)}")
    costs = np.divide(times["today's plan"], times["format 1"])
    print(f"today's plan takes {median(costs):.3g} times as long ({min(costs):.3g} to {max(costs):.3g})")
