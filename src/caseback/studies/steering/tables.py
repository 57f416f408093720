"""What the section and the figures show beside the claims."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from caseback.maths import intervals
from caseback.maths.doses import slopes
from caseback.studies.steering import design


@dataclass(frozen=True)
class Sample:
    """A prompt, and its greedy continuation at each of the sample doses."""

    prompt: str
    texts: list[str]


@dataclass(frozen=True)
class ContrastTables:
    """The contrast of the claim `id`. Slopes are log-odds for each unit of dose; costs are nats a token."""

    id: str
    contrast: design.Contrast
    middle: int  # the block that is judged
    draws: int
    band_draws: int
    curves: pd.DataFrame  # block, dose, and the mean log_odds
    band: pd.DataFrame  # block, dose, and the random directions' low and high
    blocks: pd.DataFrame  # block, the mean slope, and its interval's low and high
    band_slopes: pd.DataFrame  # block, and the random directions' low and high
    controls: dict[str, np.ndarray]  # for each kind of control, the mean slopes [draw]
    prompts: pd.DataFrame  # prompt, and its slope at the middle block
    costs: pd.DataFrame  # dose, cost
    random_costs: pd.DataFrame  # band_draw, dose, cost
    text_tokens: int
    sample_doses: list[float]
    samples: list[Sample]


@dataclass(frozen=True)
class Tables:
    """Each contrast's tables, by its name."""

    contrasts: dict[str, ContrastTables]


def describe(id: str, contrast: design.Contrast, own: xr.Dataset) -> ContrastTables:
    """`own` is this contrast's part of the capture."""
    middle, doses = design.middle(own.sizes["block"]), own.dose.values
    by_block = slopes(own.log_odds.values.astype(np.float64), doses)  # [prompt, block]
    band = own.band.mean("prompt")
    band_slopes = slopes(band.values, doses)  # [draw, quarter]
    plain = own.loss.sel(dose=0, drop=True)
    return ContrastTables(
        id=id,
        contrast=contrast,
        middle=middle,
        draws=own.sizes["draw"],
        band_draws=own.sizes["band_draw"],
        curves=_frame(log_odds=own.log_odds.mean("prompt").drop_vars("norm", errors="ignore")),
        band=_frame(low=band.min("band_draw"), high=band.max("band_draw")).rename(
            columns={"quarter": "block"}
        ),
        blocks=_mean_slopes(by_block),
        band_slopes=pd.DataFrame(
            {"block": own.quarter.values, "low": band_slopes.min(0), "high": band_slopes.max(0)}
        ),
        controls={
            name: slopes(own[name].values.astype(np.float64), own.extreme.values).mean(0)
            for name in ("random", "shuffled")
        },
        prompts=pd.DataFrame({"prompt": own.prompt_text.values, "slope": by_block[:, middle]}),
        costs=_frame(cost=(own.loss - plain).mean("window")),
        random_costs=_frame(cost=(own.random_loss - plain).mean("window")).rename(
            columns={"extreme": "dose"}
        ),
        text_tokens=own.sizes["window"] * (own.sizes["window_token"] - 2),
        sample_doses=own.sample_dose.values.tolist(),
        samples=list(map(Sample, own.sample_prompt.values, own.sample_text.values.tolist())),
    )


def _mean_slopes(by_block: np.ndarray) -> pd.DataFrame:
    rows = []
    for block, by_prompt in enumerate(by_block.T):
        mean = intervals.mean(by_prompt)
        low, high = mean.interval or (None, None)
        rows.append({"block": block, "slope": mean.value, "low": low, "high": high})
    return pd.DataFrame(rows)


def _frame(**arrays: xr.DataArray) -> pd.DataFrame:
    return xr.Dataset(arrays).drop_vars("contrast").to_dataframe().reset_index()
