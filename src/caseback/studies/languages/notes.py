"""The languages in which the model cannot add, and the prompts that each claim counts."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from caseback.claims.findings import Finding
from caseback.clocks.steps import PLAIN
from caseback.store.setup import Setup
from caseback.studies.cycle_notes import first_wrong, hedge, listed
from caseback.studies.languages.tables import Tables
from caseback.studies.notes import Notes
from caseback.studies.study import Analysis


class _Failure(NamedTuple):
    claim: str
    language: str
    hedge: str


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """The example is of the shift that the model answers best."""
    examples, prompts = {}, {}
    failing: dict[str, list[_Failure]] = {}  # by cycle
    for code, own in analysis.tables.languages.items():
        if (rings := own.rings) is None:
            continue
        hands, computed = rings.reading.english, findings[f"languages.computed.{code}"]
        every = listed(hands.table, {"lands on": np.array(rings.english)[hands.landed(rings.depth)]})
        prompts[f"languages.stated.{code}"] = every[hands.table.steps == PLAIN]
        prompts[computed.id] = every[hands.table.steps.isin(rings.computed)]
        if (gate := computed.gates.get("answered")) and not gate.met:
            failure = _Failure(computed.id, own.name, hedge(gate.value, hands.count))
            failing.setdefault(str(computed.details["cycle"]), []).append(failure)
            best = rings.reading.accuracy[rings.computed].idxmax()
            if example := first_wrong(hands.table[hands.table.steps == best]):
                examples[computed.id] = example
    cannot = {own.claim: _task(cycle, failures) for cycle, failures in failing.items() for own in failures}
    return Notes(cannot=cannot, examples=examples, prompts=prompts)


def _task(cycle: str, failures: list[_Failure]) -> str:
    """One phrase for them all, as in "work out later days in Spanish or French"."""
    *others, last = (own.language for own in failures)
    languages = f"{', '.join(others)} or {last}" if others else last
    return f"{max(own.hedge for own in failures)}work out later {cycle} in {languages}"
