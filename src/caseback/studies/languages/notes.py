"""The languages in which the model cannot add, and the prompts that each claim counts."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from caseback.claims.findings import Finding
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
    for code, language in analysis.tables.languages.items():
        if (rings := language.rings) is None:
            continue
        asked = rings.reading.english.table
        for kind, judged in rings.judged.items():
            hands, finding = judged.hands, findings[f"languages.{kind}.{code}"]
            landing = np.array(rings.english)[hands.landed(judged.depths)]
            prompts[finding.id] = listed(hands.table, {"depth": judged.depths, "lands on": landing})
            if all(gate.met for gate in finding.gates.values()):
                continue
            accuracy = rings.reading.accuracy[hands.table.steps.unique()]
            if example := first_wrong(asked[asked.steps == accuracy.idxmax()]):
                examples[finding.id] = example
            if kind == "computed" and not finding.gates["answered"].met:
                word = hedge(accuracy.max(), hands.count)
                failure = _Failure(finding.id, language.name, word)
                failing.setdefault(str(finding.details["cycle"]), []).append(failure)
    cannot = {
        failure.claim: _task(cycle, failures) for cycle, failures in failing.items() for failure in failures
    }
    return Notes(cannot=cannot, examples=examples, prompts=prompts)


def _task(cycle: str, failures: list[_Failure]) -> str:
    """One phrase for them all, as in "work out later days in Spanish or French"."""
    *others, last = (failure.language for failure in failures)
    languages = f"{', '.join(others)} or {last}" if others else last
    return f"{max(failure.hedge for failure in failures)}work out later {cycle} in {languages}"
