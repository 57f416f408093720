"""The prompts of one cycle that are edited, with their states and the values to which each can be pushed."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from caseback.clocks import questions, screening, selection
from caseback.clocks.cycles import COLUMNS, WORDING
from caseback.clocks.hands import Hands
from caseback.clocks.questions import Question
from caseback.clocks.schema import cycles_of
from caseback.clocks.steps import PLAIN
from caseback.model.model import Model
from caseback.store.setup import Setup
from caseback.studies.use.kinds import Settings


@dataclass(frozen=True)
class Sample:
    """Only prompts that are answered are edited, so no target is what the model says anyway."""

    table: pd.DataFrame  # the COLUMNS, and the `fold` of each one's wording
    asked: list[Question]
    centred: np.ndarray  # [row of table, depth, width]: the state without its wording, within the span

    @classmethod
    def of(cls, model: Model, setup: Setup, name: str, hands: Hands) -> Self:
        """The states are those that `faces` and `turns` kept, so the model only tokenises."""
        face, settings = hands.face, setup.settings_as(Settings)
        every = pd.concat([face.table, hands.table], ignore_index=True)
        usable = every.correct & every.steps.isin([PLAIN, *hands.singles])
        passing = every[usable & (hands.accuracies(every) >= settings.accuracy)]
        table = _drawn(passing, settings, setup.rng(f"prompts {name}"))
        spans = np.concatenate([face.spans(face.states, face.table), hands.spans])[table.index]
        # The axes are scaled by the means' size, once on the way in and once on the way out.
        axes = face.basis.swapaxes(1, 2) * np.square(face.means).sum(-1).mean(-1)[:, None, None]
        table = table[COLUMNS].assign(fold=selection.folds(table)).reset_index(drop=True)
        asked = questions.tokenised(model, table, cycles_of(setup))
        return cls(table, asked, (spans.swapaxes(0, 1) @ axes).swapaxes(0, 1))

    @cached_property
    def first_tokens(self) -> list[list[int]]:
        """[row of table][value]: the token with which the value would begin there."""
        return [[ids[0] for ids in question.answers.values()] for question in self.asked]

    @cached_property
    def results(self) -> list[int]:
        """[row of table]: the value that is its answer."""
        pairs = zip(self.asked, self.table.answer, strict=True)
        return [list(question.answers).index(answer) for question, answer in pairs]

    def pushes(self, row: int) -> list[int]:
        """The steps from a prompt's answer to the values that their first token tells apart best.

        An edit decides that token alone. If 1:00, 10:00 and 11:00 all begin with "1", the rest is predicted
        where there is no edit, so they are no fair targets while others have a token of their own.
        """
        tokens, answer = self.first_tokens[row], self.results[row]
        sharing, ahead = Counter(tokens), np.roll(tokens, -answer)
        rivals = {k: sharing[token] for k, token in enumerate(ahead) if token != ahead[0]}
        return [k for k, count in rivals.items() if count == min(rivals.values())]


def _drawn(prompts: pd.DataFrame, settings: Settings, rng: np.random.Generator) -> pd.DataFrame:
    """A few prompts of each wording, since more wordings tell more than more prompts do.

    Wordings with a shift come first, as every claim can count them, and their kinds of prompt take turns.
    """
    shifted_first = prompts.sort_values("steps", key=lambda steps: steps == PLAIN, kind="stable")
    wordings = list(dict.fromkeys(selection.wordings(shifted_first)))[: settings.wordings]
    shuffled = screening.within(prompts, wordings).sample(frac=1, random_state=rng)
    in_turn = shuffled.iloc[np.argsort(shuffled.groupby([*WORDING, "steps"]).cumcount(), kind="stable")]
    return in_turn.groupby(WORDING).head(settings.prompts).sort_values([*WORDING, "draw"], kind="stable")
