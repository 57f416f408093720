"""A file of pairs, for the methods that take pairs."""

import os
import warnings
from collections.abc import Mapping

import numpy as np

from caseback.claims.plan import LeftOut
from caseback.errors import CasebackError, CasebackWarning
from caseback.formats import counted, printable
from caseback.inputs import arguments
from caseback.methods.pairs import Pair, align
from caseback.model.model import Model
from caseback.tasks.answers import as_pair
from caseback.tasks.files import read_task
from caseback.tasks.judging import doubt_of_ids
from caseback.tasks.sample import Sample, scored

_MOST_NAMED = 5  # rows, in one warning
_TRIED = 32  # pairs, to tell whether token ids suit the model


def read_pairs(
    path: str | os.PathLike, model: Model, *, columns: Mapping[str, str | bool] | None = None
) -> list[Pair]:
    """The pairs of a CSV, TSV, xlsx, JSON or JSON Lines file, in its order.

    The columns are `source`, `target`, `source_answer` and `target_answer`, or those of feature-circuits,
    auto-circuit or EAP-IG. `columns` names others, as in `{"target": "corrupted_hard"}`. Its keys `token_ids`
    and `verbatim` say whether the answers are ids, and whether they follow their prompts as typed. A warning
    names any rows that are left out. Answers that are token ids are decoded with the model's tokenizer, and a
    few pairs are then run, to warn if the model does not prefer those answers.
    """
    file = arguments.path(path, "path")
    if not isinstance(model, Model):
        raise CasebackError(f"`model` must come from caseback.load, and {model!r:.60} does not.")
    task, places, left_out = read_task(file, dict(columns) if isinstance(columns, Mapping) else columns)
    pairs = []
    for place, written in zip(places, task.pairs, strict=True):
        try:
            pairs.append(as_pair(model.tokens, written, task.token_ids))
        except CasebackError as refusal:
            left_out.append(LeftOut(row=place, content=str(written), reason=str(refusal)))
    faults = " ".join(f"{row.row.capitalize()}: {printable(row.reason)}" for row in left_out[:_MOST_NAMED])
    if not pairs:
        raise CasebackError(f"{file} has no pair that this model can take. {faults}")
    if left_out:
        warnings.warn(
            f"{file}: {counted(len(left_out), 'row')} left out. {faults}", CasebackWarning, stacklevel=2
        )
    if task.token_ids and (doubt := _doubt_of_ids(model, pairs[:_TRIED])):
        warnings.warn(f"{file}: the model does not do this task. {doubt}", CasebackWarning, stacklevel=2)
    return pairs


def _doubt_of_ids(model: Model, pairs: list[Pair]) -> str | None:
    matches, groups = [align(model, pair) for pair in pairs], np.arange(len(pairs))
    scores = scored(model, Sample(pairs, matches, groups % 2 == 1, groups, token_ids=True))
    return doubt_of_ids(scores)
