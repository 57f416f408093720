"""Where things happen: positions in a prompt, and sites in a model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from caseback.errors import CasebackError
from caseback.trials.values import are_plain_ints, is_whole, plain, settle, whole_numbers

# An index, several, a Boolean mask, a slice, or a span's name. Negative indices count from the prompt's end.
Positions = int | Sequence[int] | slice | str
ALL = slice(None)


def checked_positions(positions: Any) -> Positions:
    """`positions` as an index, a tuple, a slice or a name, none of which can change later."""
    if type(positions) is int:
        return positions
    if type(positions) in (tuple, list) and are_plain_ints(positions):
        return tuple(positions)
    given = plain(positions)
    if isinstance(given, str) or is_whole(given):
        return given
    if isinstance(given, slice):
        ends = [plain(end) for end in (given.start, given.stop, given.step)]
        if all(end is None or is_whole(end) for end in ends) and ends[-1] != 0:
            return slice(*ends)
    elif isinstance(given, Iterable) and not isinstance(given, Mapping):
        items = tuple(map(plain, sorted(given) if isinstance(given, set | frozenset) else given))
        if all(map(is_whole, items)) or all(isinstance(item, bool) for item in items):
            return items
    raise CasebackError(
        f"{positions!r:.60} does not name positions. Give an index, a list of them, a slice or a span's name."
    )


@dataclass(frozen=True)
class Prompt:
    """Tokenised text. `spans` names runs of its tokens.

    `pieces` holds each id with its token in the tokenizer that chose it, so that a model which would read it
    as another can refuse the prompt. One that is built by hand has none, and any model runs its ids.
    """

    text: str
    ids: tuple[int, ...]
    spans: Mapping[str, range] = field(default_factory=dict, hash=False)
    pieces: frozenset[tuple[int, str]] = field(default=frozenset(), compare=False, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        settle(self, ids=whole_numbers(self.ids, "A prompt's ids"), spans=dict(self.spans or {}))

    def locate(self, positions: Positions, continued: int = 0) -> list[int]:
        """Token indices. An open slice runs on through the `continued` tokens after the prompt."""
        length = len(self.ids)
        one = positions[0] if type(positions) is tuple and len(positions) == 1 else positions
        if type(one) is int and -length <= one < length:  # A sweep asks this many thousands of times.
            return [one % length]
        positions = checked_positions(positions)
        if isinstance(positions, slice):
            start, stop = (
                max(end + length, 0) if end is not None and end < 0 else end
                for end in (positions.start, positions.stop)
            )
            return list(range(length + continued)[start : stop : positions.step])
        if isinstance(positions, str):
            if positions not in self.spans:
                raise CasebackError(f"{self.text!r} has no span {positions!r}; it has {list(self.spans)}.")
            indices: Sequence[int] = self.spans[positions]
        else:
            indices = [positions] if isinstance(positions, int) else positions
        if indices and isinstance(indices[0], bool):
            if len(indices) != length:
                raise CasebackError(
                    f"A mask of {len(indices)} values does not fit {self.text!r}, which has {length} tokens."
                )
            return [index for index, chosen in enumerate(indices) if chosen]
        for index in indices:
            if not -length <= index < length + continued:
                raise CasebackError(f"Position {index} is outside {self.text!r}, which has {length} tokens.")
        return [index + length if index < 0 else index for index in indices]


class Site(NamedTuple):
    """A place in the model.

    - `state`: the residual stream at depth `level`. Depth 0 enters block 0; depth L precedes the final norm.
    - `attention`, `mlp`: what that part of block `level` adds to the stream.
    - `head`: one head's output before the output projection, or all heads side by side if `head` is None.
    - `query`, `key`, `value`: what a head attends by, as projected. Heads that share a key count as one.
    - `neuron`: one input of the MLP's last projection. Its index goes in `head`.

    `head` may also be a tuple of several units, whose values then lie side by side in that order.
    """

    kind: str
    level: int
    head: int | tuple[int, ...] | None = None

    @property
    def units(self) -> tuple[int, ...]:
        """The units that are named: none for a whole site."""
        return () if self.head is None else self.head if isinstance(self.head, tuple) else (self.head,)

    @property
    def whole(self) -> "Site":
        """The site with all of its units, such as heads, side by side."""
        return self if self.head is None else Site(self.kind, self.level)

    @property
    def reach(self) -> int:
        """How many blocks must run before the value here is known."""
        return self.level if self.kind == "state" else self.level + 1


def checked_site(site: Any) -> Site:
    """`site`, or a tuple of the same parts, with its numbers as Python's own."""
    is_plain = type(site) is Site and type(site.kind) is str and type(site.level) is int
    if is_plain and (site.head is None or type(site.head) is int):
        return site
    if isinstance(site, tuple) and len(site) in (2, 3):
        kind, level, head = Site(*map(plain, site))
        if isinstance(kind, str) and is_whole(level):
            if head is None or is_whole(head):
                return Site(kind, level, head)
            if isinstance(head, list | tuple | range) and head:
                units = whole_numbers(head, "A site's units")
                if len(set(units)) == len(units):
                    return Site(kind, level, units)
    raise CasebackError(f"{site!r:.60} is not a site. Give one such as Site('mlp', 3) or Site('head', 3, 0).")


def checked_prompt(prompt: object, name: str) -> Prompt:
    """`prompt`, if it is tokenised. Plain text cannot be used, since a trial knows of no tokenizer."""
    if not isinstance(prompt, Prompt):
        raise CasebackError(f"{name} must be tokenised, and {prompt!r:.60} is not. Use model.prompt(text).")
    return prompt
