"""The languages in which the model cannot add, and the prompts that each claim counts."""

from collections.abc import Mapping

import numpy as np

from caseback.claims.findings import Finding
from caseback.clocks.steps import PLAIN
from caseback.store.setup import Setup
from caseback.studies.cycle_notes import adding, first_wrong, listed
from caseback.studies.languages.tables import Tables
from caseback.studies.notes import Notes
from caseback.studies.study import Analysis


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """The example is of the shift that the model answers best."""
    cannot, examples, prompts = {}, {}, {}
    for code, own in analysis.tables.languages.items():
        if (rings := own.rings) is None:
            continue
        hands, computed = rings.reading.english, findings[f"languages.computed.{code}"]
        every = listed(hands.table, {"lands on": np.array(rings.english)[hands.landed(rings.depth)]})
        prompts[f"languages.stated.{code}"] = every[hands.table.steps == PLAIN]
        prompts[computed.id] = every[hands.table.steps.isin(rings.computed)]
        if (gate := computed.gates.get("answered")) and not gate.met:
            cannot[computed.id] = f"{adding(str(computed.details['cycle']), gate.value)} in {own.name}"
            best = rings.reading.accuracy[rings.computed].idxmax()
            if example := first_wrong(hands.table[hands.table.steps == best]):
                examples[computed.id] = example
    return Notes(cannot=cannot, examples=examples, prompts=prompts)
