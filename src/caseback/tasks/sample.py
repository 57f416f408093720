"""The pairs of a task that a study uses, in a model's tokens, and their scores before any edit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import xarray as xr

from caseback.claims.plan import LeftOut
from caseback.errors import CasebackError
from caseback.methods.pairs import Aligned, Pair, align_tokens
from caseback.methods.sweeps import run_jobs
from caseback.model.model import Model
from caseback.network.tokens import Tokens
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup
from caseback.tasks.answers import as_pair, with_split_moved
from caseback.tasks.context import dealt
from caseback.tasks.schema import Task, WrittenPair, shown, tasks
from caseback.trials.score import Ids

_MOST_TRIED = 20  # pairs for each that is wanted, so that a long file of unusable ones ends soon


@dataclass(frozen=True)
class Sample:
    """Some pairs of a task. The choosing half comes first. `held_out` and `groups` are [pair]."""

    pairs: list[Pair]
    matches: list[Aligned]
    held_out: np.ndarray
    groups: np.ndarray
    left_out: list[LeftOut] = field(default_factory=list)
    token_ids: bool = False  # whether the answers were decoded from ids

    @property
    def choosing(self) -> "Sample":
        """The half on which heads, edges and subspaces are chosen."""
        return self.among(~self.held_out)

    @property
    def judging(self) -> "Sample":
        """The held-out half."""
        return self.among(self.held_out)

    def among(self, kept: np.ndarray) -> "Sample":
        """The pairs that `kept` [pair] marks."""
        pairs, matches = list(compress(self.pairs, kept)), list(compress(self.matches, kept))
        return replace(
            self, pairs=pairs, matches=matches, held_out=self.held_out[kept], groups=self.groups[kept]
        )


def draw(tokens: Tokens, setup: Setup, name: str, count: int, complete: bool = False) -> Sample:
    """Up to `count` pairs for each half of the task `name`. Every study of a run gets the same halves.

    With `complete`, a pair is used only if each of its positions has a counterpart.
    """
    task, (written, split) = tasks(setup)[name], dealt(setup, name)
    reasons = dict.fromkeys(split.linking, "Its prompts are in two groups, which must stay apart.")
    used: dict[int, tuple[Pair, Aligned]] = {}
    for half in (split.choosing, split.judging):
        enough = len(used) + count
        for index in half[: _MOST_TRIED * count]:
            try:
                used[index] = tokenised(tokens, task, written[index], complete)
            except CasebackError as refusal:
                reasons[index] = str(refusal)
            if len(used) == enough:
                break
    return Sample(
        [pair for pair, _ in used.values()],
        [match for _, match in used.values()],
        np.isin(list(used), split.judging),
        np.array([split.groups[index] for index in used], dtype=int),
        [LeftOut(row=f"pair {i + 1}", content=str(written[i]), reason=reasons[i]) for i in sorted(reasons)],
        task.token_ids,
    )


def tokenised(tokens: Tokens, task: Task, written: WrittenPair, complete: bool) -> tuple[Pair, Aligned]:
    """One pair of the `task` in tokens. If it must be `complete`, each position needs a counterpart."""
    pair = as_pair(tokens, written, task.token_ids)
    if task.first_token:
        pair = with_split_moved(tokens, pair)
    match = align_tokens(tokens, pair)
    if complete and not match.complete:
        raise CasebackError("Its prompts differ in a span's length, so some tokens have no counterpart.")
    return pair, replace(match, score=match.score.at_fork()) if task.first_token else match


def scored(model: Model, sample: Sample) -> xr.Dataset:
    """[pair]: the scores `source` and `target` in nats, the halves, the groups and the prompts."""
    matches = sample.matches
    jobs = ((match, match.contrast(prompt)) for match in matches for prompt in (match.source, match.target))
    scores = np.reshape([match.difference(results) for match, results in run_jobs(model, jobs)], (-1, 2))
    sources = prompt_variables([match.source for match in matches], "pair")
    targets = prompt_variables([match.target for match in matches], "pair")

    def texts(dim: str, values: Iterable[str]) -> tuple[str, np.ndarray]:
        return dim, np.array(list(values), dtype=object)

    def answers(side: Sequence[Ids]) -> str:
        return shown(["".join(map(model.tokens.label, answer)) for answer in side])

    return xr.Dataset(
        {
            "pair_text": texts("pair", (match.source.text for match in matches)),
            "pair_ids": sources["pair_ids"],
            "target_prompt": texts("pair", (match.target.text for match in matches)),
            "target_ids": (("pair", "target_token"), targets["pair_ids"][1]),
            "source_answer": texts("pair", (answers(match.score.source) for match in matches)),
            "target_answer": texts("pair", (answers(match.score.target) for match in matches)),
            "source": ("pair", scores[:, 0]),
            "target": ("pair", scores[:, 1]),
            "held_out": ("pair", sample.held_out),
            "group": ("pair", sample.groups),
            "token_ids": sample.token_ids,
            "left_out_row": texts("left_out", (row.row for row in sample.left_out)),
            "left_out_content": texts("left_out", (row.content for row in sample.left_out)),
            "left_out_reason": texts("left_out", (row.reason for row in sample.left_out)),
        }
    )
