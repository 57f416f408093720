"""An attention head's place in a model, and its name."""

import re
from typing import NamedTuple

from caseback.errors import CasebackError


class Head(NamedTuple):
    """Head `number` of a block. Both count from 0."""

    block: int
    number: int

    def __str__(self) -> str:
        return f"{self.block}.{self.number}"

    @classmethod
    def named(cls, name: str) -> "Head":
        """The head that a user writes as "9.6", or as "a9.h6"."""
        if not (parts := re.fullmatch(r"a?([0-9]{1,4})\.h?([0-9]{1,4})", name)):
            raise CasebackError(f'{name!r} does not name a head. Give its block and number, as in "9.6".')
        return cls(int(parts[1]), int(parts[2]))
