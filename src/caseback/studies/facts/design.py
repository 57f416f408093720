"""Which subjects are paired, which pairs count, and which head is the mover: for capture and analysis."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd
import xarray as xr

from caseback.studies.study import Setup


def subjects(setup: Setup) -> pd.DataFrame:
    """A seeded sample of each relation, in halves: one chooses blocks and heads, the other scores them."""
    rows = []
    for name, relation in setup.stimuli["relations"].items():
        facts = relation["facts"]
        for place, index in enumerate(setup.rng(name).permutation(len(facts))[: setup.settings["subjects"]]):
            subject, answer, *own = facts[index]
            before, _, after = (own[0] if own else relation["template"]).partition("{}")
            rows.append((name, subject, answer, before + subject + after, before, after, place % 2 == 1))
    return pd.DataFrame(rows, columns=["relation", "name", "answer", "text", "prefix", "suffix", "held_out"])


def pairs(table: pd.DataFrame, budget: int) -> np.ndarray:
    """[pair, 2]: source and target rows of `table`, both ways round. No pair crosses the halves."""

    def candidates(half: pd.DataFrame) -> Iterator[tuple[int, int]]:
        # Neighbours first, so that the subjects share the budget evenly and nothing grows with their square.
        rows, count = half.index, len(half)
        answers, frames = half.answer.tolist(), list(zip(half.prefix, half.suffix, strict=True))
        for step in range(1, count // 2 + 1):
            for first in range(count // 2 if 2 * step == count else count):
                second = (first + step) % count
                if answers[first] != answers[second] and frames[first] == frames[second]:
                    yield rows[first], rows[second]

    halves = (half for _, half in table.groupby(["relation", "held_out"], sort=False))
    matched = [pair for half in halves for pair in islice(candidates(half), -(-budget // 2))]
    return np.array([way for pair in matched for way in (pair, pair[::-1])], dtype=int).reshape(-1, 2)


def usable(members: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """[pair]: whether both subjects prefer their own answer to that of every partner they have.

    `margins` is each source's own answer less the target's. Pair by pair, an untrained model passes often.
    """
    return ~np.isin(members, members[margins <= 0, 0]).any(-1)


def ranked_heads(recovery: xr.DataArray, held_out: np.ndarray) -> list[tuple[int, int]]:
    """(block, head), strongest first, by mean `recovery` [patch, head_block, head] on the choosing half."""
    means = recovery.values[~held_out].mean(0)
    places = np.unravel_index(np.argsort(-means, axis=None, kind="stable"), means.shape)
    return [(int(recovery.head_block[block]), int(head)) for block, head in zip(*places, strict=True)]
