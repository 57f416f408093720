"""What the section and the figures show beside the claims. profile.py works them out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr


class Range(NamedTuple):
    """The least and the greatest of some values."""

    low: float
    high: float


@dataclass(frozen=True)
class Regime:
    """The blocks that do one kind of thing. `growth` is the geometric mean of their norm out over norm in."""

    name: str
    growth: float
    block: Range
    cosine: Range
    agreement: Range | None


@dataclass(frozen=True)
class Sink:
    """The share of their attention that a block's heads give to the first token."""

    block: int
    weight: float


@dataclass(frozen=True)
class Anchor:
    """Where the first token's long state is written, what it is made of, and how it is carried."""

    writer: int  # the block that adds most to it
    norm: float  # after that block
    others: float  # the other tokens' median norm there
    coordinates: list[int]  # that hold most of the squared norm
    share: float  # which they hold
    largest: dict[int, float]  # the three largest coordinates, with their shares
    carried: int  # further blocks through which it stays an anchor
    range: Range  # of its norm over those
    final: float  # its norm after the last block
    sink_before: Sink | None  # in the last block with heads up to the writer
    sink_after: Sink | None  # in the first one after it
    sink_range: Range | None  # over all those after it


@dataclass(frozen=True)
class OtherAnchors:
    """The tokens after the first that are anchors too, at the depth that has most."""

    depth: int
    count: int
    longest: float  # the greatest norm among them
    tokens: list[str]  # the commonest of the windows' longest; none of a user's text


@dataclass(frozen=True)
class Tables:
    """`depths` and `blocks` are those of `profile.by_depth` and `profile.by_block`."""

    read: xr.Dataset  # the capture
    stretches: np.ndarray  # [window]: what the intervals count
    tokens: int  # that were read
    planned: int
    needed: int  # for a fair count of directions
    held: float  # the share of the variance that the counted directions hold
    depths: pd.DataFrame
    blocks: pd.DataFrame
    regimes: list[Regime]
    anchored: np.ndarray  # [depth]: whether the first token meets the plan's ratio
    anchor: Anchor | None
    other_anchors: OtherAnchors | None
    anchor_ratio: int  # times the median norm, above which a token is left out of the variance
    answered: int  # prompts of the lens study
    answers: xr.Dataset  # their prompt_text, answer_prob and entropy
    wordings: np.ndarray  # [answered prompt]
