"""Where the answer arrives, and each claim's own prompts."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from caseback.claims.findings import Finding
from caseback.store.setup import Setup
from caseback.studies.lens.analyse import held_out
from caseback.studies.lens.tables import Tables
from caseback.studies.notes import Example, Landmark, Notes
from caseback.studies.study import Analysis


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """The landmark spans the depths at which the middle half of the answers arrive."""
    tables, read = analysis.tables, analysis.tables.read
    right, wrong = np.flatnonzero(read.correct.values), np.flatnonzero(~read.correct.values)
    landmarks, cannot, examples = [], {}, {}
    if len(right):
        first, last = np.quantile(tables.arrived, [0.25, 0.75], method="nearest")
        label = (
            "Answers build up slowly" if findings["lens.sudden"].verdict == "refuted" else "Answers arrive"
        )
        landmarks.append(Landmark("lens.sudden", label, range(first, last + 1), "depth"))
    for id, finding in findings.items():
        if not finding.gates["answered"].met and len(wrong) > len(right):
            cannot[id] = "complete most simple prompts"
            text, said, answer = (read[name].values[wrong[0]] for name in ("prompt_text", "said", "answer"))
            examples[id] = Example(text, f"{said}…", answer)
    answered = pd.DataFrame({"text": read.prompt_text.values[right], "answer": read.answer.values[right]})
    climbs = {"begins at depth": tables.arrived - tables.climbs, "further blocks": tables.climbs}
    prompts = {"lens.sudden": answered.assign(**climbs)}
    if (depth := findings["lens.placeholder"].depth) is not None:
        scored = held_out(read.wording.values[right], setup.rng("halves"))
        leading = {
            f"top token at depth {depth}": read.candidate.values[right, depth, 0],
            "a placeholder": tables.blank[right, depth],
        }
        prompts["lens.placeholder"] = answered.assign(**leading)[scored]
    return Notes(landmarks, cannot, examples, prompts)
