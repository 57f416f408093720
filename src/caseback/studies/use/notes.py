"""Where a swap decides the answer, what the model cannot add, and the trials behind each claim."""

from collections.abc import Mapping
from dataclasses import replace

from caseback.claims.findings import Finding
from caseback.store.setup import Setup
from caseback.studies.cycle_notes import failed_gates
from caseback.studies.notes import Landmark, Notes
from caseback.studies.study import Analysis
from caseback.studies.use.kinds import JUDGED
from caseback.studies.use.tables import Tables

_HEADINGS = {"answer": "unedited answer", "k": "steps pushed", "outcome": "the answer"}


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """The first cycle whose swap is supported is marked, at the depth where that was tested."""
    landmarks, prompts = [], {}
    for name, edited in analysis.tables.cycles.items():
        if edited is None:
            continue
        trials = edited.trials
        for test, kind in JUDGED.items():
            if len(counted := trials[(trials.test == test) & (trials.edit == kind.name)]):
                prompts[f"use.{test}.{name}"] = counted[["text", *_HEADINGS]].rename(columns=_HEADINGS)
        if findings[f"use.span.{name}"].verdict == "supported":
            label = f"Swapping {name.replace('_', ' ')} changes the answer"
            landmarks.append(
                Landmark(f"use.span.{name}", label, sorted(edited.depths), "depth", only_tested=True)
            )
    return replace(failed_gates(setup, findings), landmarks=landmarks[:1], prompts=prompts)
