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
    curves: pd.DataFrame  # block, dose, the mean log_odds, and low and high for its change from no dose
    band: pd.DataFrame  # block, dose, and the random directions' low and high
    shuffled: pd.DataFrame  # the same for shuffled labels, which have only the middle block and extreme doses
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


def describe(id: str, contrast: design.Contrast, captured: xr.Dataset) -> ContrastTables:
    """`captured` is this contrast's part of the capture."""
    middle, doses = design.middle(captured.sizes["block"]), captured.dose.values
    by_block = slopes(captured.log_odds.values.astype(np.float64), doses)  # [prompt, block]
    band = captured.band.mean("prompt")
    band_slopes = slopes(band.values, doses)  # [draw, quarter]
    plain = captured.loss.sel(dose=0, drop=True)
    return ContrastTables(
        id=id,
        contrast=contrast,
        middle=middle,
        draws=captured.sizes["draw"],
        band_draws=captured.sizes["band_draw"],
        curves=_dose_curves(captured.log_odds),
        band=_frame(low=band.min("band_draw"), high=band.max("band_draw")).rename(
            columns={"quarter": "block"}
        ),
        shuffled=_shuffled(captured, middle),
        blocks=_mean_slopes(by_block),
        band_slopes=pd.DataFrame(
            {"block": captured.quarter.values, "low": band_slopes.min(0), "high": band_slopes.max(0)}
        ),
        controls={
            name: slopes(captured[name].values.astype(np.float64), captured.extreme.values).mean(0)
            for name in ("random", "shuffled")
        },
        prompts=pd.DataFrame({"prompt": captured.prompt_text.values, "slope": by_block[:, middle]}),
        costs=_frame(cost=(captured.loss - plain).mean("window")),
        random_costs=_frame(cost=(captured.random_loss - plain).mean("window")).rename(
            columns={"extreme": "dose"}
        ),
        text_tokens=captured.sizes["window"] * (captured.sizes["window_token"] - 2),
        sample_doses=captured.sample_dose.values.tolist(),
        samples=list(map(Sample, captured.sample_prompt.values, captured.sample_text.values.tolist())),
    )


def _dose_curves(log_odds: xr.DataArray) -> pd.DataFrame:
    """Prompts start at different log-odds, so the interval is of each one's change from its own start."""
    rows = []
    for block in log_odds.block.values:
        start = log_odds.sel(block=block, dose=0).values
        for dose in log_odds.dose.values:
            change = intervals.mean(log_odds.sel(block=block, dose=dose).values - start)
            ends = change.interval or (np.nan, np.nan)
            rows.append((block, dose, *(start.mean() + np.array([change.value, *ends]))))
    return pd.DataFrame(rows, columns=["block", "dose", "log_odds", "low", "high"])


def _shuffled(captured: xr.Dataset, middle: int) -> pd.DataFrame:
    means, start = captured.shuffled.mean("prompt"), captured.log_odds.sel(block=middle, dose=0).mean().item()
    ends = _frame(low=means.min("draw"), high=means.max("draw")).rename(columns={"extreme": "dose"})
    unsteered = pd.DataFrame({"dose": [0.0], "low": start, "high": start})
    return pd.concat([ends, unsteered]).sort_values("dose").assign(block=middle)


def _mean_slopes(by_block: np.ndarray) -> pd.DataFrame:
    rows = []
    for block, by_prompt in enumerate(by_block.T):
        mean = intervals.mean(by_prompt)
        low, high = mean.interval or (None, None)
        rows.append({"block": block, "slope": mean.value, "low": low, "high": high})
    return pd.DataFrame(rows)


def _frame(**arrays: xr.DataArray) -> pd.DataFrame:
    return xr.Dataset(arrays).drop_vars("contrast").to_dataframe().reset_index()
