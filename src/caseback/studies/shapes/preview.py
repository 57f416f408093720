"""What a user's words must look like, and their tokens for the dry run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from caseback.claims.plan import StudyPlan
from caseback.inputs.checking import checked
from caseback.store.setup import Setup
from caseback.studies.entries import Carriers
from caseback.studies.previews import Items
from caseback.studies.shapes.design import Scale, Search, Settings, Use, Words, set_of

if TYPE_CHECKING:
    from caseback.network.tokens import Tokens

TABLES = {
    "carriers": Annotated[Carriers, Field(min_length=2)],
    "searches": dict[str, Search],
    "sets": dict[str, Words],
    "scales": dict[str, Scale],
    "uses": dict[str, Use],
}


def check(plan: StudyPlan) -> None:
    """Refuses too few moves or draws for a test, and prompts that are about no one set."""
    checked(Settings, plan.settings, "shapes.settings")
    for use in plan.stimuli["uses"]:
        set_of(plan.stimuli, use)


def preview(tokens: Tokens, setup: Setup) -> Iterator[Items]:
    """Each word that was given, in tokens. A search has none until the weights are read."""
    for table in ("sets", "scales"):
        for name, entry in setup.stimuli[table].items():
            pieces = [(word, tuple(map(tokens.label, tokens.encode(f" {word}")))) for word in entry["words"]]
            sentences = (
                carrier.replace("{}", word)
                for carrier in setup.stimuli["carriers"]
                for word in entry["words"]
            )
            yield Items(name, pieces, longest=max(len(tokens.prompt(text).ids) for text in sentences))
