"""Which token is to be explained, after which tokens, and against which other."""

from dataclasses import replace
from typing import NamedTuple

from caseback.errors import CasebackError
from caseback.inputs.prompts import Conversation, OnePrompt
from caseback.model import arguments
from caseback.model.model import Model
from caseback.network.conversations import REPLY
from caseback.network.tokens import shared_length
from caseback.trials import Prompt, Top, Trial
from caseback.trials.score import Ids

MOST_WRITTEN = 1000  # tokens of the model's own reply


class NextToken(NamedTuple):
    """`answer` follows `prompt`, which ends with the tokens of the reply that were `said` before it.

    An `answer` of None is the model's own, and an `against` of None is the mean logit.
    """

    prompt: Prompt
    answer: int | None
    against: int | None
    said: Ids = ()


def next_token(
    model: Model, prompt: object, answer: str | None, against: str | None, token: int | None
) -> NextToken:
    """What `explain` means by these arguments."""
    given, *others = arguments.prompts(prompt)
    if others:
        raise CasebackError(f"One prompt is explained at a time, and this is {1 + len(others)}. Give one.")
    token = None if token is None else arguments.whole(token, "token")
    start, reply = _reply(model, given, answer, token)
    if token is None and answer is not None and against is not None:
        rival = model.tokens.question(given, against, settle=True)
        return _at_fork(start, reply, rival.prompt.ids + rival.answer)
    if token is not None and reply:
        if not -len(reply) <= token < len(reply):
            pieces = [model.tokens.label(piece) for piece in reply]
            raise CasebackError(
                f"The reply has no token {token}. Give from 0 to {len(reply) - 1}, for {pieces!r:.300}."
            )
        token %= len(reply)
    said = reply[: token or 0]
    before = Prompt(start.text, start.ids + said) if said else start
    other = None if against is None else _following(model, before, against)
    return NextToken(before, reply[token or 0] if reply else None, other, said)


def _reply(model: Model, given: OnePrompt, answer: str | None, token: int | None) -> tuple[Prompt, Ids]:
    """The tokens before the reply, and its own. It has none if it is only the model's next token."""
    if answer is not None:
        question = model.tokens.question(given, answer, settle=True)
        return question.prompt, question.answer
    prompt = model.prompt(given)
    if token is None:
        return prompt, ()
    if isinstance(given, Conversation) and given.turns[-1].role == "assistant":
        start = prompt.locate(REPLY)[0]
        return Prompt(prompt.text, prompt.ids[:start]), prompt.ids[start:]
    if not 0 <= token < MOST_WRITTEN:
        raise CasebackError(f"In the model's own reply, `token` counts from 0 to {MOST_WRITTEN - 1}.")
    reply: Ids = ()
    for _ in range(token + 1):
        if reply and reply[-1] == model.tokens.tokenizer.eos_token_id:
            break
        ((top,),) = model.run([Trial(prompt, [Top(1, len(prompt.ids) + len(reply) - 1)], (), reply)])
        reply += (int(top[0, 0]),)
    return prompt, reply


def _at_fork(start: Prompt, reply: Ids, rival: Ids) -> NextToken:
    whole = start.ids + reply
    fork = shared_length(whole, rival)
    if fork == min(len(whole), len(rival)):
        raise CasebackError(
            "The answer and what it is set against never differ in a token: one is the other, or begins it. "
            "Give two that part."
        )
    return NextToken(replace(start, ids=whole[:fork]), whole[fork], rival[fork], whole[len(start.ids) : fork])


def _following(model: Model, prompt: Prompt, text: str) -> int:
    question = model.tokens.question(prompt, text)
    if question.prompt.ids != prompt.ids:
        raise CasebackError(
            f"{text!r} changes the last token of the prompt, so it is no rival for the next one. "
            "Give the answer too, or take any space off the end of the prompt."
        )
    return question.answer[0]
