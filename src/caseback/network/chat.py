"""The chat template, and what it puts around a user's turn: a frame that every prompt then shares."""

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from caseback.errors import CasebackError, CasebackWarning, first_line
from caseback.hashing import digest_json
from caseback.inputs.prompts import Turn
from caseback.network.types import Tokenizer
from caseback.records import Record

# Private-use characters, which find the two turns in the rendered text.
_ASKED, _REPLIED = "\ue000", "\ue001"
_THINKING_SWITCHES = ("enable_thinking", "thinking")
_OPEN_THOUGHT = re.compile(r"(<[\w:|]*think\|?>|\[THINK\])\s*$")
_THOUGHT = re.compile(r"think|thought|reasoning", re.IGNORECASE)
_NOT_FOR_THE_TEMPLATE = re.compile(
    r"conversation|messages|tokenize|add_generation_prompt|continue_final_message"
    r"|padding|truncation|max_length|return_.*"
)


class Opening(NamedTuple):
    """How a template begins a reply: with a space or none, and whether it trims the reply's own."""

    lead: str
    trims: bool

    def reply(self, answer: str) -> str:
        """`answer` as the template writes it in an assistant's turn."""
        if self.trims and answer.strip():
            answer = answer.strip()
        return self.lead + answer.lstrip(" ") if self.lead else answer


class ChatFrame(Record):
    """A prompt is `before + text + after`, and its answer follows as `lead + answer`."""

    before: str
    after: str
    lead: str  # the space, if any, with which the template begins a reply
    trims_prompt: bool
    trims_answer: bool
    template: str  # the SHA-256 digest of the template that was rendered
    options: dict[str, object]  # the user's `chat_options`

    def stands_for(self, other: "ChatFrame") -> bool:
        """Whether both come from one template and one set of options, so that only the date can differ."""
        # A stored frame may end in an empty thought that the template's own prompt does not have.
        thinks_alike = _THOUGHT.findall(self.after) == _THOUGHT.findall(other.after)
        return thinks_alike and (self.template, self.options) == (other.template, other.options)

    @property
    def opening(self) -> Opening:
        """How a reply begins."""
        return Opening(self.lead, self.trims_answer)


class Template:
    """A tokenizer's chat template, with the user's `options`. Thinking is off unless they turn it on."""

    def __init__(self, tokenizer: Tokenizer, options: Mapping[str, object]) -> None:
        if not (tokenizer.chat_template or options.get("chat_template")):
            raise CasebackError(
                "This tokenizer has no chat template. Load the model without `chat` and give it plain text, "
                "or load a chat model."
            )
        if refused := [name for name in options if _NOT_FOR_THE_TEMPLATE.fullmatch(name)]:
            raise CasebackError(f"Caseback sets {refused[0]!r} itself. Leave it out of `chat_options`.")
        self.tokenizer, self.options = tokenizer, options
        self.thinks = any(options.get(switch) for switch in _THINKING_SWITCHES)

    def write(self, turns: Sequence[Turn], invite: bool = False) -> str:
        """The turns as text. With `invite`, the template then asks for a reply."""
        messages = [{"role": turn.role, "content": turn.content, **turn.more} for turn in turns]
        variables = {**dict.fromkeys(_THINKING_SWITCHES, self.thinks), **self.options}
        try:
            return self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=invite, **variables
            )
        except Exception as error:  # A template is a program, and may fail in any way.
            raise CasebackError(
                f"The chat template failed: {first_line(error).rstrip('.')}. "
                "Give it the turns that it expects, and anything else that it needs in `chat_options`."
            ) from error

    def opened(self, turns: Sequence[Turn]) -> tuple[str, Opening]:
        """The turns as text, up to where a reply would begin."""
        # Only what follows the last turn is compared: a template may drop a system prompt after a reply.
        asked = [*turns[:-1], replace(turns[-1], content=_ASKED)]
        invited = self.write(asked, invite=True).rpartition(_ASKED)[2]
        answered = self.write([*asked, Turn("assistant", f"\t{_REPLIED}")]).rpartition(_ASKED)[2]
        written, has_reply, _ = answered.partition(_REPLIED)
        ending, lead = _opening(invited, written.removesuffix("\t") if has_reply else invited, self.thinks)
        text = self.write(turns, invite=True)
        if text.endswith(invited):
            text = text.removesuffix(invited) + ending
        return text, Opening(lead, trims=bool(has_reply) and not written.endswith("\t"))

    def end_of_turn(self) -> str | None:
        """The first thing that the template writes after a reply: a control token, or a line of text."""
        turns = [Turn("user", _ASKED), Turn("assistant", _REPLIED)]
        after = self.write(turns).partition(_REPLIED)[2]
        if not after.strip():  # The reply then ends where the user's next turn begins.
            after = self.write([*turns, turns[0]]).partition(_REPLIED)[2].partition(_ASKED)[0]
        controls = [token for token in self.tokenizer.get_added_vocab() if token.strip() and token in after]
        if first := [token for token in controls if after.lstrip().startswith(token)]:
            return max(first, key=len)
        line = re.match(r"\s*\S.*", after[: min(map(after.index, controls), default=None)])
        return line[0].rstrip() if line else None

    def frame(self) -> ChatFrame:
        """What the template puts around a lone turn of the user's."""
        text, opening = self.opened([Turn("user", _ASKED)])
        if text.count(_ASKED) != 1:
            raise CasebackError(
                "The chat template does not write the user's text exactly once. "
                "Load the model without `chat`."
            )
        before, _, after = text.partition(_ASKED)
        options = self.options
        template = self.tokenizer.get_chat_template(options.get("chat_template"), options.get("tools"))
        _warn_of_unused(options, template)
        return ChatFrame(
            before=before,
            after=after,
            lead=opening.lead,
            trims_prompt=f"\t{_ASKED}" not in self.write([Turn("user", f"\t{_ASKED}")], invite=True),
            trims_answer=opening.trims,
            template=digest_json(template),
            options=json.loads(
                json.dumps(dict(options), default=lambda it: getattr(it, "__name__", str(it)))
            ),
        )


def _opening(invited: str, written: str, thinks: bool) -> tuple[str, str]:
    """What ends a prompt, and the space that begins its answer.

    After the user's text, a template puts `invited` when it asks for a reply, and `written` before a reply
    that it is given. The second may go further, by a space or the name of a channel. It may also hold an
    empty thought, which a prompt gets only if the template asks for a reply with one, or with an open one.
    """
    further = written.removeprefix(invited) if written.startswith(invited) else ""
    if _THOUGHT.search(further) and not _OPEN_THOUGHT.search(invited):
        written = invited + (" " if further.startswith(" ") else "")
    if not thinks and (written.startswith(invited) or _OPEN_THOUGHT.search(invited)):
        invited = written.rstrip(" ") if written != invited else invited
        if _OPEN_THOUGHT.search(invited):
            warnings.warn(
                "This chat template opens a thought that Caseback cannot turn off, so answers are scored "
                "inside it. Give the template's own switch in `chat_options`.",
                CasebackWarning,
                stacklevel=2,
            )
    spaced = written.endswith(" ") and not invited[-1:].isspace()
    return invited, " " if spaced else ""


def _warn_of_unused(options: Mapping[str, object], template: str) -> None:
    for name in options:
        if name not in ("chat_template", *_THINKING_SWITCHES) and not re.search(
            rf"\b{re.escape(name)}\b", template
        ):
            message = (
                f"The chat template has no option {name!r}, so it changes nothing. Check `chat_options`."
            )
            warnings.warn(message, CasebackWarning, stacklevel=2)
