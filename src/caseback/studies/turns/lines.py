"""The lines of each cycle's curves through depth."""

from typing import Any

import numpy as np
import pandas as pd

from caseback.charts import bands
from caseback.charts.curves import named_items
from caseback.clocks import units
from caseback.clocks.hands import Hands
from caseback.maths import turning
from caseback.studies.turns.tables import Turns

_WEIGHTS = {
    "start": "weight on the start",
    "result": "weight on the result",
    "mixture": "fit of that mixture",
    "rotation": "fit of the best rotation",
}


def fractions(turns: Turns, steps: str) -> pd.DataFrame:
    """One shift through depth, as shares of its ideal turn. The first line is the statistic of `turns.step`.

    Models answer different wordings, so the mean over all that were asked is there for comparisons.
    """
    hands, asked = (side.only(side.rows([steps])) for side in (turns.hands, turns.asked))
    depths, ideal = hands.face.depths, hands.ideals[0]
    shares = hands.moved * turning.ideal_turn(1, hands.count) / ideal
    moved = bands.of_estimates({depth: units.mean(shares[:, depth], hands.table) for depth in depths})
    others = {
        "mean turn": (hands, _mean_turn(hands)),
        "the median prompt's turn": (
            hands,
            np.median(turning.fractions(np.angle(hands.moves), ideal), axis=0),
        ),
        "mean radius": (hands, np.abs(hands.moves).mean(0)),
        "mean turn, in every wording asked": (asked, _mean_turn(asked)),
    }
    lines = [
        pd.DataFrame({"depth": depths, "value": values[depths], "series": name, "prompts": _named(side)})
        for name, (side, values) in others.items()
    ]
    return pd.concat([moved.assign(series="without the start", prompts=_named(hands)), *lines])


def weights(turns: Turns) -> pd.DataFrame:
    """Each shift through depth, as a mixture of its start and its result."""
    shown = turns.means.rename(columns=_WEIGHTS)
    return shown.melt(["steps", "depth"], list(_WEIGHTS.values()), var_name="series")


def scale_holding(judged: pd.DataFrame) -> dict[str, Any]:
    """A vertical scale that cuts off no interval of the `judged` rows for one step. Elsewhere it may."""
    ends = judged.loc[judged.steps == "1", ["low", "high"]].stack().dropna()
    low, high = min([-0.5, *np.floor(2 * ends - 0.1) / 2]), max([1.5, *np.ceil(2 * ends + 0.1) / 2])
    return {"domain": [low, high], "clamp": True}


def _mean_turn(hands: Hands) -> np.ndarray:
    """[depth], as a share of the ideal."""
    by_wording = turning.by_label(np.angle(hands.moves).T, units.labels(hands.table), hands.ideals[0])
    return by_wording.mean(-1) / hands.ideals[0]


def _named(hands: Hands) -> str:
    return named_items(hands.table.text, "prompt")
