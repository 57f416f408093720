"""Where a direction steers the model, and the prompts that were steered."""

from collections.abc import Mapping

from caseback.claims.findings import Finding
from caseback.store.setup import Setup
from caseback.studies.notes import Landmark, Notes
from caseback.studies.steering.tables import Tables
from caseback.studies.study import Analysis


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """The first contrast whose claim is supported is marked, at the block where it was tested."""
    contrasts = analysis.tables.contrasts
    landmarks = [
        Landmark(contrast.id, f"A push steers {name.replace('_', ' ')}", [contrast.middle], only_tested=True)
        for name, contrast in contrasts.items()
        if findings[contrast.id].verdict == "supported"
    ]
    prompts = {
        contrast.id: contrast.prompts.rename(columns={"prompt": "text"}) for contrast in contrasts.values()
    }
    return Notes(landmarks[:1], prompts=prompts)
