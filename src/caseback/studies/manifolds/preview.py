"""What a user's ordered sets must look like, and what a dry run shows of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from caseback.claims.plan import StudyPlan
from caseback.errors import CasebackError
from caseback.maths import intervals
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.manifolds import design
from caseback.studies.previews import (
    Items,
    in_place,
    listed,
    longest,
    mentions,
    shared_tokens,
    too_few,
)

if TYPE_CHECKING:
    from caseback.network.tokens import Tokens


def check(plan: StudyPlan) -> None:
    """Refuses sets that cannot be used, naming the first fault."""
    design.checked(plan.stimuli)
    if plan.settings["number_carriers"] < 2:
        raise CasebackError(
            "manifolds.settings.number_carriers: Give 2 or more. One fits, and one is scored."
        )


def best_case(setup: Setup) -> dict[str, dict[str, Estimate]]:
    """Every carrier holds a perfect line."""
    carriers = design.budgeted(setup)[design.NUMBERS].carriers
    return {"manifolds.numbers": {"r2": intervals.jackknife(1, np.ones(len(carriers)))}}


def preview(tokens: Tokens, setup: Setup) -> Iterator[Items]:
    """Each set's words in tokens, with warnings of shared tokens, leaks and too few words."""
    for name, ordered in design.checked(setup.stimuli).items():
        words = [in_place(tokens, ordered.carriers[0], word) for word in ordered.words]
        warnings = [*shared_tokens(words), *too_few(len(words), ring=ordered.shape == "ring")]
        if leaks := [word for word in ordered.words if any(mentions(c, word) for c in ordered.carriers)]:
            warnings.append(f"Leak: a carrier sentence already holds {listed(leaks)}.")
        prompts = (carrier.replace("{}", max(ordered.words, key=len)) for carrier in ordered.carriers)
        yield Items(name, words, warnings, longest(tokens, prompts))
