"""The study's budget, its prompts, and the positions at which each is scored."""

from __future__ import annotations

import re
from itertools import islice
from typing import TYPE_CHECKING, Annotated, NamedTuple

from pydantic import Field

from caseback.errors import CasebackError
from caseback.inputs.checking import Table
from caseback.inputs.examples import Example
from caseback.store.setup import Setup
from caseback.trials import Prompt

if TYPE_CHECKING:
    from caseback.network.tokens import Tokens

WINDOW = 64  # tokens of ordinary text
LONGEST = 1024  # tokens of a prompt that is used
FEWEST_TESTED = 4
WAYS = ("into the base", "into the fine-tune")


class Settings(Table):
    """The `[settings]` of plan.toml, which explains each."""

    prompts: int
    tested: Annotated[int, Field(ge=FEWEST_TESTED)]
    scored: int
    draws: Annotated[int, Field(ge=2)]
    dissected: int
    depths: int
    windows: int
    enough: float


class Sample(Table):
    """The prompts. `rows` counts those of the user's file from which they were drawn."""

    examples: Annotated[list[Example], Field(min_length=1)]
    rows: int = 0


class Reading(Table):
    """With `chat`, a text is a question and its completion the answer."""

    chat: bool = False


class Scored(NamedTuple):
    """A prompt that is named by its place, so that no message can quote it.

    The next token is compared after each of the `positions`. What is worth showing begins at `start`.
    """

    prompt: Prompt
    positions: list[int]
    start: int = 0


def scored_prompts(tokens: Tokens, setup: Setup, context: int | None = None) -> tuple[list[Scored], int]:
    """The prompts to compare, and how many were passed over as repeats, or as too long or unreadable."""
    settings, longest = setup.settings_as(Settings), min(context or LONGEST, LONGEST)
    examples = Sample(**setup.stimuli["sample"]).examples
    chat = Reading(**setup.stimuli["reading"]).chat or tokens.chat
    if not tokens.tokenizer.chat_template and (chat or any(example.messages for example in examples)):
        raise CasebackError(
            "The fine-tune has no chat template, which conversations and --chat need. Save its tokenizer "
            "with the template that it was trained with, or give the prompts as text."
        )
    kept: dict[tuple[int, ...], Scored] = {}
    why, tried = f"Each has over {longest:,} tokens before its reply. Give shorter ones.", 0
    for tried, example in enumerate(examples, 1):
        try:
            ids, positions, start = _tokenised(tokens, example, chat)
        except CasebackError as error:
            why = re.sub(r"(?<!\w)(['\"]).*\1", "'…'", str(error))  # The page may show it.
            continue
        # Cut short, two prompts may be one, which must not both choose and judge.
        if positions := list(islice((at for at in positions if at < longest), settings.scored)):
            shown = Prompt(example.place or f"prompt {tried}", ids[: min(positions[-1] + 2, longest)])
            kept.setdefault(ids[: positions[-1] + 1], Scored(shown, positions, start))
        if len(kept) == settings.prompts:
            break
    if not kept:
        raise CasebackError(f"None of the prompts can be used. {why}")
    return list(kept.values()), tried - len(kept)


def _tokenised(tokens: Tokens, example: Example, chat: bool) -> tuple[tuple[int, ...], list[int], int]:
    """A reply is scored with the token that ends it. Its prompt is not, since few train on that."""
    if example.messages:
        return _conversation(tokens, example.messages)
    asked, replied = example.text or example.question, example.completion or example.answer
    if tokens.tokenizer.chat_template and (chat or example.question):
        turns = {"system": example.system, "user": asked, "assistant": replied.strip()}
        return _conversation(
            tokens, [{"role": role, "content": text} for role, text in turns.items() if text]
        )
    if example.question:
        asked = "".join(f"{text}\n" for text in (example.system, asked) if text)
    if replied:
        question = tokens.question(asked, replied)
        ids = question.prompt.ids + question.answer
        return ids, list(range(len(question.prompt.ids) - 1, len(ids))), 0
    ids = tokens.prompt(asked).ids
    return ids, list(range(len(ids) - 1 if example.question else 0, len(ids))), 0


def _conversation(tokens: Tokens, turns: list[dict]) -> tuple[tuple[int, ...], list[int], int]:
    prompt = tokens.prompt(turns)
    spans = [(turn["role"], span) for n, turn in enumerate(turns) if (span := prompt.spans.get(f"turn {n}"))]
    replies = [range(max(span.start - 1, 0), span.stop) for role, span in spans if role == "assistant"]
    positions = sorted({at for reply in replies for at in reply} | {len(prompt.ids) - 1})
    asked = [span.start for role, span in spans if role == "user" and span.start <= positions[0]]
    return prompt.ids, positions, max(asked, default=0)
