"""The built-in prompts of a full run about the days, as simulated hands on a perfect face."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from calibration import noise, plans
from caseback.clocks import cycles, selection, units
from caseback.clocks.face import Face
from caseback.clocks.hands import Hands

DAYS = 7
STEP = 2 * np.pi / DAYS
FORMAT_SHARE = 0.5  # of a wording's variance, which it shares with the other synonyms of its format


@cache
def days(steps: str) -> pd.DataFrame:
    """The judged prompts of `turns` with these steps alone, as if the model answered no others."""
    table = cycles.items(plans.planned("turns")).query("cycle == 'days'")
    table = judged_half(table)
    return table[table.steps == steps].reset_index(drop=True)


def judged_half(table: pd.DataFrame) -> pd.DataFrame:
    """The rows that are judged, if the model answers every wording."""
    return table[selection.dealt(table, selection.wordings(table)) == selection.JUDGED].reset_index(drop=True)


@cache
def face() -> Face:
    """The days, evenly round a circle at the only depth."""
    table = days("0").assign(correct=True)
    return Face(table, noise.ring(DAYS)[table.start, None])


def scatter(rng: np.random.Generator, table: pd.DataFrame) -> np.ndarray:
    """[row of table], standard normal. Trials of one wording are alike, as are wordings of one format."""
    formats, wordings = table["format"].to_numpy(), units.labels(table)
    of_format, of_synonym = (rng.normal(size=labels.max() + 1)[labels] for labels in (formats, wordings))
    of_wording = noise.mixed(of_format, of_synonym, FORMAT_SHARE)
    return noise.mixed(of_wording, rng.normal(size=len(table)), noise.ENTITY_CORRELATION)


def successes(rng: np.random.Generator, table: pd.DataFrame, rate: float) -> np.ndarray:
    """[row of table]: true at this `rate`, and mostly for the same wordings."""
    return scatter(rng, table) < special.ndtri(rate)


def turned(table: pd.DataFrame, steps: np.ndarray) -> Hands:
    """Prompts that lie so many `steps` [row of table] past their start."""
    return Hands(face(), table, np.exp(1j * STEP * (table.start.to_numpy() + steps))[:, None])


def landing(rng: np.random.Generator, table: pd.DataFrame, rate: float) -> Hands:
    """Prompts that land on their result at this `rate`, and otherwise on any other day."""
    misses = np.where(successes(rng, table, rate), 0, rng.integers(1, DAYS, len(table)))
    return turned(table, table["shift"].to_numpy() + misses)
