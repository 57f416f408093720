"""Where the fact moves and by which head, and the patches behind each claim."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.findings import Finding
from caseback.store.setup import Setup
from caseback.studies.facts.sweeps import Sweeps
from caseback.studies.facts.tables import Tables
from caseback.studies.notes import Example, Landmark, Notes
from caseback.studies.study import Analysis


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """A model cannot recall the facts if the gate fails and most of its first choices are wrong."""
    captured, patched = setup.captures["facts"], analysis.tables.patched
    wrong = np.flatnonzero(~captured.ranked_first.values)
    cannot, examples = {}, {}
    for id, finding in findings.items():
        if not finding.gates["subjects"].met and 2 * len(wrong) > captured.sizes["subject"]:
            cannot[id] = "pick out the answers to these facts"
            examples[id] = Example(
                *(captured[n].values[wrong[0]] for n in ("subject_text", "best_answer", "answer"))
            )
    if patched is None:
        return Notes(cannot=cannot, examples=examples)
    sweeps, landmarks = patched.source, []
    if patched.handoff is not None:
        landmarks.append(Landmark("facts.handoff", "A fact reaches the last token", [patched.handoff]))
    if "head" in findings["facts.mover_head"].details:
        head = sweeps.best_head(sweeps.choosing)
        landmarks.append(Landmark("facts.mover_head", "The head that moves facts most", heads=[head]))
    return Notes(landmarks, cannot, examples, _prompts(sweeps, analysis.rows["pair"], findings))


def _prompts(sweeps: Sweeps, pairs: xr.Dataset, findings: Mapping[str, Finding]) -> dict[str, pd.DataFrame]:
    captured, used, prompts = sweeps.captured, pairs.isel(pair=pairs.usable.values), {}

    def listed(patches: np.ndarray, recoveries: dict[str, np.ndarray]) -> pd.DataFrame:
        return pd.DataFrame(
            {"text": used.target_text.values, "patched from": used.source.values} | recoveries
        )[patches]

    def beside_donor(real: np.ndarray, donated: np.ndarray) -> dict[str, np.ndarray]:
        return {"recovery": real} | ({"from a third subject": donated} if np.isfinite(donated).any() else {})

    if (held_at := findings["facts.handoff"].details.get("held_at")) is not None:
        recoveries = {
            f"last token, block {sweeps.handoff}": sweeps.last[:, sweeps.handoff],
            f"subject, block {held_at}": sweeps.subject[:, int(held_at)],
        }
        prompts["facts.handoff"] = listed(sweeps.moving, recoveries)
    for id, sweep, patches in (
        ("facts.attention_moves", "attention", sweeps.dissected),
        ("facts.mlp_computes", "mlp_window", sweeps.scoring),
    ):
        if (peak := findings[id].details.get("peak")) is not None:
            recoveries = beside_donor(sweeps.at(sweep)[:, int(peak)], sweeps.donated(sweep, int(peak)))
            prompts[id] = listed(patches & sweeps.moving, recoveries)
    if "first_writes" in captured:
        recoveries = beside_donor(captured.first_writes.values, sweeps.donated("first_writes"))
        prompts["facts.first_block"] = listed(sweeps.dissected, recoveries)
    if "head" in findings["facts.mover_head"].details:
        recoveries = beside_donor(sweeps.of_head(sweeps.best_head(sweeps.choosing)), sweeps.donated("head"))
        prompts["facts.mover_head"] = listed(sweeps.scoring, recoveries)
        ranked = {
            "text": captured.subject_text.values,
            "answer": captured.answer.values,
            "still first without the head": captured.ablated_first.values[:, 0],
        }
        prompts["facts.bottleneck"] = pd.DataFrame(ranked)[(captured.held_out & captured.ranked_first).values]
    return prompts
