"""The study's budget."""

import math

from caseback.inputs.checking import Table


class Settings(Table):
    """The `[settings]` of plan.toml, which explains each."""

    tokens: int
    window: int
    lens_positions: int
    twin_windows: int

    @property
    def windows(self) -> int:
        """How many hold the `tokens`, not counting the first of each."""
        return math.ceil(self.tokens / max(self.window - 1, 1))
