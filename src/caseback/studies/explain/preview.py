"""What a user's question must look like, and its tokens for the dry run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from caseback.claims.plan import StudyPlan
from caseback.inputs.checking import checked
from caseback.store.setup import Setup
from caseback.studies.explain.design import Question, Settings
from caseback.studies.previews import Items

if TYPE_CHECKING:
    from caseback.network.tokens import Tokens

TABLES = {"question": Question}


def check(plan: StudyPlan) -> None:
    """Refuses more nodes than a graph can show."""
    checked(Settings, plan.settings, "explain.settings")


def preview(tokens: Tokens, setup: Setup) -> Iterator[Items]:
    """The prompt and its paraphrases, in tokens."""
    question = Question(**setup.stimuli["question"])
    prompts = [tokens.prompt(prompt) for prompt in (question.prompt, *question.paraphrases)]
    pieces = [(prompt.text, tuple(map(tokens.label, prompt.ids))) for prompt in prompts]
    yield Items("question", pieces, longest=max(len(prompt.ids) for prompt in prompts))
