"""What a user's tables must look like, and the prompts' tokens for the dry run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from caseback.claims.plan import StudyPlan
from caseback.inputs.checking import checked
from caseback.store.setup import Setup
from caseback.studies.diff.design import Reading, Sample, Settings, scored_prompts
from caseback.studies.previews import Items

if TYPE_CHECKING:
    from caseback.network.tokens import Tokens

TABLES = {"sample": Sample, "reading": Reading}


def check(plan: StudyPlan) -> None:
    """Refuses too few prompts or draws for a test."""
    checked(Settings, plan.settings, "diff.settings")


def preview(tokens: Tokens, setup: Setup) -> Iterator[Items]:
    """The tokens after which each prompt is scored."""
    prompts, passed_over = scored_prompts(tokens, setup)
    pieces = [(p.text, tuple(tokens.label(p.ids[at]) for at in positions)) for p, positions, _ in prompts]
    warnings = [f"{passed_over} are repeats, too long or unreadable, and are left out."] * bool(passed_over)
    yield Items("prompts", pieces, warnings, longest=max(len(one.prompt.ids) for one in prompts))
