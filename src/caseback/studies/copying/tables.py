"""What the section and the figures show beside the claims."""

from dataclasses import dataclass

import pandas as pd
import xarray as xr

from caseback.claims.plan import Claim
from caseback.studies.heads import Head


@dataclass(frozen=True)
class Tables:
    """What a model without attention weights, or with too few heads to ablate, cannot give is None."""

    read: xr.Dataset  # the capture
    scores: pd.DataFrame | None  # block, head, and its induction and previous_token scores
    induction: pd.DataFrame | None  # the rows of `scores` that meet the plan's threshold for induction
    previous: pd.DataFrame | None  # and for the previous token
    sets: pd.DataFrame | None  # heads, and the rise in loss on repeats and on text; the top set first
    # A random set's rise on text is from its own windows, and is NaN if it has none.


def describe(read: xr.Dataset, two_step: Claim) -> Tables:
    """`two_step` is the claim whose thresholds say which heads are of each kind."""
    scores = induction = previous = None
    if "induction" in read:
        scores = read[["induction", "previous_token"]].mean("sequence").to_dataframe().reset_index()
        induction = scores[scores.induction.map(two_step.criteria["induction"].met_by)]
        previous = scores[scores.previous_token.map(two_step.criteria["previous"].met_by)]
    return Tables(read, scores, induction, previous, _sets(read) if "heads" in read else None)


def _sets(read: xr.Dataset) -> pd.DataFrame:
    sets = [sorted(Head(*place) for place in members) for members in read.heads.values]
    costs = (read[["text_top", "text_random"]] - read.text_baseline).to_dataframe()
    by_set = costs.groupby(read.text_set.values).mean()
    text = pd.concat([pd.Series([by_set.text_top.mean()]), by_set.text_random])
    return pd.DataFrame(
        {
            "heads": [", ".join(map(str, heads)) for heads in sets],
            "repeats": (read.repeat_loss - read.repeat_baseline).values.mean(0),
        }
    ).assign(text=text)
