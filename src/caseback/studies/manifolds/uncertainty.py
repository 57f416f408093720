"""How far a set's score at each depth would move with other sentences. It is drawn, and judges nothing."""

import numpy as np
import pandas as pd
import xarray as xr

from caseback.charts import bands
from caseback.maths import intervals
from caseback.studies.manifolds import design
from caseback.studies.manifolds.analyse import number_line, order_scores
from caseback.studies.manifolds.tables import SetTables


def of_order(name: str, ordered: SetTables, captured: xr.Dataset) -> pd.DataFrame:
    """By `depth`, `low` and `high`: the held-out sentences are left out in turn, and the plane is kept."""
    order, ring = np.arange(len(ordered.set.words))[None], ordered.set.shape == "ring"
    layouts, fitting = design.layouts(name, captured), captured.sizes[f"carrier.{name}"] // 2

    def score(layout: design.Layout) -> float:
        return float(order_scores(layout.shown, order, ring)[0])

    def estimate(depth: int) -> intervals.Estimate:
        left_out = design.without_each_carrier(name, captured, depth)[fitting:]
        return intervals.jackknife(score(layouts[depth]), [score(layout) for layout in left_out])

    return bands.of_estimates({depth: estimate(depth) for depth in ordered.planes})


def of_numbers(numbers: SetTables, captured: xr.Dataset, ridge: float) -> pd.DataFrame:
    """The same for the numbers' R², as its claim takes it."""
    return bands.of_estimates({depth: number_line(captured, depth, ridge) for depth in numbers.planes})
