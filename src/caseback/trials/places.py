"""Where things happen: positions in a prompt, and sites in a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import NamedTuple

from caseback.errors import CasebackError

# An index, several, a slice, or the name of a span. Negative indices count from the prompt's end.
Positions = int | Sequence[int] | slice | str
ALL = slice(None)


@dataclass(frozen=True)
class Prompt:
    """Tokenised text. `spans` names runs of its tokens."""

    text: str
    ids: tuple[int, ...]
    spans: Mapping[str, range] = field(default_factory=dict, hash=False)

    def locate(self, positions: Positions, continued: int = 0) -> list[int]:
        """Token indices. An open slice runs on through the `continued` tokens after the prompt."""
        length = len(self.ids)
        if isinstance(positions, str):
            if positions not in self.spans:
                raise CasebackError(f"{self.text!r} has no span {positions!r}; it has {list(self.spans)}.")
            return list(self.spans[positions])
        if isinstance(positions, slice):
            start, stop = (
                max(end + length, 0) if end is not None and end < 0 else end
                for end in (positions.start, positions.stop)
            )
            return list(range(length + continued)[start : stop : positions.step])
        indices = [positions] if isinstance(positions, int | Integral) else positions
        for index in indices:
            if not -length <= index < length + continued:
                raise CasebackError(f"Position {index} is outside {self.text!r}, which has {length} tokens.")
        return [int(index) + length if index < 0 else int(index) for index in indices]


class Site(NamedTuple):
    """A place in the model.

    - `state`: the residual stream at depth `level`. Depth 0 enters block 0; depth L precedes the final norm.
    - `attention`, `mlp`: what that part of block `level` adds to the stream.
    - `head`: one head's output before the output projection, or all heads side by side if `head` is None.
    """

    kind: str
    level: int
    head: int | None = None

    @property
    def whole(self) -> "Site":
        return self if self.head is None else Site(self.kind, self.level)

    @property
    def reach(self) -> int:
        """How many blocks must run before the value here is known."""
        return self.level if self.kind == "state" else self.level + 1
