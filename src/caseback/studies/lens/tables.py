"""What the section and the figures show beside the claims."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from caseback.studies.lens.design import Stimuli


@dataclass(frozen=True)
class KindRow:
    """One kind of prompt. `arrival` is the median depth at which its answers arrive."""

    kind: str
    prompts: int
    answered: int
    arrival: float | None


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
    blank: np.ndarray  # [prompt, depth]: whether a placeholder leads
    ordinary: np.ndarray  # [position, depth]: the same, on ordinary text
    arrived: np.ndarray  # [answered prompt]: the depth at which its climb ends
    climbs: np.ndarray  # [answered prompt]: how many blocks before that it began
    kinds: list[KindRow]
    commonest: pd.DataFrame  # kind, depth, the commonest top token, and its share
    rises: pd.DataFrame  # the blocks that a climb takes, and how many prompts take so many
    with_chinese: int  # answered prompts that have a Chinese answer
    counterparts: list[Counterpart]
    slips: list[Slips]


def describe(
    read: xr.Dataset,
    stimuli: Stimuli,
    blank: np.ndarray,
    ordinary: np.ndarray,
    arrived: np.ndarray,
    climbs: np.ndarray,
) -> Tables:
    """The arrays are those of `Tables`."""
    right = np.flatnonzero(read.correct.values)
    rises = pd.Series(climbs).value_counts().sort_index()
    return Tables(
        read=read,
        answered=len(right),
        blank=blank,
        ordinary=ordinary,
        arrived=arrived,
        climbs=climbs,
        kinds=_kinds(read, right, arrived),
        commonest=_commonest(read),
        rises=rises.rename_axis("blocks").reset_index(name="prompts"),
        with_chinese=int((read.chinese.values[right] != "").sum()),
        counterparts=_counterparts(read, right, arrived),
        slips=_slips(read, stimuli),
    )


def _kinds(read: xr.Dataset, right: np.ndarray, arrived: np.ndarray) -> list[KindRow]:
    kinds, rows = read.kind.values, []
    for kind in dict.fromkeys(kinds):
        depths = arrived[kinds[right] == kind]
        arrival = float(np.median(depths)) if len(depths) else None
        rows.append(KindRow(kind, int((kinds == kind).sum()), len(depths), arrival))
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
