"""Which of a relation's answers the model ranks first for each subject, with and without a head."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from caseback.model.model import Model
from caseback.network.tokens import Question
from caseback.store.setup import Setup
from caseback.studies.facts import design
from caseback.studies.facts.answers import Choice, Scorer
from caseback.studies.heads import Head
from caseback.trials import Edit, Replace, Site


class Ranking:
    """Each subject's prompt, with its own answer and the first `rivals` answers of its relation."""

    def __init__(self, model: Model, table: pd.DataFrame, setup: Setup) -> None:
        self.model, self.table, self.scorer = model, table, Scorer(model)
        count = setup.settings_as(design.Settings).rivals
        # Not those of the sample, so that a quick run's accuracy means the same.
        rivals = {
            name: list(dict.fromkeys(fact.answer for fact in relation.facts))[:count]
            for name, relation in setup.stimuli_as(design.Stimuli).relations.items()
        }
        self.questions: list[dict[str, Question]] = [
            {
                answer: model.tokens.question(row.text, answer)
                for answer in (*rivals[row.relation], row.answer)
            }
            for row in table.itertuples()
        ]

    def best(self, edits: Sequence[Sequence[Sequence[Edit]]]) -> np.ndarray:
        """[subject, variant]: the likeliest whole answer under each variant of the subject's `edits`."""
        asked = [
            (questions, variant)
            for questions, variants in zip(self.questions, edits, strict=True)
            for variant in variants
        ]
        scores = self.scorer.scores(Choice(list(questions.values()), variant) for questions, variant in asked)
        best = [list(questions)[own.argmax()] for (questions, _), own in zip(asked, scores, strict=True)]
        return np.array(best, dtype=object).reshape(len(self.table), -1)

    def margins(self, members: np.ndarray) -> np.ndarray:
        """[pair]: in the source's prompt, the log-probability of its own answer less that of the target's.

        `members` [pair, 2] has the rows of each source and target.
        """
        texts, answers = self.table.text, self.table.answer
        choices = [
            Choice([self.model.tokens.question(texts[source], answers[row]) for row in (source, target)])
            for source, target in members
        ]
        return np.array([own - other for own, other in self.scorer.scores(choices)])

    def without(self, heads: list[Head]) -> xr.Dataset:
        """`ablated_first` [subject, ablated]: whether each answer still ranks first without each head.

        The head is set, at the last token, to its mean over the relation's subjects.
        """
        outputs, edits = self.model.states(self.table.text, "head"), {}
        for name, rows in self.table.groupby("relation"):
            mean = outputs[rows.index.to_numpy()].mean("prompt")
            edits[name] = [
                [Replace(Site("head", block, number), -1, mean.sel(block=block, head=number).values)]
                for block, number in heads
            ]
        best = self.best([edits[relation] for relation in self.table.relation])
        return xr.Dataset(
            {
                "ablated_head": (("ablated", "place"), np.array(heads)),
                "ablated_first": (("subject", "ablated"), best == self.table.answer.to_numpy()[:, None]),
            }
        )
