"""Text to tokens and back. Users' text stays text: it never becomes a control token."""

import copy
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from transformers import AddedToken
from transformers.convert_slow_tokenizer import bytes_to_unicode

from caseback.errors import CasebackError
from caseback.trials import Prompt

_MARKUP = re.compile(r"<.+>|\[.+\]")
_OPENING = re.compile(r"""([\s(\[{“‘«¿¡$#@/_-]|(^|[\s(\[{=])["'`]|\d[:.,])$""")
_SLOT = "\ue000"  # a private-use character, to find the user's turn in a chat template
_BYTES = {character: byte for byte, character in bytes_to_unicode().items()}


@dataclass(frozen=True)
class Question:
    """A prompt, and the tokens of an answer that follows it."""

    prompt: Prompt
    answer: tuple[int, ...]


class Tokens:
    def __init__(self, tokenizer: Any, bos: bool | None = None, chat: bool = False) -> None:
        self.tokenizer, self.chat = tokenizer, chat
        self._controls = [
            token.content
            for token in tokenizer.added_tokens_decoder.values()
            if token.special or _MARKUP.fullmatch(token.content)
        ]
        self._plain = _without_controls(tokenizer, self._controls)
        self._before, self._after = _chat_frame(tokenizer) if chat else ("", "")
        bos_id = tokenizer.bos_token_id
        if bos and bos_id is None:
            raise CasebackError("This tokenizer has no BOS token to add. Leave `bos` unset.")
        own_bos = bool(tokenizer.bos_token) and self._before.startswith(tokenizer.bos_token)
        if own_bos:
            self._before = self._before.removeprefix(tokenizer.bos_token)
        if bos is not None:
            self.start: tuple[int, ...] = (bos_id,) if bos else ()
        elif chat:
            self.start = (bos_id,) if own_bos else ()
        else:
            added = tokenizer.encode("a")
            self.start = tuple(added[: added.index(self.encode("a")[0])])

    def encode(self, text: str) -> tuple[int, ...]:
        """The ids of `text` alone, with no BOS or chat template."""
        return tuple(
            self._plain.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)
        )

    def prompt(self, text: str | Prompt, spans: Mapping[str, tuple[int, int]] | None = None) -> Prompt:
        """`spans` names runs of characters as (start, end); each becomes the tokens that cover it."""
        if isinstance(text, Prompt):
            return text
        if not isinstance(text, str) or not text:
            raise CasebackError(f"A prompt must be text of at least one character, not {text!r}.")
        ids = self._framed(text, self._after)
        covered = {}
        for name, (start, end) in (spans or {}).items():
            upto = self._framed(text[:end], "")
            first, last = shared_length(ids, self._framed(text[:start], "")), shared_length(ids, upto)
            covered[name] = range(first, min(last if last == len(upto) else last + 1, len(ids)))
        return Prompt(text, ids, covered)

    def question(
        self,
        prompt: str | Prompt,
        answer: str,
        *,
        verbatim: bool = False,
        settle: bool = False,
        spans: Mapping[str, tuple[int, int]] | None = None,
    ) -> Question:
        """Tokenise a prompt and its answer together.

        Unless `verbatim`, the space between two words is supplied, and belongs to the answer.
        With `settle`, a space that is a token by itself (as before a digit) goes to the prompt, so that the
        prompt's last position predicts something of the answer.
        """
        if not isinstance(answer, str) or not answer:
            raise CasebackError(f"An answer must be text of at least one character, not {answer!r}.")
        if isinstance(prompt, Prompt):
            return Question(prompt, self.encode(answer))
        if not (verbatim or self.chat):
            prompt, answer = _spaced(prompt, answer)
        alone = self.prompt(prompt, spans)
        ids = self._framed(prompt, self._after, answer)
        split = min(shared_length(ids, alone.ids), len(ids) - 1)
        while settle and split < len(ids) - 1 and not self.text(ids[split : split + 1]).strip(" "):
            split += 1
        if split == 0:
            raise CasebackError(f"{prompt!r} and {answer!r} merge into one token. Lengthen the prompt.")
        return Question(Prompt(prompt, ids[:split], alone.spans), ids[split:])

    def text(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False)

    def label(self, token: int) -> str:
        """One token as text, with its leading space. Bytes that are part of a character show as \\xNN."""
        piece = self.tokenizer.convert_ids_to_tokens(int(token))
        if piece is None:
            return f"<unused {token}>"
        text = self.text([token])
        if "\ufffd" in text and all(character in _BYTES for character in piece):
            return bytes(_BYTES[character] for character in piece).decode(errors="backslashreplace")
        return " " + text if piece.startswith("▁") and not text.startswith(" ") else text

    def ends_word(self, answer: str, following: int) -> bool:
        """Whether `answer` is complete when this token follows it: "1" is not "12"."""
        first = self.label(following)[:1]
        return not (_is_spaced_word(answer[-1]) and first and _is_spaced_word(first))

    def _framed(self, text: str, after: str, answer: str = "") -> tuple[int, ...]:
        if not self.chat:
            return self.start + self.encode(text + answer)

        def with_controls(rendered: str) -> tuple[int, ...]:
            return tuple(self.tokenizer.encode(rendered, add_special_tokens=False, verbose=False))

        if any(control in text + answer for control in self._controls):
            parts = with_controls(self._before), self.encode(text), with_controls(after), self.encode(answer)
            return sum(parts, self.start)
        return self.start + with_controls(self._before + text + after + answer)


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens two sequences have in common at their start."""
    shortest = min(len(first), len(second))
    return next((index for index in range(shortest) if first[index] != second[index]), shortest)


def _is_spaced_word(character: str) -> bool:
    """Whether this is a letter or digit of a script that puts spaces between words."""
    unspaced = ("CJK", "HIRAGANA", "KATAKANA", "FULLWIDTH", "THAI", "LAO", "KHMER")
    return character.isalnum() and not unicodedata.name(character, "").startswith(unspaced)


def _spaced(prompt: str, answer: str) -> tuple[str, str]:
    stem = prompt.rstrip(" ")
    if stem != prompt and stem:
        return stem, prompt[len(stem) :] + answer.lstrip(" ")
    joins = not stem or _OPENING.search(stem) or unicodedata.east_asian_width(stem[-1]) in "WF"
    return prompt, " " + answer if _is_spaced_word(answer[0]) and not joins else answer


def _without_controls(tokenizer: Any, controls: list[str]) -> Any:
    """`split_special_tokens` passes over added tokens such as <think>, unless they are marked special."""
    unmarked = [t.content for t in tokenizer.added_tokens_decoder.values() if not t.special]
    if not (markup := [content for content in unmarked if content in controls]):
        return tokenizer
    plain = copy.deepcopy(tokenizer)
    plain.add_tokens([AddedToken(content, special=True, normalized=False) for content in markup], True)
    return plain


def _chat_frame(tokenizer: Any) -> tuple[str, str]:
    if not tokenizer.chat_template:
        raise CasebackError("This tokenizer has no chat template. Load the model without `chat`.")
    turn = [{"role": "user", "content": _SLOT}]
    rendered = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
    before, _, after = rendered.partition(_SLOT)
    return before, after
