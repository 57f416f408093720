"""Making a design's trials on a model, in a round for every few sets of examples."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from caseback.clocks import cycles
from caseback.model.model import Model
from caseback.store.parts import Parts
from caseback.studies.use.edits import Editor, Push
from caseback.studies.use.kinds import BY_NAME
from caseback.studies.use.sample import Sample
from caseback.trials import LogProb, Read, Top, Trial

_FOUND = ("size", "outcome", "log_probability")


@dataclass(frozen=True)
class Round:
    """The trials on a few sets of examples, with their edits made."""

    trials: list[Trial]
    # These are [trial].
    sizes: list[float]
    targets: list[int]  # the first token of the value to which the answer is pushed
    unedited: list[int]  # and that of the answer


@dataclass(frozen=True)
class Bench:
    """One cycle's sample of prompts, ready to be edited."""

    model: Model
    parts: Parts
    editor: Editor
    sample: Sample

    def played(self, trials: pd.DataFrame) -> pd.DataFrame:
        """The `trials` in the order of their prompts, with each edit's `size` and what came of it."""
        trials = trials.sort_values("row", kind="stable", ignore_index=True)
        found = self.parts.each(partial(_played, self.model), self.rounds(trials))
        return trials.assign(
            **{name: [value for part in found for value in part[name].values] for name in _FOUND}
        )

    def rounds(self, trials: pd.DataFrame) -> Iterator[Round]:
        """They are made lazily, since each trial carries a vector as wide as the model.

        The edits are drawn outside the parts, and in order, since all the rounds share the editor's draws.
        """
        for prompts in cycles.in_sets(self.sample.table.loc[trials.row.unique()]):
            yield self._round(trials[trials.row.isin(prompts.index)])

    def _round(self, trials: pd.DataFrame) -> Round:
        sample, made = self.sample, Round([], [], [], [])
        for trial in trials.itertuples():
            answer, first_tokens = sample.results[trial.row], sample.first_tokens[trial.row]
            push = Push(sample.centred[trial.row], answer, trial.k, tuple(map(int, trial.planes.split())))
            edited = self.editor.edited(BY_NAME[trial.edit], push, trial.depth)
            target = first_tokens[(answer + trial.k) % len(first_tokens)]
            reads: list[Read] = [Top(1), LogProb([target])] if trial.test == "plane" else [Top(1)]
            made.trials.append(Trial(sample.asked[trial.row].prompt, reads, edited.edits))
            made.sizes.append(edited.size)
            made.targets.append(target)
            made.unedited.append(first_tokens[answer])
        return made


def _played(model: Model, batch: Round) -> xr.Dataset:
    """The edited position predicts one token. Later ones are predicted where there is no edit."""
    results = list(model.run(batch.trials))
    said = np.array([top.item() for top, *_ in results])
    outcomes = np.select([said == batch.targets, said == batch.unedited], ["followed", "unchanged"], "other")
    return xr.Dataset(
        {
            "size": ("trial", batch.sizes),
            "outcome": ("trial", outcomes.tolist()),
            "log_probability": ("trial", [float(np.sum(scores)) for _, *scores in results]),
        }
    )
