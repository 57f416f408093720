"""Text to tokens and back. Users' text stays text: it becomes a control token only if they ask."""

import copy
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from transformers import AddedToken
from transformers.convert_slow_tokenizer import bytes_to_unicode

from caseback.errors import CasebackError, CasebackWarning
from caseback.network.chat import ChatFrame, chat_frame
from caseback.network.spacing import is_spaced_word, spaced
from caseback.trials import Prompt

Ids = tuple[int, ...]
Spans = Mapping[str, tuple[int, int]]  # runs of characters by name, each as (start, end)

_MARKUP = re.compile(r"<.+>|\[.+\]")
_BYTES = {character: byte for byte, character in bytes_to_unicode().items()}


@dataclass(frozen=True)
class Question:
    """A prompt, and the tokens of an answer that follows it."""

    prompt: Prompt
    answer: Ids


class Tokens:
    """A tokenizer, with the choices of `caseback.load` about how prompts are written.

    `start` holds the ids that begin every prompt, and `frame` the rendered chat template, if one is used.
    """

    def __init__(
        self,
        tokenizer: Any,
        bos: bool | None = None,
        chat: bool = False,
        *,
        special: bool = False,
        chat_options: Mapping[str, Any] | None = None,
    ) -> None:
        if chat_options and not chat:
            raise CasebackError("`chat_options` are for the chat template. Pass chat=True too.")
        self.tokenizer, self.chat, self.special = tokenizer, bool(chat), bool(special)
        self.frame = chat_frame(tokenizer, chat_options or {}) if chat else None
        controls = [
            token.content
            for token in tokenizer.added_tokens_decoder.values()
            if token.special or _MARKUP.fullmatch(token.content)
        ]
        self._control = re.compile("|".join(map(re.escape, controls)) or "(?!)")
        self._plain = tokenizer if special else _without_controls(tokenizer, controls)
        self.start = self._start(bos)

    def _start(self, bos: bool | None) -> Ids:
        bos_id = self.tokenizer.bos_token_id
        if bos and bos_id is None:
            raise CasebackError("This tokenizer has no BOS token to add. Leave `bos` unset.")
        if bos is not None:
            return (bos_id,) if bos else ()
        if self.frame:
            return (bos_id,) if self._with_controls(self.frame.before)[:1] == (bos_id,) else ()
        added = self.tokenizer.encode("a")
        return tuple(added[: added.index(self._encode("a")[0])])

    def with_frame(self, earlier: ChatFrame | None) -> "Tokens":
        """These tokens with an `earlier` frame, if it was rendered from the same template and options."""
        if not (self.frame and earlier and earlier.stands_for(self.frame)):
            return self
        reframed = copy.copy(self)
        reframed.frame = earlier
        return reframed

    def encode(self, text: str) -> Ids:
        """The ids of `text` alone, with no BOS or chat template."""
        self._warn_of_controls(text)
        return self._encode(text)

    def prompt(self, text: str | Prompt, spans: Spans | None = None) -> Prompt:
        """`spans` names runs of characters as (start, end); each becomes the tokens that cover it."""
        if isinstance(text, Prompt):
            if not spans:
                return text
            if not self._is_own(text):
                raise CasebackError(f"The ids of {text.text!r} are not its text's. Give its spans in tokens.")
            return Prompt(text.text, text.ids, {**text.spans, **self.prompt(text.text, spans).spans})
        _check_text(text, "A prompt")
        if not isinstance(spans, Mapping | None):
            raise CasebackError(
                f"`spans` must map names to (start, end), as in {{'a': (0, 3)}}, not {spans!r}."
            )
        self._warn_of_controls(text)
        self._warn_of_a_second_frame(text)
        if not (ids := self._framed(text)):
            raise CasebackError(f"This tokenizer makes no tokens of {text!r}. Give another prompt.")
        covered = {name: self._cover(text, ids, name, span) for name, span in (spans or {}).items()}
        return Prompt(text, ids, covered)

    def question(
        self,
        prompt: str | Prompt,
        answer: str,
        *,
        verbatim: bool = False,
        settle: bool = False,
        apart: bool = False,
        spans: Spans | None = None,
    ) -> Question:
        """Tokenise a prompt and its answer together.

        Unless `verbatim`, the space between two words is supplied, and belongs to the answer; with a chat
        template, the answer is written as the template writes a reply. With `settle`, a space that is a token
        by itself (as before a digit) goes to the prompt, so that the prompt's last position predicts
        something of the answer. With `apart`, the answer's tokens take in nothing of the prompt but
        its last spaces.
        """
        _check_text(answer, "An answer")
        self._warn_of_controls(answer)
        given = self.prompt(prompt, spans)
        if isinstance(prompt, Prompt) and not self._is_own(prompt):
            # Its ids were chosen by the caller, so they stay as they are, and its text may be only a label.
            text, kept = given.text, tuple(given.ids)
            ids = kept + self._after_ids(kept, answer, verbatim)
        else:
            text, answer = (given.text, answer) if verbatim else self._written(given.text, answer)
            kept = given.ids if text == given.text else self._framed(text)
            ids = self._framed(text, answer)
            if apart and self.text(kept[shared_length(ids, kept) :]).strip(" "):
                ids = kept + self._continuation(text, answer)
        if ids == kept:
            raise CasebackError(f"This tokenizer makes no tokens of the answer {answer!r}. Give another.")
        split = min(shared_length(ids, kept), len(ids) - 1)
        if split == 0:
            raise CasebackError(f"{text!r} and {answer!r} merge into one token. Lengthen the prompt.")
        if verbatim and self.text(kept[split:]).strip():
            warnings.warn(
                "An answer merges with its prompt's last token, as '00' does with '17', so even with "
                "verbatim=True its score covers that token too. Move that token's text to every answer.",
                CasebackWarning,
                stacklevel=2,
            )
        while settle and split < len(ids) - 1 and not self.text(ids[split : split + 1]).strip(" "):
            split += 1
        within = {name: _before(split, span) for name, span in given.spans.items()}
        return Question(Prompt(text, ids[:split], within), ids[split:])

    def text(self, ids: Sequence[int]) -> str:
        """What these ids decode to, control tokens included."""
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
        return not (is_spaced_word(answer[-1:]) and is_spaced_word(self.label(following)[:1]))

    def _encode(self, text: str) -> Ids:
        split = not self.special
        return tuple(
            self._plain.encode(text, add_special_tokens=False, split_special_tokens=split, verbose=False)
        )

    def _with_controls(self, text: str) -> Ids:
        return tuple(
            self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=False, verbose=False)
        )

    def _warn_of_controls(self, text: str) -> None:
        if self.special:
            return
        # Corpora such as WikiText write <unk> for a rare word, and mean no control token by it.
        if typed := [found for found in self._control.findall(text) if found != "<unk>"]:
            warnings.warn(
                f"The text holds {typed[0]}, which is read as plain characters. To make it the model's "
                "control token, load the model with special=True.",
                CasebackWarning,
                stacklevel=3,
            )

    def _warn_of_a_second_frame(self, text: str) -> None:
        if (
            self.frame
            and self._control.search(text)
            and (ending := self.frame.after.strip())
            and ending in text
        ):
            warnings.warn(
                "A prompt already holds the chat template, and chat=True puts it in a second one. Give the "
                "user's words alone, or load the model with special=True and without `chat`.",
                CasebackWarning,
                stacklevel=3,
            )

    def _is_own(self, prompt: Prompt) -> bool:
        """Whether these are the ids that the prompt's text would be given."""
        return bool(prompt.text) and self._framed(prompt.text) == prompt.ids

    def _written(self, text: str, answer: str) -> tuple[str, str]:
        """A prompt and its answer, with the space between them settled."""
        if self.frame:
            return text, self.frame.reply(answer)
        if self.special and self._ends_in_control(text):
            return text, answer
        return spaced(text, answer, self._is_token)

    def _after_ids(self, ids: Ids, answer: str, verbatim: bool) -> Ids:
        """The ids of an answer that follows these, spaced as it would be after their text."""
        text = self.text(ids)
        if self.frame and text.endswith(self.frame.after) and not verbatim:
            return self._continuation(text, self.frame.reply(answer))
        if self._ends_in_control(text):
            return self._encode(answer)
        if verbatim or text.endswith(" "):
            return self._continuation(text, answer)
        return self._continuation(text, spaced(text, answer, self._is_token)[1])

    def _ends_in_control(self, text: str) -> bool:
        return any(text.endswith(control) for control in self._control.findall(text))

    def _is_token(self, text: str) -> bool:
        return len(self._encode(text)) == 1

    def _framed(self, text: str, answer: str = "", *, finished: bool = True) -> Ids:
        """All the ids of a prompt and its answer. Unless `finished`, `text` only begins the prompt."""
        if self.frame is None:
            ids = self._encode(text + answer)
            # Text that a chat template has rendered may bring its own BOS.
            return ids if self.special and ids[: len(self.start)] == self.start else self.start + ids
        before, after = self.frame.before, self.frame.after if finished else ""
        if self.frame.trims_prompt:
            text = text.strip() if finished else text.lstrip()
        if self.special or not (self._control.search(text) or self._control.search(answer)):
            ids = self._with_controls(before + text + after + answer)
        else:
            ids = self._with_controls(before) + self._continuation("", text)
            ids += self._with_controls(after) + self._continuation("", answer)
        # The template's BOS is taken off only now: SentencePiece puts a space before whatever comes first.
        has_bos = bool(self.tokenizer.bos_token) and before.startswith(self.tokenizer.bos_token)
        return self.start + (ids[1:] if has_bos else ids)

    def _continuation(self, text: str, answer: str) -> Ids:
        """The ids of `answer` after `text`, in tokens of its own.

        Encoded alone, it would gain a space from SentencePiece. So where it merges with the end of `text`, it
        is encoded after a line break.
        """
        for context in (text, "\n") if text or self.frame else ():
            lead, whole = self._encode(context), self._encode(context + answer)
            if lead and whole[: len(lead)] == lead:
                return whole[len(lead) :]
        return self._encode(answer)

    def _cover(self, text: str, ids: Ids, name: str, span: Any) -> range:
        """The positions in `ids` of the tokens that hold any character of the span."""
        bounds = tuple(span) if isinstance(span, tuple | list) else ()
        if len(bounds) != 2 or not all(isinstance(bound, Integral) for bound in bounds):
            raise CasebackError(f"The span {name!r} must be (start, end), in characters, not {span!r}.")
        start, end = (bound + len(text) if bound < 0 else bound for bound in bounds)
        if not 0 <= start < min(end, len(text)):
            raise CasebackError(
                f"The span {name!r}, {span}, holds none of the {len(text)} characters of {text!r}. "
                "Give (start, end), counting characters from 0."
            )
        first = shared_length(ids, self._framed(text[:start], finished=False))
        upto = self._framed(text[:end], finished=False)
        last = shared_length(ids, upto)
        return range(first, min(last if last == len(upto) else last + 1, len(ids)))


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens two sequences have in common at their start."""
    shortest = min(len(first), len(second))
    return next((index for index in range(shortest) if first[index] != second[index]), shortest)


def _check_text(text: object, what: str) -> None:
    if not isinstance(text, str) or not text:
        raise CasebackError(f"{what} must be text of at least one character, not {text!r}.")
    if re.search("[\ud800-\udfff]", text):
        raise CasebackError(
            f"{what} must be valid Unicode, and {text!r} is not. Read it in its own encoding."
        )


def _before(length: int, span: range) -> range:
    """What is left of a span when its prompt is cut to `length` tokens."""
    return range(span.start, min(span.stop, length), span.step) if isinstance(span, range) else span


def _without_controls(tokenizer: Any, controls: list[str]) -> Any:
    """`split_special_tokens` passes over added tokens such as <think>, unless they are marked special."""
    unmarked = [t.content for t in tokenizer.added_tokens_decoder.values() if not t.special]
    if not (markup := [content for content in unmarked if content in controls]):
        return tokenizer
    plain = copy.deepcopy(tokenizer)
    plain.add_tokens([AddedToken(content, special=True, normalized=False) for content in markup], True)
    return plain
