"""Kinds of text in the entries of a stimuli table, which users add to."""

from collections import Counter
from typing import Annotated

from pydantic import AfterValidator, StringConstraints


def _distinct(items: list[str]) -> list[str]:
    if repeated := [item for item, count in Counter(items).items() if count > 1]:
        raise ValueError(f"{repeated[0]!r} is there twice")
    return items


def _has_slot(sentence: str) -> str:
    if sentence.count("{}") != 1 or sentence.startswith("{}"):
        # A model keeps a state of another kind on its first token.
        raise ValueError(f"{sentence!r} needs one {{}} for the word, with some text before it")
    return sentence


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Texts = Annotated[list[Text], AfterValidator(_distinct)]
# A space before an answer is text: it says how the answer follows its prompt.
Answer = Annotated[str, StringConstraints(pattern=r"\S"), AfterValidator(str.rstrip)]
Answers = Annotated[list[Answer], AfterValidator(_distinct)]
Carrier = Annotated[Text, AfterValidator(_has_slot)]
Carriers = Annotated[list[Carrier], AfterValidator(_distinct)]
