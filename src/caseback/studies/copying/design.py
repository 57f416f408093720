"""The study's budget."""

from caseback.inputs.checking import Table


class Settings(Table):
    """The `[settings]` of plan.toml, which explains each."""

    length: int
    choosing: int
    sequences: int
    scored: int
    top_share: float
    top_least: int
    random_sets: int
    window: int
    windows: int
    pattern_length: int
    pattern_cells: int
