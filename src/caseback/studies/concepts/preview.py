"""What a user's families must look like, and what a dry run shows of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from caseback.claims.plan import StudyPlan
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.concepts import design
from caseback.studies.concepts.analyse import share_right
from caseback.studies.previews import (
    Items,
    in_place,
    listed,
    longest,
    mentions,
    shared_tokens,
)

if TYPE_CHECKING:
    from caseback.network.tokens import Tokens


def check(plan: StudyPlan) -> None:
    """Refuses families that cannot be used, naming the first fault."""
    design.checked(plan.stimuli)
    design.rewordings(Setup(plan))


def best_case(setup: Setup) -> dict[str, dict[str, Estimate]]:
    """Every word is placed rightly in every neutral sentence."""
    unseen, wordings = design.checked(setup.stimuli).unseen, 1 + len(design.rewordings(setup))
    counts = {"concepts.readable": (~unseen).sum(), "concepts.portable": unseen.sum()}
    return {
        id: {"accuracy": share_right(np.ones((wordings, count)))} for id, count in counts.items() if count
    }


def preview(tokens: Tokens, setup: Setup) -> Iterator[Items]:
    """Each family's words in tokens, with warnings of shared tokens and leaks."""
    for name, rows in design.checked(setup.stimuli).groupby("family", sort=False):
        placed = list(zip(rows.carrier, rows.word, strict=True))
        words = [in_place(tokens, carrier, word) for carrier, word in placed]
        # A word is read at its last token, so only that one can give its family away.
        warnings = shared_tokens([(word, pieces[-1:]) for word, pieces in words])
        clues = [name.replace("_", " "), *rows.word]
        leaks = [w for c, w in placed if any(mentions(c.partition("{}")[0], clue) for clue in clues)]
        if leaks:
            warnings.append(f"Leak: the family, or a word of it, comes before {listed(leaks)}.")
        yield Items(name, words, warnings, longest(tokens, (c.replace("{}", word) for c, word in placed)))
