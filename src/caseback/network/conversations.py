"""A conversation as the chat template writes it, and where each of its turns lies in that text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from caseback.errors import CasebackError
from caseback.inputs.prompts import Conversation, Turn
from caseback.network.chat import Opening, Template
from caseback.trials import Positions, Prompt

REPLY = "reply"
# Unicode's noncharacters, which no text should hold. They find a turn's two ends in the rendered text.
_START, _END = "\ufdd0", "\ufdd1"


@dataclass(frozen=True)
class ChatPrompt(Prompt):
    """A prompt in the chat template. Its spans name its turns, and "reply" runs on through new tokens.

    `opening` says how a reply begins, and is None if the prompt has begun one.
    """

    opening: Opening | None = None

    def locate(self, positions: Positions, continued: int = 0) -> list[int]:
        """Token indices."""
        if isinstance(positions, str) and positions == REPLY and REPLY in self.spans:
            positions = slice(min(self.spans[REPLY].start, len(self.ids) - 1), None)
        return super().locate(positions, continued)


class Rendered(NamedTuple):
    """A conversation's text, and the characters in it of each turn that could be found, by its index."""

    text: str
    turns: dict[int, range]
    opening: Opening | None


def render(template: Template, conversation: Conversation) -> Rendered:
    """A last turn of the assistant's is left open. After any other, the template asks for a reply."""
    turns = conversation.turns
    is_begun = turns[-1].role == "assistant"
    if is_begun and not turns[-1].content:
        raise CasebackError("The last turn is a tool call with no text to continue. Add the tool's answer.")

    def written(turns: Sequence[Turn]) -> str:
        if not is_begun:
            return template.write(turns, invite=True)
        marked = replace(turns[-1], content=turns[-1].content + _END * 2)
        text, found, _ = template.write([*turns[:-1], marked]).rpartition(_END * 2)
        if not found:
            raise CasebackError("The chat template does not write a begun reply. End with the user's turn.")
        return text

    text, places = written(turns), {}
    for index, turn in enumerate(turns):
        if not (words := turn.content.strip()):
            continue
        # The marks go inside the turn's outer spaces, which some templates trim.
        marked = replace(turn, content=turn.content.replace(words, _START + words + _END, 1))
        shown = written([*turns[:index], marked, *turns[index + 1 :]])
        if shown == text:
            raise CasebackError(
                f"The chat template leaves out turn {index}, the {turn.role}'s, so the model would never "
                "read it. Move its text to a turn of the user's."
            )
        start = shown.find(_START)
        if start >= 0 and shown == f"{text[:start]}{_START}{words}{_END}{text[start + len(words) :]}":
            places[index] = range(start, start + len(words))
    if is_begun:
        return Rendered(text, places, None)
    text, opening = template.opened(turns)
    return Rendered(text, places, opening)


def turn_spans(roles: Sequence[str], covered: Mapping[int, range], length: int) -> dict[str, range]:
    """The names of the tokens that are `covered` by each turn, in a prompt of `length` tokens.

    A role names its last turn. Until a reply is begun, the token that predicts it stands for it.
    """
    last = {role: index for index, role in enumerate(roles)}
    spans = {role: covered[index] for role, index in last.items() if index in covered}
    spans |= {f"turn {index}": span for index, span in covered.items()}
    if roles[-1] != "assistant":
        return spans | {REPLY: range(length - 1, length)}
    return spans | ({REPLY: range(spans["assistant"].start, length)} if "assistant" in spans else {})
