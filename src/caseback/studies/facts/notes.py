"""Where each relation's fact moves and by which head, and the patches behind each claim."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.findings import Finding
from caseback.store.setup import Setup
from caseback.studies.facts import movers
from caseback.studies.facts.sweeps import Sweeps
from caseback.studies.facts.tables import Tables
from caseback.studies.notes import Example, Landmark, Notes
from caseback.studies.study import Analysis


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """A model cannot recall some facts if their gate fails and most of its first choices are wrong."""
    captured, tables = setup.captures["facts"], analysis.tables
    cannot, examples = {}, {}
    for id, finding in findings.items():
        relation = setup.claims[id].subject
        asked = np.flatnonzero((captured.relation.values == relation) | (relation is None))
        wrong = asked[~captured.ranked_first.values[asked]]
        if 2 * len(wrong) > len(asked) and not finding.gates["subjects"].met:
            cannot[id] = "pick out the answers to these facts"
            examples[id] = Example(
                *(captured[n].values[wrong[0]] for n in ("subject_text", "best_answer", "answer"))
            )
    if tables.patched is None:
        return Notes(cannot=cannot, examples=examples)
    sweeps, landmarks = tables.patched.source, []
    # The picture of the stack has room for one relation.
    for name in [
        name for name in sweeps.names if findings[tables.claims[name].handoff].gates["subjects"].met
    ][:1]:
        claims = tables.claims[name]
        if name in sweeps.handoffs:
            landmarks.append(
                Landmark(claims.handoff, "A fact reaches the last token", [sweeps.handoffs[name]])
            )
        if "head" in findings[claims.mover].details:
            heads = movers.heads_of(sweeps, name)
            landmarks.append(Landmark(claims.mover, "The head that moves facts most", heads=heads))
    return Notes(landmarks, cannot, examples, _prompts(sweeps, tables, analysis.rows["pair"], findings))


def _prompts(
    sweeps: Sweeps, tables: Tables, pairs: xr.Dataset, findings: Mapping[str, Finding]
) -> dict[str, pd.DataFrame]:
    captured, used, prompts = sweeps.captured, pairs.isel(pair=pairs.usable.values), {}
    patches = pd.DataFrame({"text": used.target_text.values, "patched from": used.source.values})

    def beside_donor(real: np.ndarray, donated: np.ndarray, among: np.ndarray | bool = True) -> pd.DataFrame:
        listed = patches.assign(recovery=real, **{"from a third subject": donated})
        return listed[among & np.isfinite(real)].dropna(axis=1, how="all")

    for name in sweeps.names:
        claims, among = tables.claims[name], sweeps.relations == name
        if (held_at := findings[claims.handoff].details.get("held_at")) is not None:
            recoveries = {
                f"last token, block {sweeps.handoffs[name]}": sweeps.arrived[:, sweeps.handoffs[name]],
                f"subject, block {held_at}": sweeps.subject[:, int(held_at)],
            }
            prompts[claims.handoff] = patches.assign(**recoveries)[among & sweeps.moving]
        if "head" in findings[claims.mover].details:
            prompts[claims.mover] = beside_donor(sweeps.of_movers(), captured.donor_head.values, among)
    for id, sweep in (("facts.attention_moves", "attention"), ("facts.mlp_computes", "mlp_window")):
        if findings[id].criteria:
            prompts[id] = beside_donor(*sweeps.at_peaks(sweep))
    if "first_writes" in captured:
        prompts["facts.first_block"] = beside_donor(
            captured.first_writes.values, captured.donor_first_writes.values
        )
    if findings["facts.bottleneck"].criteria:
        asked = movers.ablations(sweeps, "mover")
        prompts["facts.bottleneck"] = pd.DataFrame(
            {
                "text": captured.subject_text.values[asked.subject],
                "answer": captured.answer.values[asked.subject],
                "head": asked["head"],
                "still first without it": asked["first"],
            }
        )
    return prompts
