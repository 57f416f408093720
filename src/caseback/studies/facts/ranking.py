"""Which of a relation's answers the model ranks first for each subject, with and without a head."""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
import pandas as pd
import xarray as xr

from caseback.methods.pairs import Pair
from caseback.model.model import Model
from caseback.network.tokens import Question
from caseback.store.setup import Setup
from caseback.studies.facts import design
from caseback.studies.facts.answers import Choice, Scorer
from caseback.studies.heads import Head
from caseback.trials import Edit, Replace, Site

IN_A_PART = 1024  # choices among answers


class Ranking:
    """Each subject's prompt, with its own answer and the first `rivals` answers of its relation."""

    def __init__(self, model: Model, table: pd.DataFrame, setup: Setup) -> None:
        self.model, self.table, self.scorer, self.parts = model, table, Scorer(model), setup.parts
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

    def best(self) -> np.ndarray:
        """[subject]: the likeliest whole answer."""
        return self._best([(row, ()) for row in range(len(self.table))])

    def margins(self, pairs: Sequence[Pair]) -> np.ndarray:
        """[pair]: in the source's prompt, the log-probability of its own answer less that of the target's."""
        question = self.model.tokens.question
        choices = [
            Choice(
                [question(pair.source, str(answer)) for answer in (pair.source_answer, pair.target_answer)]
            )
            for pair in pairs
        ]
        if not choices:
            return np.empty(0)
        right, other = self.parts.rows(
            lambda some: np.array([*self.scorer.scores(some)]), choices, IN_A_PART
        ).T
        return right - other

    def first_without(self, rows: Sequence[int], heads: Sequence[Head]) -> np.ndarray:
        """For each of these `rows` of the table, whether its answer ranks first without its one of `heads`.

        The head is set, at the last token, to its mean over the relation's subjects.
        """

        @cache
        def ablation(relation: str, head: Head) -> list[Edit]:
            mean = self._mean_outputs[relation].sel(block=head.block, head=head.number)
            return [Replace(Site("head", *head), -1, mean.values)]

        edits = map(ablation, self.table.relation[list(rows)], heads)
        return self._best(list(zip(rows, edits, strict=True))) == self.table.answer.to_numpy()[list(rows)]

    def _best(self, asked: Sequence[tuple[int, Sequence[Edit]]]) -> np.ndarray:
        """For each row of the table with some edits, the likeliest whole answer."""

        def best(some: list[tuple[int, Sequence[Edit]]]) -> np.ndarray:
            scores = self.scorer.scores(Choice([*self.questions[row].values()], edits) for row, edits in some)
            found = [
                list(self.questions[row])[by_answer.argmax()]
                for (row, _), by_answer in zip(some, scores, strict=True)
            ]
            return np.array(found, dtype=object)

        return self.parts.rows(best, asked, IN_A_PART)

    @cached_property
    def _mean_outputs(self) -> dict[str, xr.DataArray]:
        """By relation, every head's mean output at the last token: [block, head, width]."""
        outputs = self.model.states(self.table.text, "head")
        return {
            name: outputs[rows.index.to_numpy()].mean("prompt")
            for name, rows in self.table.groupby("relation")
        }
