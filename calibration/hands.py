"""The built-in prompts of a full run about the days, as simulated hands on a perfect face.

Every depth is as good as the next, and differs only by luck, which is where choosing one could mislead most.
"""

from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from calibration import noise, plans
from caseback.clocks import cycles, screening, units
from caseback.clocks.face import Face
from caseback.clocks.hands import Hands
from caseback.clocks.judged import Judged
from caseback.maths.blends import Blend

DAYS, DEPTHS = 7, 13
STEP = 2 * np.pi / DAYS
FORMAT_SHARE = 0.5  # of a wording's variance, which it shares with the other synonyms of its format
RULE = {"choose": True, "depth": 0.89}


@cache
def days(steps: str) -> pd.DataFrame:
    """The prompts of `turns` with these steps alone, if the model answers every wording."""
    setup = plans.planned("turns")
    table = cycles.items(setup).query("cycle == 'days' and steps == @steps")
    if steps not in ("0", "1"):
        table = screening.within(table, screening.in_turn(table)[: setup.settings["further"]])
    return table.reset_index(drop=True)


@cache
def face() -> Face:
    """The days, evenly round a circle at every depth."""
    table = days("0").assign(correct=True)
    return Face(table, np.repeat(noise.ring(DAYS)[table.start, None], DEPTHS, 1))


def scatter(rng: np.random.Generator, table: pd.DataFrame, *shape: int) -> np.ndarray:
    """[row of table, *shape], standard normal. A wording's trials are alike, as are a format's wordings."""
    formats, wordings = table["format"].to_numpy(), units.labels(table)
    of_format, of_synonym = (
        rng.normal(size=(labels.max() + 1, *shape))[labels] for labels in (formats, wordings)
    )
    of_wording = noise.mixed(of_format, of_synonym, FORMAT_SHARE)
    return noise.mixed(of_wording, rng.normal(size=of_wording.shape), noise.ENTITY_CORRELATION)


def by_depth(rng: np.random.Generator, table: pd.DataFrame) -> np.ndarray:
    """[row of table, depth]: a `scatter` that carries over from each depth to the next."""
    return noise.through_depth(scatter(rng, table, DEPTHS), axis=1)


def successes(rng: np.random.Generator, table: pd.DataFrame, rate: float) -> np.ndarray:
    """[row of table]: true at this `rate`, and mostly for the same wordings."""
    return scatter(rng, table) < special.ndtri(rate)


def turned(table: pd.DataFrame, past: np.ndarray, **blend: np.ndarray) -> Hands:
    """Prompts that lie so many steps `past` their start, with these fields of a blend: [row, depth]."""
    points = np.exp(1j * STEP * (table.start.to_numpy()[:, None] + past))
    spans = np.stack([points.real, points.imag], -1) @ face().basis[0]
    fields = dict.fromkeys(Blend._fields, np.zeros(past.shape)) | blend
    return Hands(face(), table, points, Blend(**fields), spans)


def landing(rng: np.random.Generator, table: pd.DataFrame, rate: float) -> Judged:
    """Prompts that land on their result at this `rate`, and otherwise on any other day."""
    misses = np.where(by_depth(rng, table) < special.ndtri(rate), 0, rng.integers(1, DAYS, (len(table), 1)))
    return Judged(turned(table, table["shift"].to_numpy()[:, None] + misses), RULE)
