"""The words behind each claim, with the family in which each was placed."""

from collections.abc import Mapping

import pandas as pd

from caseback.claims.findings import Finding
from caseback.store.setup import Setup
from caseback.studies.concepts.tables import Tables
from caseback.studies.notes import Notes
from caseback.studies.study import Analysis


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """The guesses are those of the directions from the first neutral sentence."""
    if (guesses := analysis.tables.guesses) is None:
        return Notes()
    texts = setup.captures["concepts"].prompt_text.values[guesses.index]
    listed = pd.DataFrame({"text": texts}, guesses.index).join(guesses[["word", "family", "guess", "right"]])
    listed = listed.assign(**{name: listed[name].str.replace("_", " ") for name in ("family", "guess")})
    if analysis.tables.rewordings:
        listed = listed.rename(columns={"guess": "guess, from the first neutral sentence"})
    return Notes(prompts={id: listed[guesses.unseen == (id == "concepts.portable")] for id in findings})
