"""Making a design's trials on a model, in a round for each set of examples."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from caseback.clocks import cycles, questions
from caseback.clocks.questions import AnswerCheck, Question, Reply
from caseback.clocks.schema import Cycle, cycles_of
from caseback.model.model import Model
from caseback.store.parts import Parts
from caseback.store.setup import Setup
from caseback.studies.use.design import Design
from caseback.studies.use.edits import Editor, Push
from caseback.studies.use.kinds import BY_NAME, JUDGED
from caseback.trials import LogProb

_SET = [*cycles.WORDING, "draw"]  # prompts that share their examples
_MISSED = Reply(correct=False, said="", reads=())


@dataclass(frozen=True)
class Round:
    """The trials on one set of examples, with their edits made."""

    trials: pd.DataFrame
    checks: list[list[AnswerCheck]]  # for each trial: its target and, for a claim's test, the unedited answer


@dataclass(frozen=True)
class Bench:
    """One cycle's prompts, ready to be edited. `asked` and `states` follow the rows of `prompts`."""

    model: Model
    parts: Parts
    cycle: Cycle
    editor: Editor
    prompts: pd.DataFrame
    asked: list[Question]
    states: np.ndarray  # [row, depth, width], of the last token, unedited

    @classmethod
    def of(cls, model: Model, setup: Setup, name: str, design: Design) -> Self:
        """Reads the unedited states of the design's prompts, of which there must be some."""
        sets = [prompts for _, prompts in design.prompts.groupby(_SET)]
        asked = [questions.tokenised(model, prompts, cycles_of(setup)) for prompts in sets]

        def unedited(some: list[Question]) -> xr.Dataset:
            return xr.Dataset({"state": model.states([question.prompt for question in some]).variable})

        states = np.concatenate([read.state.values for read in setup.parts.each(unedited, asked)])
        editor = Editor(design.hands.face, setup.rng(f"controls {name}"))
        every = [question for some in asked for question in some]
        return cls(model, setup.parts, cycles_of(setup)[name], editor, design.prompts, every, states)

    def played(self, trials: pd.DataFrame) -> pd.DataFrame:
        """The `trials` in the order of their prompts, with each edit's `size` and what came of it."""
        trials = trials.sort_values("row", kind="stable", ignore_index=True)
        found = self.parts.each(partial(_played, self.model), self.rounds(trials))
        columns = ("size", "outcome", "log_probability")
        return trials.assign(
            **{name: [value for part in found for value in part[name].values] for name in columns}
        )

    def rounds(self, trials: pd.DataFrame) -> Iterator[Round]:
        """They are made lazily, since each trial carries a vector as wide as the model.

        The edits are drawn outside the parts, and in order, since all the rounds share the editor's draws.
        """
        for _, table in self.prompts.groupby(_SET):
            if len(in_set := trials[trials.row.isin(table.index)]):
                yield self._round(table, in_set)

    def _round(self, table: pd.DataFrame, trials: pd.DataFrame) -> Round:
        values = self.cycle.spelt(table["format"].iloc[0])
        centred = dict(zip(table.index, cycles.centred(self.states[table.index], table), strict=True))
        checks, sizes = [], []
        for trial in trials.itertuples():
            question, answer = self.asked[trial.row], values.index(table.answer[trial.row])
            planes = tuple(map(int, trial.planes.split()))
            push = Push(self.states[trial.row], centred[trial.row], answer, trial.k, planes)
            edited = self.editor.edited(BY_NAME[trial.edit], push, trial.depth)
            target = values[(answer + trial.k) % len(values)]
            reads = [_log_probability(question, target)] if trial.test == "plane" else []
            checks.append([AnswerCheck(question, target, edited.edits, reads)])
            if trial.test in JUDGED:
                checks[-1].append(AnswerCheck(question, values[answer], edited.edits))
            sizes.append(edited.size)
        return Round(trials.assign(size=sizes), checks)


def _log_probability(question: Question, value: str) -> LogProb:
    ids, last = question.answers[value], len(question.prompt.ids) - 1
    return LogProb(ids, slice(last, last + len(ids)))


def _played(model: Model, batch: Round) -> xr.Dataset:
    # A curve's edits run through half of the stack on average, and most of them miss.
    hopeful = np.ones(len(batch.checks), dtype=bool)
    curves = np.flatnonzero(batch.trials.test == "curve")
    hopeful[curves] = questions.begin_rightly(model, [batch.checks[trial][0] for trial in curves])
    asked = [checks if worth else [] for checks, worth in zip(batch.checks, hopeful, strict=True)]
    replies = iter(questions.replies(model, [check for checks in asked for check in checks]))
    by_trial = [list(islice(replies, len(checks))) or [_MISSED] for checks in asked]
    return xr.Dataset(
        {
            "size": ("trial", batch.trials["size"].to_numpy()),
            "outcome": ("trial", [_outcome(*some) for some in by_trial]),
            "log_probability": ("trial", [float(sum(map(np.sum, some[0].reads))) for some in by_trial]),
        }
    )


def _outcome(target: Reply, unedited: Reply | None = None) -> str:
    if target.correct:
        return "followed"
    if unedited is None:
        return "missed"
    return "unchanged" if unedited.correct else "other"
