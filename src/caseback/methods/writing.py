"""Continuing prompts to the end of the text or of the turn."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from caseback.engine.generation import Choice, Draft, decoded
from caseback.errors import CasebackError
from caseback.maths.sampling import sampled
from caseback.model.caching import proved_caching
from caseback.model.model import Model
from caseback.network.chat import Template
from caseback.network.conversations import ChatPrompt
from caseback.trials import Edit, Prompt
from caseback.trials.score import Ids


class Wanted(NamedTuple):
    """One text: all that it depends on, beside the settings of the whole call."""

    prompt: Prompt
    sample: int
    edits: tuple[Edit, ...]


@dataclass(frozen=True)
class Text:
    """What was written after `prompt`, without whatever ended it."""

    prompt: Prompt
    ids: Ids
    words: str


@dataclass(frozen=True)
class Sampling:
    """How tokens are drawn. A `temperature` of 0 is greedy."""

    temperature: float
    top_p: float
    seed: int

    def sampler(self, text: Wanted) -> Callable[[], Choice] | None:
        """Its draws depend on the seed, the prompt and the sample's number, and not on other texts."""

        def fresh() -> Choice:
            rng = np.random.default_rng([self.seed, text.sample, *text.prompt.ids])
            return partial(sampled, temperature=self.temperature, top_p=self.top_p, rng=rng)

        return fresh if self.temperature else None


def write(model: Model, wanted: Iterable[Wanted], tokens: int, sampling: Sampling) -> dict[Wanted, Text]:
    """Each distinct text, of at most so many `tokens`."""
    distinct, endings = list(dict.fromkeys(wanted)), _Endings(model)
    drafts = [
        Draft(text.prompt, text.edits, sampling.sampler(text), partial(endings.is_over, text.prompt))
        for text in distinct
    ]
    steps = partial(model.track, unit="tokens")
    done = decoded(model.engine, drafts, tokens, proved_caching(model), model.in_force, steps)
    return {
        distinct[index]: endings.trimmed(distinct[index].prompt, new)
        for index, new in model.track(done, "texts", len(drafts))
    }


class _Endings:
    """What ends a text: a token that the model declares or, in a chat, whatever ends a reply."""

    def __init__(self, model: Model) -> None:
        self.tokens = tokens = model.tokens
        declared: Any = getattr(
            getattr(model.network.module, "generation_config", None), "eos_token_id", None
        )
        self.last_tokens = {tokens.tokenizer.eos_token_id, *np.atleast_1d(declared).tolist()}
        options = (
            {k: value for k, value in tokens.frame.options.items() if k != "tools"} if tokens.frame else {}
        )
        self.of_turn: str | None = None  # A checkpoint's config may not declare it.
        with suppress(CasebackError):  # There may be no template, or one that writes no replies.
            self.of_turn = Template(tokens.tokenizer, options).end_of_turn()
        self.turn_token = tokens.tokenizer.get_added_vocab().get(self.of_turn)

    def is_over(self, prompt: Prompt, new: Ids) -> bool:
        if new[-1] in self.last_tokens:
            return True
        if not (end := self._end_of_turn(prompt)):
            return False
        # A token has at least a byte, so most steps need not decode the whole text.
        latest = (prompt.ids + new)[-len(end.encode()) - 1 :]
        return end in self.tokens.text(latest) and end in self._words(prompt, new)

    def trimmed(self, prompt: Prompt, new: Ids) -> Text:
        new = new[:-1] if new[-1] in self.last_tokens else new
        words = self._words(prompt, new)
        if (end := self._end_of_turn(prompt)) and end in words:
            words = words.partition(end)[0]
            while new and len(self._words(prompt, new)) > len(words):
                new = new[:-1]
        return Text(prompt, new, words)

    def _words(self, prompt: Prompt, new: Ids) -> str:
        """Decoded alone, a continuation would lose its leading space with some tokenizers."""
        return self.tokens.text(prompt.ids + new).removeprefix(self.tokens.text(prompt.ids))

    def _end_of_turn(self, prompt: Prompt) -> str | None:
        """A prompt that was written by hand, or given as ids, shows by its ended turns that it is a chat."""
        is_chat = self.tokens.frame or isinstance(prompt, ChatPrompt) or self.turn_token in prompt.ids
        return self.of_turn if is_chat else None
