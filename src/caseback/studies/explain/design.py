"""The user's question, and the study's budget."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from caseback.inputs.checking import Table

_Text = Annotated[str, Field(min_length=1)]
_Prompt = _Text | list[dict[str, object]]  # text, or a conversation's turns


class Settings(Table):
    """The `[settings]` of plan.toml, which explains each."""

    nodes: Annotated[int, Field(le=200)]
    draws: int
    windows: int


class Question(Table):
    """The arguments of `caseback.explain`, and other prompts that should get the same answer."""

    prompt: _Prompt
    answer: _Text | None = None
    against: _Text | None = None
    token: int | None = None
    paraphrases: Annotated[list[_Prompt], Field(max_length=100)] = []

    @model_validator(mode="after")
    def _has_no_repeats(self) -> Self:
        prompts = [self.prompt, *self.paraphrases]
        if repeated := [prompt for prompt in prompts if prompts.count(prompt) > 1]:
            raise ValueError(f"{repeated[0]!r:.60} is given twice. Give paraphrases that differ")
        if self.answer and self.answer == self.against:
            raise ValueError(f"{self.answer!r:.60} is set against itself. Give another word as `against`")
        return self
