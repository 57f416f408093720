"""Prompts and their answers in tokens: texts, token ids and conversations."""

import copy
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral

from caseback.errors import CasebackError, CasebackWarning
from caseback.inputs.prompts import Conversation, one_prompt
from caseback.network.chat import ChatFrame, Template
from caseback.network.conversations import REPLY, ChatPrompt, render, turn_spans
from caseback.network.spacing import spaced
from caseback.network.types import Tokenizer
from caseback.network.vocabulary import Vocabulary
from caseback.trials import Prompt
from caseback.trials.score import Ids

Spans = Mapping[str, tuple[int, int]]  # runs of characters by name, each as (start, end)


@dataclass(frozen=True)
class Question:
    """A prompt, and the tokens of an answer that follows it."""

    prompt: Prompt
    answer: Ids


@dataclass(frozen=True)
class _GivenIds(Prompt):
    """Ids that the user gave. They are run as they are, and their text is only a label."""


class Tokens(Vocabulary):
    """A tokenizer, with the choices of `caseback.load` about how prompts are written.

    `start` holds the ids that begin every prompt, and `frame` the rendered chat template, if one is used.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        bos: bool | None = None,
        chat: bool = False,
        *,
        special: bool = False,
        chat_options: Mapping[str, object] | None = None,
    ) -> None:
        if chat_options and not chat:
            raise CasebackError("`chat_options` are for the chat template. Pass chat=True too.")
        super().__init__(tokenizer, special)
        self.chat = bool(chat)
        self._bos, self._chat_options = bos, dict(chat_options or {})
        self.frame = Template(tokenizer, self._chat_options).frame() if chat else None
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

    def prompt(self, text: object, spans: Spans | None = None) -> Prompt:
        """Text, token ids or a conversation, as a Prompt.

        `spans` names runs of a text's characters as (start, end); each becomes the tokens that cover it.
        """
        text = one_prompt(text)
        if isinstance(text, Conversation):
            text = self._signed(self._conversation(text))
        elif isinstance(text, tuple):
            self._warn_of_padding(text)
            text = self._signed(_GivenIds(self.text(text), text))
        if isinstance(text, Prompt):
            self.check_prompt(text)
            if not spans:
                return text
            if not self._is_own(text):
                raise CasebackError(
                    f"The ids of {text.text!r} are not its text's, so neither a span of characters nor a "
                    "suffix can be found in them. Give positions by their index, or by the name of a turn."
                )
            return replace(text, spans={**text.spans, **self.prompt(text.text, spans).spans})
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
        if self.frame is None or REPLY in covered:
            return self._signed(Prompt(text, ids, covered))
        turns = turn_spans(["user"], {0: self._cover(text, ids, "user", (0, len(text)))}, len(ids))
        return self._signed(ChatPrompt(text, ids, turns | covered, self.frame.opening))

    def question(
        self,
        prompt: object,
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
        if not isinstance(prompt, str) and (isinstance(given, _GivenIds) or not self._is_own(given)):
            # Its ids were chosen by the caller or the template, and its text may be only a label.
            text, (kept, following) = given.text, self._after_prompt(given, answer, verbatim)
            ids = kept + following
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
        return Question(replace(given, text=text, ids=ids[:split], spans=within), ids[split:])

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

    def _conversation(self, conversation: Conversation) -> ChatPrompt:
        """The template's own tokens. Control tokens that are typed in a turn stay text, unless `special`."""
        text, turns, opening = render(Template(self.tokenizer, self._chat_options), conversation)
        typed = []
        for index, turn in enumerate(conversation.turns):
            _check_text(turn.content or " ", "A turn")
            if not self.special and self._control.search(turn.content):
                if index not in turns:
                    raise CasebackError(
                        f"Turn {index} holds a control token, and the chat template rewrites that turn. "
                        "Load the model with special=True, or take the token out."
                    )
                self._warn_of_controls(turn.content)
                typed.append(turns[index])

        def upto(end: int) -> Ids:
            ids: Ids = ()
            at = 0
            for place in sorted((place for place in typed if place.start < end), key=min):
                ids += self._with_controls(text[at : place.start])
                ids += self._continuation("\n", text[place.start : place.stop])
                at = place.stop
            ids += self._with_controls(text[at:end])
            if self._bos is None:
                return ids
            return self.start + (ids[1:] if ids[:1] == (self.tokenizer.bos_token_id,) else ids)

        ids = upto(len(text))
        covered = {index: _covering(ids, upto, place.start, place.stop) for index, place in turns.items()}
        spans = turn_spans([turn.role for turn in conversation.turns], covered, len(ids))
        return ChatPrompt(str(conversation), ids, spans, opening)

    def _is_own(self, prompt: Prompt) -> bool:
        """Whether these are the ids that the prompt's text would be given."""
        return bool(prompt.text) and self._framed(prompt.text) == prompt.ids

    def _written(self, text: str, answer: str) -> tuple[str, str]:
        """A prompt and its answer, with the space between them settled."""
        if self.frame:
            return text, self.frame.opening.reply(answer)
        if self.special and self._ends_in_control(text):
            return text, answer
        return spaced(text, answer, self._is_token)

    def _after_prompt(self, prompt: Prompt, answer: str, verbatim: bool) -> tuple[Ids, Ids]:
        """The ids that are kept of a prompt that is not plain text, and those of its answer."""
        ids = prompt.ids
        if isinstance(prompt, ChatPrompt) and not verbatim:
            if prompt.opening:
                return ids, self._continuation(self.text(ids), prompt.opening.reply(answer))
            if not (last := self.label(ids[-1])).strip(" "):  # As in text, a last space is the answer's.
                ids, answer = ids[:-1], last + answer.lstrip(" ")
        return ids, self._after_ids(ids, answer, verbatim)

    def _after_ids(self, ids: Ids, answer: str, verbatim: bool) -> Ids:
        """The ids of an answer that follows these, spaced as it would be after their text."""
        text = self.text(ids)
        if self.frame and text.endswith(self.frame.after) and not verbatim:
            return self._continuation(text, self.frame.opening.reply(answer))
        if self._ends_in_control(text):
            return self._encode(answer)
        if verbatim or text.endswith(" "):
            return self._continuation(text, answer)
        return self._continuation(text, spaced(text, answer, self._is_token)[1])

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

    def _cover(self, text: str, ids: Ids, name: str, span: object) -> range:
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
        return _covering(ids, lambda upto: self._framed(text[:upto], finished=False), start, end)


def _covering(ids: Ids, upto: Callable[[int], Ids], start: int, end: int) -> range:
    """The positions that hold characters `start` to `end`, where `upto(n)` is the ids of the first n."""
    through = upto(end)
    last = shared_length(ids, through)
    return range(shared_length(ids, upto(start)), min(last if last == len(through) else last + 1, len(ids)))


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
