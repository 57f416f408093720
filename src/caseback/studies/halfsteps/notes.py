"""The half steps that each claim counts, or a whole step that the model gets wrong."""

from collections.abc import Mapping

from caseback.claims.findings import Finding
from caseback.store.setup import Setup
from caseback.studies.cycle_notes import first_wrong
from caseback.studies.halfsteps.design import NEIGHBOURS
from caseback.studies.halfsteps.tables import Tables
from caseback.studies.notes import Notes
from caseback.studies.study import Analysis

_QUARTERS = {"quarter": "place of a quarter", "three quarters": "place of three quarters"}


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """A model that fails the gate on these wordings may still add in others, so nothing is said of that."""
    examples, prompts = {}, {}
    for name, shown in analysis.tables.cycles.items():
        if shown is None:
            continue
        id, asked, judged = f"halfsteps.{name}", shown.landings.table, shown.landings.judged
        failed = [gate for gate, result in findings[id].gates.items() if not result.met]
        if ("neighbours" in failed and (example := first_wrong(asked[asked.role.isin(NEIGHBOURS)]))) or (
            "plain" in failed and (example := first_wrong(shown.landings.face.table))
        ):
            examples[id] = example
        if len(counted := judged[judged.counted]):
            prompts[id] = counted[["text", "said", "place", "radius"]]
        if len(graded := counted.dropna(subset="quarter")):
            prompts[f"halfsteps.quarters.{name}"] = graded[["text", *_QUARTERS]].rename(columns=_QUARTERS)
    return Notes(examples=examples, prompts=prompts)
