"""How much of a text says again what it has said already."""

from collections.abc import Sequence

RUN = 3  # Ordinary prose repeats pairs of tokens, such as "of the", and seldom three.


def repeated_share(ids: Sequence[int]) -> float:
    """The share of a text's runs of three tokens that came earlier in it too."""
    runs = [tuple(ids[start : start + RUN]) for start in range(len(ids) - RUN + 1)]
    return 1 - len(set(runs)) / len(runs) if runs else 0.0
