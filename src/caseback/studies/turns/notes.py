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
        landmarks += [
            Landmark(
                f"turns.land.{name}",
                f"The {name.replace('_', ' ')} turn by {timing.label}",
                range(timing.before, timing.after),
            )
            for timing in turns.timings
            if timing.label in map(label, turns.passing)
        ]
        for test, judged in turns.judged.items():
            hands = judged.hands
            results = {
                "depth": judged.depths,
                "lands on": np.array(turns.values)[hands.landed(judged.depths)],
                "turn (°)": np.angle(judged.own(hands.moves), deg=True),
                "radius": np.abs(judged.own(hands.moves)),
                "its wording's steps": judged.own(hands.moved),
                "its wording's weight on the start": judged.own(hands.blend.start),
                "and on the result": judged.own(hands.blend.result),
            }
            id = f"turns.{test}.{name}"
            prompts[id] = listed(hands.table, None if findings[id].depth is None else results)
    return replace(failed_gates(setup, findings), landmarks=landmarks[:1], prompts=prompts)
