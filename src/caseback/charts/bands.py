"""Curves with a band of uncertainty: a statistic and its 95% interval, level by level."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from caseback.maths import clusters, intervals
from caseback.maths.intervals import Estimate


def of_estimates(estimates: Mapping[int, Estimate], x: str = "depth") -> pd.DataFrame:
    """A row for each level: `x`, `value`, `low` and `high`. The ends are NaN where there is no interval."""
    rows = [(level, found.value, *(found.interval or (np.nan, np.nan))) for level, found in estimates.items()]
    return pd.DataFrame(rows, columns=[x, "value", "low", "high"])


def by_level(
    values: np.ndarray, estimate: Callable[[np.ndarray], Estimate] = intervals.mean, x: str = "depth"
) -> pd.DataFrame:
    """The same, from the `estimate` of each column of `values` [item, level] that has no NaN."""
    columns = enumerate(np.asarray(values, dtype=float).T)
    return of_estimates(
        {level: estimate(column) for level, column in columns if np.isfinite(column).all()}, x
    )


def pooled(
    values: np.ndarray,
    labels: np.ndarray,
    estimate: Callable[..., Estimate] = clusters.mean,
    x: str = "depth",
) -> pd.DataFrame:
    """The same, from `clusters.pooled`: items that share one of `labels` [item] count once in the band."""
    return by_level(values, lambda column: clusters.pooled(column, labels, estimate), x)
