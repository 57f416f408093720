"""Where the turn is made, what the model cannot add, and the prompts that each claim counts."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from caseback.claims.findings import Finding
from caseback.clocks.steps import label
from caseback.store.setup import Setup
from caseback.studies.cycle_notes import failed_gates, listed
from caseback.studies.notes import Landmark, Notes
from caseback.studies.study import Analysis
from caseback.studies.turns.tables import Tables


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """The first timed turn of a shift that the model answers is marked."""
    landmarks, prompts = [], {}
    for name, cycle in analysis.tables.cycles.items():
        if cycle is None or (turns := cycle.turns) is None:
            continue
        hands, depth = turns.asked, turns.depth
        landmarks += [
            Landmark(
                f"turns.land.{name}",
                f"The {name.replace('_', ' ')} turn by {timing.label}",
                range(timing.before, timing.after),
            )
            for timing in turns.timings
            if timing.label in map(label, turns.passing)
        ]
        results = {
            "lands on": np.array(turns.values)[hands.landed(depth)],
            "turn (°)": np.angle(hands.moves[:, depth], deg=True),
            "radius": np.abs(hands.moves[:, depth]),
        }
        every = listed(hands.table, results)
        for id, finding in findings.items():
            if setup.claims[id].subject == name and "shifts" in finding.details:
                shifts = str(finding.details["shifts"]).split(", ")
                kinds = [steps for steps in hands.accuracy if label(steps) in shifts]
                prompts[id] = every.iloc[hands.shown(kinds, setup.claims[id].gates["shift"])]
    return replace(failed_gates(setup, findings), landmarks=landmarks[:1], prompts=prompts)
