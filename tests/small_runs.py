"""Runs of two studies, each with a twin, that take a second or two on a tiny model."""

from functools import partial

from caseback.runs.runner import run

PLAN = {
    "lens": {"settings": {"text_positions": 64}},
    "faces": {"settings": {"examples": 2}, "cycles": {"hours": False}},
}
CAPTURES = {"lens", "lens.twin", "faces", "faces.twin"}
small_run = partial(run, studies=["lens", "faces"], quick=True, plan=PLAN, progress=False)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def digests(finished):
    return {name: record.sha256 for name, record in finished.manifest.captures.items()}
