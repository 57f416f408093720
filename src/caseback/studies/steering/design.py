"""The contrasts, and the blocks at which they are judged."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from caseback.errors import CasebackError
from caseback.inputs import checking
from caseback.studies.entries import Answers, Texts

# Three a side can be split in only 20 ways, so the true split could barely beat the shuffled ones.
Sentences = Annotated[Texts, Field(min_length=4, max_length=200)]
Words = Annotated[Answers, Field(min_length=1, max_length=50)]
FOLDS = 8  # of the sentences, of which a contrast has at least as many


class Settings(checking.Table):
    """The `[settings]` of plan.toml, which explains each."""

    doses: list[float]
    prompts: int
    draws: int
    band_draws: int
    window: int
    windows: int
    samples: int
    sample_tokens: int

    @property
    def extremes(self) -> list[float]:
        """The lowest dose and the highest."""
        return [min(self.doses), max(self.doses)]


class Contrast(checking.Table):
    """The sentences that make a direction, the words that are scored, and the prompts that are steered."""

    positive: Sentences
    negative: Sentences
    positive_words: Words
    negative_words: Words
    prompts: Annotated[Texts, Field(min_length=3, max_length=200)]

    @model_validator(mode="after")
    def _kept_apart(self) -> Self:
        for texts, others, fault in (
            (self.positive, self.negative, "both positive and negative"),
            (self.positive_words, self.negative_words, "both a positive and a negative word"),
            (self.prompts, self.positive + self.negative, "both a prompt and a source of the direction"),
        ):
            if shared := [text for text in texts if text in others]:
                raise ValueError(f"{shared[0]!r} is {fault}")
        return self


def checked(stimuli: Mapping[str, object]) -> dict[str, Contrast]:
    """The contrasts by name, or a refusal that names the first fault."""
    return checking.checked(dict[str, Contrast], stimuli["contrasts"], "steering.contrasts")


def check_settings(settings: Mapping[str, Any]) -> None:
    """Refuses doses that make no curve, and a window with nothing to steer."""
    doses = settings["doses"]
    if 0 not in doses or not min(doses) < 0 < max(doses) or len(set(doses)) < len(doses):
        raise CasebackError("steering.settings.doses: Give distinct doses, with 0 and some on each side.")
    if settings["window"] < 3:
        raise CasebackError("steering.settings.window: Give 3 tokens or more; the first is not steered.")


def left_out_directions(states: np.ndarray, positive: int) -> np.ndarray:
    """[fold, width]: the direction without each fold of the sentences' `states` [sentence, width].

    The first `positive` sentences are the positive ones. Sentences are dealt to the folds in turn.
    """
    places = np.arange(len(states))
    kept = places % FOLDS != np.arange(FOLDS)[:, None]
    sides = places < positive
    return np.array([states[rows & sides].mean(0) - states[rows & ~sides].mean(0) for rows in kept])


def middle(blocks: int) -> int:
    """The block at which the claim is judged, of so many `blocks`."""
    return blocks // 2


def quarters(blocks: int) -> list[int]:
    """The blocks at each quarter of the stack, the middle and the last among them."""
    return sorted({blocks // 4, middle(blocks), 3 * blocks // 4, blocks - 1})
