"""The notes that every study of a task gives the page."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.findings import Finding
from caseback.store.setup import Setup
from caseback.studies.notes import Example, Notes
from caseback.tasks import judging
from caseback.tasks.context import called


class TaskClaim(NamedTuple):
    """What a claim rests on: its task's name and scored pairs, and `results` [held-out pair] by heading."""

    task: str
    pairs: xr.Dataset
    results: Mapping[str, np.ndarray]


def fails(finding: Finding) -> bool:
    """Whether the model answers too few sources rightly, or tells too few from their targets."""
    return any(not gate.met for name, gate in finding.gates.items() if name in ("answered", "preferred"))


def task_notes(claims: Mapping[str, TaskClaim], findings: Mapping[str, Finding], setup: Setup) -> Notes:
    """Each claim's held-out pairs and, where the model fails the task, the first pair that it fails."""
    cannot, examples, prompts = {}, {}, {}
    for id, (task, pairs, results) in claims.items():
        held = judging.judged(pairs)
        prompts[id] = pd.DataFrame(
            {
                "text": held.pair_text.values,
                "target": held.target_prompt.values,
                "source’s answer": held.source_answer.values,
                "target’s answer": held.target_answer.values,
                "source’s score": held.source.values,
                "target’s score": held.target.values,
                **results,
            }
        )
        if fails(findings[id]) and not judging.doubt_of_ids(pairs):
            cannot[id] = f"do {called(setup, task)}"
            for index in np.flatnonzero(pairs.source.values < 0)[:1]:
                pair = pairs.isel(pair=index)
                examples[id] = Example(
                    pair.pair_text.item(), pair.target_answer.item(), pair.source_answer.item()
                )
    return Notes(cannot=cannot, examples=examples, prompts=prompts)
