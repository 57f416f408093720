"""Where a placeholder leads and the answer arrives, and each claim's own prompts."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.findings import Finding
from caseback.claims.plan import Claim
from caseback.store.setup import Setup
from caseback.studies.lens.tables import Tables
from caseback.studies.notes import Example, Landmark, Notes
from caseback.studies.study import Analysis


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """A claim that has too few answers shows a wrong one."""
    tables, read = analysis.tables, analysis.tables.read
    right, kinds = read.correct.values, read.kind.values
    examples = {}
    for id, finding in findings.items():
        kind = setup.claims[id].subject
        wrong = ~right if kind is None else ~right & (kinds == kind)
        if not finding.gates["answered"].met and wrong.sum() > finding.gates["answered"].value:
            examples[id] = _example(read, int(wrong.argmax()))
    cannot = {"lens.sudden": "complete most simple prompts"} if "lens.sudden" in examples else {}
    answered = pd.DataFrame({"text": read.prompt_text.values[right], "answer": read.answer.values[right]})
    climbs = {"begins at depth": tables.arrived - tables.climbs, "further blocks": tables.climbs}
    prompts = {"lens.sudden": answered.assign(**climbs)}
    for row in tables.kinds:
        if best := row.placeholder:
            leading = {
                f"top token at depth {best.depth}": read.candidate.values[row.rows, best.depth, 0],
                "the token that was found": best.leads[:, best.depth],
            }
            prompts[row.claim] = answered[kinds[right] == row.kind].assign(**leading)
    return Notes(_landmarks(tables, findings, setup.claims["lens.sudden"]), cannot, examples, prompts)


def _example(read: xr.Dataset, index: int) -> Example:
    text, said, answer = (read[name].values[index] for name in ("prompt_text", "said", "answer"))
    return Example(text, f"{said}…", answer)


def _landmarks(tables: Tables, findings: Mapping[str, Finding], sudden: Claim) -> list[Landmark]:
    """The depths at which the middle half of the answers arrive, and those of the clearest placeholder."""
    if not tables.answered:
        return []
    first, last = np.quantile(tables.arrived, [0.25, 0.75], method="nearest")
    finding = findings["lens.sudden"]
    is_slow = finding.verdict == "refuted" and "blocks" in finding.refuting(sudden)
    label = "Answers build up slowly" if is_slow else "Answers arrive"
    landmarks = [Landmark("lens.sudden", label, range(first, last + 1), "depth")]
    held = [row for row in tables.kinds if findings[row.claim].verdict == "supported"]
    clearest = max(held, key=lambda row: findings[row.claim].estimate or 0, default=None)
    if clearest and clearest.placeholder:
        label = f"A placeholder leads in {clearest.kind}"
        landmarks.append(Landmark(clearest.claim, label, clearest.placeholder.span, "depth"))
    return landmarks
