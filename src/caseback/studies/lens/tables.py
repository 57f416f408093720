"""What the section and the figures show beside the claims."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from caseback.studies.lens.design import Stimuli
from caseback.studies.lens.placeholders import Placeholder

Found = Mapping[str, tuple[str, Placeholder | None]]  # by kind, its claim and its best candidate


@dataclass(frozen=True)
class KindRow:
    """One kind of prompt. `arrival` is the median depth at which its answers arrive."""

    kind: str
    claim: str
    prompts: int
    rows: np.ndarray  # the indices of those that are answered
    arrival: float | None
    placeholder: Placeholder | None


@dataclass(frozen=True)
class Counterpart:
    """A Chinese token that is among the candidates as its English answer arrives."""

    chinese: str
    english: str


@dataclass(frozen=True)
class Slips:
    """How many of a kind's prompts get the wrong answer of the sort that `slip` names."""

    kind: str
    slip: str
    prompts: int
    slipped: int


@dataclass(frozen=True)
class Tables:
    """Shares run from 0 to 1."""

    read: xr.Dataset  # the capture
    answered: int
    arrived: np.ndarray  # [answered prompt]: the depth at which its climb ends
    climbs: np.ndarray  # [answered prompt]: how many blocks before that it began
    kinds: list[KindRow]
    commonest: pd.DataFrame  # kind, depth, the commonest top token, and its share
    rises: pd.DataFrame  # the blocks that a climb takes, and how many prompts take so many
    with_chinese: int  # answered prompts that have a Chinese answer
    counterparts: list[Counterpart]
    slips: list[Slips]


def describe(
    read: xr.Dataset, stimuli: Stimuli, found: Found, arrived: np.ndarray, climbs: np.ndarray
) -> Tables:
    """The arrays are those of `Tables`."""
    right = np.flatnonzero(read.correct.values)
    rises = pd.Series(climbs).value_counts().sort_index()
    return Tables(
        read=read,
        answered=len(right),
        arrived=arrived,
        climbs=climbs,
        kinds=_kinds(read, right, arrived, found),
        commonest=_commonest(read),
        rises=rises.rename_axis("blocks").reset_index(name="prompts"),
        with_chinese=int((read.chinese.values[right] != "").sum()),
        counterparts=_counterparts(read, right, arrived),
        slips=_slips(read, stimuli),
    )


def _kinds(read: xr.Dataset, right: np.ndarray, arrived: np.ndarray, found: Found) -> list[KindRow]:
    kinds, rows = read.kind.values, []
    for kind, (claim, placeholder) in found.items():
        in_kind = kinds[right] == kind
        arrival = float(np.median(arrived[in_kind])) if in_kind.any() else None
        rows.append(KindRow(kind, claim, int((kinds == kind).sum()), right[in_kind], arrival, placeholder))
    return rows


def _commonest(read: xr.Dataset) -> pd.DataFrame:
    tops = (
        read.candidate.sel(rank=1, drop=True)
        .assign_coords(kind=read.kind)
        .to_dataframe("token")
        .reset_index()
    )
    shares = tops.groupby(["kind", "depth"], sort=False).token.value_counts(normalize=True, sort=False)
    ranked = shares.reset_index(name="share").sort_values(["share", "token"], ascending=False, kind="stable")
    return ranked.drop_duplicates(["kind", "depth"]).sort_index()


def _counterparts(read: xr.Dataset, right: np.ndarray, arrived: np.ndarray) -> list[Counterpart]:
    """For each answered prompt, the first candidate near its arrival that starts its Chinese answer."""
    found = []
    for index, depth in zip(right, arrived, strict=True):
        chinese = read.chinese.values[index]
        near = read.candidate.values[index, max(depth - 1, 0) : depth + 1]
        for token in map(str.strip, near.flat):
            if chinese and token and (chinese.startswith(token) or token.startswith(chinese)):
                found.append(Counterpart(token, read.answer.values[index].strip()))
                break
    return found


def _slips(read: xr.Dataset, stimuli: Stimuli) -> list[Slips]:
    rows = []
    for name, kind in stimuli.kinds.items():
        in_kind = read.kind.values == name
        if kind.slip and in_kind.any():
            rows.append(Slips(name, kind.slip, int(in_kind.sum()), int(read.slipped[in_kind].sum())))
    return rows
