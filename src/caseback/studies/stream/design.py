"""The study's budget."""

from caseback.inputs.checking import Table


class Settings(Table):
    """The `[settings]` of plan.toml, which explains each."""

    tokens: int
    window: int
    lens_positions: int
