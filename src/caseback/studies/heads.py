"""An attention head's place in a model, and its name."""

from typing import NamedTuple


class Head(NamedTuple):
    """Head `number` of a block. Both count from 0."""

    block: int
    number: int

    def __str__(self) -> str:
        return f"{self.block}.{self.number}"
