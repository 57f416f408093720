"""What a trial measures. Each read gives one array."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from caseback.trials.places import ALL, Positions, Site


@dataclass(frozen=True, eq=False)
class Activation:
    """The value at `site`, after any edit there: [position, width]."""

    site: Site
    positions: Positions = -1


@dataclass(frozen=True, eq=False)
class Norm(Activation):
    """The length of that value, which spares moving and keeping the rest of it: [position]."""


@dataclass(frozen=True, eq=False)
class Pattern:
    """Attention weights in `block`, from `positions` to `keys`: [head, position, key]."""

    block: int
    positions: Positions = field(default_factory=lambda: ALL)
    keys: Positions = field(default_factory=lambda: ALL)

    @property
    def site(self) -> Site:
        return Site("pattern", self.block)


@dataclass(frozen=True, eq=False)
class Logits:
    """[position, token]. Naming the `tokens` spares the rest of the unembedding."""

    tokens: Sequence[int] | None = None
    positions: Positions = -1


@dataclass(frozen=True, eq=False)
class LogProb:
    """The log-probability that `tokens[i]` follows `positions[i]`: [token]. One position may serve all."""

    tokens: Sequence[int]
    positions: Positions = -1


@dataclass(frozen=True, eq=False)
class Top:
    """The ids of the `count` likeliest next tokens, best first: [position, count]."""

    count: int = 1
    positions: Positions = -1


Output = Logits | LogProb | Top
Read = Activation | Pattern | Output
