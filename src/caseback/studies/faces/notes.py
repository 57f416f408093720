"""The plain prompts behind each cycle's face."""

from collections.abc import Mapping

from caseback.claims.findings import Finding
from caseback.clocks.face import Face
from caseback.store.setup import Setup
from caseback.studies.cycle_notes import listed
from caseback.studies.faces.tables import Tables, judged_half
from caseback.studies.notes import Landmark, Notes
from caseback.studies.study import Analysis


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """The first cycle that lies on a ring is marked, at the depth where that was tested."""
    landmarks, prompts = [], {}
    for name, face in analysis.tables.faces.items():
        finding = findings[f"faces.{name}"]
        prompts[finding.id] = listed(judged_half(Face.whole(setup.captures["faces"], name)).table)
        if face and finding.verdict == "supported" and finding.details["ring"]:
            label = f"The {name.replace('_', ' ')} form a clock face"
            landmarks.append(Landmark(finding.id, label, [face.depth], "depth", only_tested=True))
    return Notes(landmarks[:1], prompts=prompts)
