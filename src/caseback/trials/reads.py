"""What a trial measures. Each read gives one array."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from caseback.errors import CasebackError
from caseback.trials.places import ALL, Positions, Site, checked_positions, checked_site
from caseback.trials.values import is_whole, plain, settle, whole_numbers


@dataclass(frozen=True, eq=False)
class Activation:
    """The value at `site`, after any edit there: [position, width]."""

    site: Site
    positions: Positions = -1

    def __post_init__(self) -> None:
        settle(self, site=checked_site(self.site), positions=checked_positions(self.positions))


@dataclass(frozen=True, eq=False)
class Norm(Activation):
    """The length of that value, which spares moving and keeping the rest of it: [position]."""


@dataclass(frozen=True, eq=False)
class Pattern:
    """Attention weights in `block`, from `positions` to `keys`: [head, position, key]."""

    block: int
    positions: Positions = field(default_factory=lambda: ALL)
    keys: Positions = field(default_factory=lambda: ALL)

    def __post_init__(self) -> None:
        settle(self, block=checked_site(self.site).level)
        settle(self, positions=checked_positions(self.positions), keys=checked_positions(self.keys))

    @property
    def site(self) -> Site:
        """Where the weights are read."""
        return Site("pattern", self.block)


@dataclass(frozen=True, eq=False)
class Logits:
    """[position, token]. Naming the `tokens` spares the rest of the unembedding."""

    tokens: Sequence[int] | None = None
    positions: Positions = -1

    def __post_init__(self) -> None:
        settle(self, positions=checked_positions(self.positions))
        if self.tokens is not None:
            settle(self, tokens=whole_numbers(self.tokens, "The token ids of Logits"))


@dataclass(frozen=True, eq=False)
class LogProb:
    """The log-probability that `tokens[i]` follows `positions[i]`: [token]. One position may serve all."""

    tokens: Sequence[int]
    positions: Positions = -1

    def __post_init__(self) -> None:
        tokens = whole_numbers(self.tokens, "The token ids of a LogProb")
        settle(self, tokens=tokens, positions=checked_positions(self.positions))


@dataclass(frozen=True, eq=False)
class Top:
    """The ids of the `count` likeliest next tokens, best first: [position, count]."""

    count: int = 1
    positions: Positions = -1

    def __post_init__(self) -> None:
        settle(self, count=plain(self.count), positions=checked_positions(self.positions))
        if not is_whole(self.count) or self.count < 1:
            raise CasebackError(f"Top takes a whole number from 1 up, not {self.count!r}.")


Output = Logits | LogProb | Top
Read = Activation | Pattern | Output
