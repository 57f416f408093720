"""The study's budget, when it is spent, and the sizes at which a circuit is run."""

from dataclasses import dataclass
from typing import Annotated

import xarray as xr
from pydantic import Field

from caseback.inputs.checking import Table
from caseback.tasks.judging import gates, obstacle
from caseback.tasks.schema import WrittenPair

# The shares of all edges over which the MIB benchmark integrates (Mueller et al. 2025).
CMD_SHARES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
MOST_DRAWN = 1500  # edges, where the slider starts. More make a blur, and a slow one.
_LEAST = {"answered": "least_preferred", "preferred": "least_preferred", "pairs": "least_pairs"}  # by gate


class Settings(Table):
    """The `[settings]` of plan.toml, which explains each."""

    pairs: int
    share: float
    steps: int
    updates: int
    repeat_updates: int
    draws: int
    control_pairs: int
    curve_pairs: int
    least_preferred: float
    least_pairs: int


class OtherTask(Table):
    """The pairs on which a cut should do less harm than on the circuit's own task."""

    pairs: Annotated[list[WrittenPair], Field(min_length=1, max_length=200)]


@dataclass(frozen=True)
class Sizes:
    """Counts of edges, for a model that has `edges` in all and a circuit that holds a `share` of them."""

    edges: int
    share: float

    @property
    def judged(self) -> int:
        """The size of the circuit that the claims are about."""
        return self._count(self.share)

    @property
    def opening(self) -> int:
        """Where the slider starts."""
        return min(self.judged, MOST_DRAWN)

    @property
    def slider(self) -> range:
        """Even steps, from about a tenth of `opening` to half as much again."""
        step = max(self.opening // 10, 1)
        least = self.opening - step * min(9, self.opening - 1)
        return range(least, min(self.opening + 5 * step, self.edges) + 1, step)

    @property
    def cmd(self) -> list[int]:
        """One for each of CMD_SHARES."""
        return [self._count(share) for share in CMD_SHARES]

    @property
    def every(self) -> list[int]:
        """All of the above, in rising order."""
        return sorted({self.judged, *self.slider, *self.cmd})

    def _count(self, share: float) -> int:
        return max(round(share * self.edges), 1)


def too_weak(scored: xr.Dataset, settings: Settings) -> str | None:
    """Why no circuit is sought for a task whose pairs have these scores, if none is.

    The claims' own gates cannot decide this, because a capture is kept when a claim changes.
    """
    if reason := obstacle(scored):
        return reason
    values = gates(scored)
    for gate, name in _LEAST.items():
        if values[gate] < (least := getattr(settings, name)):
            return (
                f"No circuit was sought, because the gate “{gate}” is at {values[gate]:.3g}. "
                f"To seek one even so, lower circuit.settings.{name} from {least:g}."
            )
    return None
