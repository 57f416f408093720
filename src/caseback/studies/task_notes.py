"""The notes that every study of a task gives the page."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.findings import Finding
from caseback.studies.notes import Example, Notes
from caseback.tasks import judging


class TaskClaim(NamedTuple):
    """What a claim rests on: its task's name and scored pairs, and `results` [held-out pair] by heading."""

    task: str
    pairs: xr.Dataset
    results: Mapping[str, np.ndarray]


def task_notes(claims: Mapping[str, TaskClaim], findings: Mapping[str, Finding]) -> Notes:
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
        gate = findings[id].gates.get("preferred")
        if gate and not gate.met and not judging.doubt_of_ids(pairs):
            cannot[id] = f"do the task “{task.replace('_', ' ')}”"
            # Only where the source scores below 0 is it true that the model prefers the other answer.
            for index in np.flatnonzero((judging.gaps(pairs) <= 0) & (pairs.source.values < 0))[:1]:
                pair = pairs.isel(pair=index)
                examples[id] = Example(
                    pair.pair_text.item(), pair.target_answer.item(), pair.source_answer.item()
                )
    return Notes(cannot=cannot, examples=examples, prompts=prompts)
