"""The plain prompts behind each cycle's face."""

from collections.abc import Mapping

from caseback.claims.findings import Finding
from caseback.clocks.face import Face
from caseback.store.setup import Setup
from caseback.studies.cycle_notes import first_wrong, listed
from caseback.studies.faces.tables import Tables
from caseback.studies.notes import Landmark, Notes
from caseback.studies.study import Analysis


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """The first cycle that lies on a ring is marked, at the depth where that was tested."""
    landmarks, prompts, examples = [], {}, {}
    for name, face in analysis.tables.faces.items():
        finding, table = findings[f"faces.{name}"], Face.of(setup.captures["faces"], name).table
        prompts[finding.id] = listed(table)
        if not finding.gates["plain"].met and (example := first_wrong(table)):
            examples[finding.id] = example
        if face and finding.verdict == "supported":
            label = f"The {name.replace('_', ' ')} form a clock face"
            landmarks.append(Landmark(finding.id, label, [face.depth], "depth", only_tested=True))
    return Notes(landmarks[:1], examples=examples, prompts=prompts)
