"""The slope of the log-odds against the dose, beside those of random and shuffled-label directions."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.maths import intervals, nulls
from caseback.maths.doses import slopes
from caseback.store.setup import Setup
from caseback.studies.steering import design
from caseback.studies.study import Analysis

_CONTROLS = ("random", "shuffled")


def analyse(setup: Setup) -> Analysis:
    captured, contrasts = setup.captures["steering"], design.checked(setup.stimuli)
    measurements, tables = {}, {}
    for id, claim in setup.claims.items():
        name = claim.subject
        assert name is not None
        own = captured.sel(contrast=name).isel(
            prompt=captured.prompt_contrast.values == name, sample=captured.sample_contrast.values == name
        )
        measurements[id], found = _contrast(own)
        tables[name] = found | {"id": id, "contrast": contrasts[name]}
    return Analysis(measurements, {"contrasts": tables})


def _contrast(own: xr.Dataset) -> tuple[Measurement, dict[str, Any]]:
    middle, doses = design.middle(own.sizes["block"]), own.dose.values
    by_block = slopes(own.log_odds.values.astype(np.float64), doses)  # [prompt, block]
    estimates = [intervals.mean(column) for column in by_block.T]
    drawn = {
        name: slopes(own[name].values.astype(np.float64), own.extreme.values).mean(0) for name in _CONTROLS
    }
    controls = {name: nulls.against_draws(estimates[middle].value, draws) for name, draws in drawn.items()}
    curves, random = own.log_odds.mean("prompt"), own.random.mean("prompt")
    costs, random_costs = _costs(own)
    blocks = pd.DataFrame(
        [(block, got.value, *(got.interval or (None, None))) for block, got in enumerate(estimates)],
        columns=["block", "slope", "low", "high"],
    )
    details = {
        "block": middle,
        "low": curves.sel(block=middle, dose=doses.min()).item(),
        "high": curves.sel(block=middle, dose=doses.max()).item(),
        "random_low": random.min().item(),
        "random_high": random.max().item(),
        "wrong_way": (by_block[:, middle] < 0).mean(),
        "cost": costs.cost[costs.dose.isin(own.extreme.values)].mean(),
        "random_cost": random_costs.cost.mean(),
        "steepest_block": blocks.slope.idxmax(),
        "rising_from": _rising_from(blocks),
    }
    band = own.band.mean("prompt")
    band_slopes = slopes(band.values, doses)  # [draw, quarter]
    tables = {
        "middle": middle,
        "draws": own.sizes["draw"],
        "band_draws": own.sizes["band_draw"],
        "curves": _frame({"log_odds": curves.drop_vars("norm", errors="ignore")}),
        "band": _frame({"low": band.min("band_draw"), "high": band.max("band_draw")}).rename(
            columns={"quarter": "block"}
        ),
        "blocks": blocks,
        "band_slopes": pd.DataFrame(
            {"block": own.quarter.values, "low": band_slopes.min(0), "high": band_slopes.max(0)}
        ),
        "controls": drawn,
        "prompts": pd.DataFrame({"prompt": own.prompt_text.values, "slope": by_block[:, middle]}),
        "costs": costs,
        "random_costs": random_costs,
        "text_tokens": own.sizes["window"] * (own.sizes["window_token"] - 2),
        "sample_doses": own.sample_dose.values.tolist(),
        "samples": list(zip(own.sample_prompt.values, own.sample_text.values.tolist(), strict=True)),
    }
    measured = Measurement(
        {"slope": estimates[middle]}, controls, n=len(by_block), depth=middle + 1, details=details
    )
    return measured, tables


def _costs(own: xr.Dataset) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rise in loss on ordinary text, in nats a token: for the direction, and for random ones."""
    plain = own.loss.sel(dose=0, drop=True)
    real, random = ((loss - plain).mean("window") for loss in (own.loss, own.random_loss))
    return _frame({"cost": real}), _frame({"cost": random}).rename(columns={"extreme": "dose"})


def _rising_from(blocks: pd.DataFrame) -> int | None:
    """The first block from which the slope's whole interval stays above zero."""
    first = int(max(blocks.block[~(blocks.low > 0)], default=-1)) + 1
    return first if first < len(blocks) else None


def _frame(arrays: dict[str, xr.DataArray]) -> pd.DataFrame:
    return xr.Dataset(arrays).drop_vars("contrast").to_dataframe().reset_index()
