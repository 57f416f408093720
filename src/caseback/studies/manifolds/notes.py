"""Where the number line is in place, and each set's own sentences."""

from collections.abc import Mapping

import pandas as pd

from caseback.claims.findings import Finding
from caseback.store.setup import Setup
from caseback.studies.manifolds.design import NUMBERS
from caseback.studies.manifolds.tables import Tables
from caseback.studies.notes import Landmark, Notes
from caseback.studies.study import Analysis


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """The line is marked only if its claim is supported."""
    captured, numbers = setup.captures["manifolds"], analysis.tables.numbers
    landmarks = []
    if numbers and findings[numbers.id].verdict == "supported":
        built = findings[numbers.id].details["built"]
        assert isinstance(built, int)
        landmarks.append(Landmark(numbers.id, "Numbers first lie on a line", [built], "depth"))
    sentences = pd.DataFrame({"text": captured.prompt_text.values, "word": captured.word.values})
    prompts = {
        id: sentences[captured["set"].values == (claim.subject or NUMBERS)]
        for id, claim in setup.claims.items()
    }
    return Notes(landmarks, prompts=prompts)
