"""Whole quick runs, from the command to the page, beside an earlier commit's. It needs the git history."""

import io
import json
import os
import resource
import subprocess
import sys
import tarfile
from collections import Counter
from itertools import cycle, product
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import seconds

RELEASE = "197cabe"
ROOT = Path(__file__).parents[1]
DEMO = "SmolLM2-360M-Instruct"  # The release's demo was its plain quick run.
RUNS = {
    DEMO: [f"HuggingFaceTB/{DEMO}"],
    "SmolLM2-135M": ["HuggingFaceTB/SmolLM2-135M"],
    "pythia-160m on pairs": ["EleutherAI/pythia-160m", "--pairs", "{pairs}"],
}


def released_source(folder):
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=ROOT, check=True, capture_output=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder / "src"


def agreement_file(folder):
    """160 pairs of prompts that differ in the number of the subject."""
    subjects = ["boy", "girl", "farmer", "doctor", "teacher", "pilot", "author", "driver", "guard", "judge"]
    places = product(["near", "behind", "beside", "by"], ["car", "desk", "window", "tree"])
    rows = [
        f"The {subject} {where} the {what},The {subject}s {where} the {what},is,are\n"
        for (where, what), subject in product(places, subjects)
    ]
    (path := folder / "agreement.csv").write_text(
        "source,target,source_answer,target_answer\n" + "".join(rows)
    )
    return path


def processor_seconds():
    """Of every process that this one has started and waited for, and of their workers."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed_run(source, arguments):
    """Its seconds on each clock, and its verdicts. No cache is shared, so each run tunes its kernel."""
    with TemporaryDirectory() as scratch:
        command = [sys.executable, "-c", "from caseback.cli.main import app; app()", "run", *arguments]
        command += ["--quick", "--out", f"{scratch}/run"]
        environment = os.environ | {"PYTHONPATH": str(source), "CASEBACK_CACHE": f"{scratch}/cache"}
        before = processor_seconds()
        wall, _ = seconds(lambda: subprocess.run(command, env=environment, check=True, capture_output=True))
        taken = {"processor": processor_seconds() - before, "wall": wall}
        findings = json.loads(Path(scratch, "run", "findings.json").read_bytes())["findings"]
    return taken, Counter(finding["verdict"] for finding in findings)


def compare(name, sides):
    """One run of each side, in order. `sides` has the source and the arguments of each."""
    print(f"a quick run: {name}")
    times = {}
    for side, (source, arguments) in sides:
        times[side], verdicts = timed_run(source, arguments)
        counts = ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items()))
        print(
            f"  {side}: {times[side]['processor']:.0f} s of processor, {times[side]['wall']:.0f} s; {counts}"
        )
    released = times.pop(RELEASE)
    for side, taken in times.items():
        shares = (f"{taken[clock] / then:.2f} of the {clock} time" for clock, then in released.items())
        print(f"  {side} takes {' and '.join(shares)}", flush=True)


def main():
    with TemporaryDirectory() as scratch:
        release, today = released_source(Path(scratch)), ROOT / "src"
        pairs = agreement_file(Path(scratch))
        # A machine's speed drifts, so the sides take turns to go first.
        for (name, written), order in zip(RUNS.items(), cycle([1, -1])):
            arguments = [argument.format(pairs=pairs) for argument in written]
            sides = [("today", (today, arguments)), (RELEASE, (release, arguments))]
            if name == DEMO:
                sides.append(("today's demo", (today, [*arguments, "--plan", ROOT / "demo.toml"])))
            compare(name, sides[::order])
