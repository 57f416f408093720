"""What a user's contrasts must look like, and what a dry run shows of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from caseback.claims.plan import StudyPlan
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.previews import (
    Items,
    as_answer,
    listed,
    longest,
    mentions,
)
from caseback.studies.steering import design
from caseback.studies.steering.analyse import mean_slope

if TYPE_CHECKING:
    from caseback.network.tokens import Tokens

_STEEP = 1000.0  # A slope has no ceiling, so this stands for one.


def check(plan: StudyPlan) -> None:
    """Refuses contrasts and settings that cannot be used."""
    design.checked(plan.stimuli)
    design.check_settings(plan.settings)


def best_case(setup: Setup) -> dict[str, dict[str, Estimate]]:
    """Every prompt and every fold of the sentences gives the same steep slope."""
    contrasts, best = design.checked(setup.stimuli), {}
    for id, claim in setup.claims.items():
        slopes = np.full(
            (len(contrasts[str(claim.subject)].prompts[: setup.settings["prompts"]]), design.FOLDS), _STEEP
        )
        best[id] = {"slope": mean_slope(slopes[:, 0], slopes)}
    return best


def preview(tokens: Tokens, setup: Setup) -> Iterator[Items]:
    """Each contrast's scored words in tokens, with a warning if its sentences hold any of them."""
    for name, contrast in design.checked(setup.stimuli).items():
        scored = contrast.positive_words + contrast.negative_words
        words = [as_answer(tokens, contrast.prompts[0], word) for word in scored]
        texts = contrast.positive + contrast.negative + contrast.prompts
        warnings = []
        if leaks := [word for word in scored if any(mentions(text, word) for text in texts)]:
            warnings.append(f"Leak: the sentences or prompts hold words that are scored: {listed(leaks)}.")
        yield Items(name, words, warnings, longest(tokens, texts))
