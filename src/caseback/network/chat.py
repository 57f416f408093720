"""What a chat template puts around a user's turn, rendered once so that every prompt gets the same."""

import json
import re
import warnings
from collections.abc import Mapping
from typing import Any

from caseback.errors import CasebackError, CasebackWarning, first_line
from caseback.hashing import digest_json
from caseback.records import Record

# Private-use characters, which find the two turns in the rendered text.
_ASKED, _REPLIED = "\ue000", "\ue001"
_THINKING_SWITCHES = ("enable_thinking", "thinking")
_OPEN_THOUGHT = re.compile(r"(<[\w:|]*think\|?>|\[THINK\])\s*$")
_NOT_FOR_THE_TEMPLATE = re.compile(
    r"conversation|messages|tokenize|add_generation_prompt|continue_final_message"
    r"|padding|truncation|max_length|return_.*"
)


class ChatFrame(Record):
    """A prompt is `before + text + after`, and its answer follows as `lead + answer`."""

    before: str
    after: str
    lead: str  # the space, if any, with which the template begins a reply
    trims_prompt: bool
    trims_answer: bool
    template: str  # the SHA-256 digest of the template that was rendered
    options: dict[str, Any]  # the user's `chat_options`

    def stands_for(self, other: "ChatFrame") -> bool:
        """Whether both come from one template and one set of options, so that only the date can differ."""
        return (self.template, self.options) == (other.template, other.options)

    def reply(self, answer: str) -> str:
        """`answer` as the template writes it in an assistant's turn."""
        if self.trims_answer and answer.strip():
            answer = answer.strip()
        return self.lead + answer.lstrip(" ") if self.lead else answer


def chat_frame(tokenizer: Any, options: Mapping[str, Any]) -> ChatFrame:
    """Render the tokenizer's template with `options`. Thinking is off unless they turn it on."""
    if not (tokenizer.chat_template or options.get("chat_template")):
        raise CasebackError("This tokenizer has no chat template. Load the model without `chat`.")
    if refused := [name for name in options if _NOT_FOR_THE_TEMPLATE.fullmatch(name)]:
        raise CasebackError(f"Caseback sets {refused[0]!r} itself. Leave it out of `chat_options`.")
    thinks = any(options.get(switch) for switch in _THINKING_SWITCHES)
    variables = {**dict.fromkeys(_THINKING_SWITCHES, thinks), **options}

    def render(asked: str, replied: str | None = None) -> str:
        turns = [{"role": "user", "content": asked}]
        if replied is not None:
            turns.append({"role": "assistant", "content": replied})
        try:
            return tokenizer.apply_chat_template(
                turns, tokenize=False, add_generation_prompt=replied is None, **variables
            )
        except Exception as error:  # A template is a program, and may fail in any way.
            raise CasebackError(
                f"The chat template failed: {first_line(error).rstrip('.')}. "
                "Give what it needs in `chat_options`, or load the model without `chat`."
            ) from error

    if (prompt := render(_ASKED)).count(_ASKED) != 1:
        raise CasebackError(
            "The chat template does not write the user's text exactly once. Load the model without `chat`."
        )
    before, _, after = prompt.partition(_ASKED)
    between, has_reply, _ = render(_ASKED, _REPLIED).partition(_ASKED)[2].partition(_REPLIED)
    after, lead = _opening(after, between if has_reply else after, thinks)
    template = tokenizer.get_chat_template(options.get("chat_template"), options.get("tools"))
    _warn_of_unused(options, template)
    return ChatFrame(
        before=before,
        after=after,
        lead=lead,
        trims_prompt=f"\t{_ASKED}" not in render(f"\t{_ASKED}"),
        trims_answer=bool(has_reply) and f"\t{_REPLIED}" not in render(_ASKED, f"\t{_REPLIED}"),
        template=digest_json(template),
        options=json.loads(json.dumps(dict(options), default=lambda it: getattr(it, "__name__", str(it)))),
    )


def _opening(invited: str, written: str, thinks: bool) -> tuple[str, str]:
    """What ends a prompt, and the space that begins its answer.

    After the user's text, a template puts `invited` when it asks for a reply, and `written` before a reply
    that it is given. The second may go further: by a space, an empty thought or the name of a channel.
    """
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


def _warn_of_unused(options: Mapping[str, Any], template: str) -> None:
    for name in options:
        if name not in ("chat_template", *_THINKING_SWITCHES) and not re.search(
            rf"\b{re.escape(name)}\b", template
        ):
            message = (
                f"The chat template has no option {name!r}, so it changes nothing. Check `chat_options`."
            )
            warnings.warn(message, CasebackWarning, stacklevel=2)
