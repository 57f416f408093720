"""The slope of the log-odds against the dose, beside those of random and shuffled-label directions."""

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.claims.retrial import Retrial
from caseback.maths import clusters, nulls
from caseback.maths.doses import slopes
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.steering import design
from caseback.studies.steering.tables import ContrastTables, Tables, describe
from caseback.studies.study import Analysis


def analyse(setup: Setup) -> Analysis[Tables]:
    """Measures each contrast's slope at the middle block."""
    captured, contrasts = setup.captures["steering"], design.checked(setup.stimuli)
    measurements, tables = {}, {}
    for id, claim in setup.claims.items():
        name = claim.subject
        assert name is not None
        of_contrast = captured.sel(contrast=name).isel(
            prompt=captured.prompt_contrast.values == name, sample=captured.sample_contrast.values == name
        )
        tables[name] = describe(id, contrasts[name], of_contrast)
        measurements[id] = _measured(of_contrast, tables[name])
    return Analysis(measurements, Tables(tables))


def mean_slope(by_prompt: np.ndarray, left_out: np.ndarray) -> Estimate:
    """The mean of the slopes `by_prompt`, with an interval that counts the sentences as well as the prompts.

    `left_out` [prompt, fold] has the slopes of the directions that are made without each fold of sentences.
    """
    # A jackknife's pseudo-values, which vary between folds as if each fold had been measured alone.
    shifts = (left_out.shape[1] - 1) * (left_out.mean(1, keepdims=True) - left_out)
    prompts, folds = np.indices(left_out.shape)
    return clusters.mean((by_prompt[:, None] + shifts).ravel(), prompts.ravel(), folds.ravel())


def _measured(captured: xr.Dataset, tables: ContrastTables) -> Measurement:
    by_prompt = tables.prompts.slope.to_numpy()
    left_out = captured.left_out.transpose("prompt", "fold", "extreme").values.astype(np.float64)
    by_fold = slopes(left_out, captured.extreme.values)
    slope = mean_slope(by_prompt, by_fold)
    controls = {name: nulls.against_draws(slope.value, draws) for name, draws in tables.controls.items()}
    odds, random = captured.log_odds.mean("prompt").sel(block=tables.middle), captured.random.mean("prompt")
    details = {
        "block": tables.middle,
        "low": odds.sel(dose=captured.dose.values.min()).item(),
        "high": odds.sel(dose=captured.dose.values.max()).item(),
        "random_low": random.min().item(),
        "random_high": random.max().item(),
        "wrong_way": (by_prompt < 0).mean(),
        "cost": tables.costs.cost[tables.costs.dose.isin(captured.extreme.values)].mean(),
        "random_cost": tables.random_costs.cost.mean(),
        "steepest_block": tables.blocks.slope.idxmax(),
        "rising_from": _rising_from(tables.blocks),
    }
    readings = {
        "steepest_random": tables.controls["random"].max(),
        "steepest_shuffled": tables.controls["shuffled"].max(),
    }
    return Measurement(
        {"slope": slope},
        controls,
        n=len(by_prompt),
        depth=tables.middle + 1,
        details=details,
        readings=readings,
        retrial=Retrial(
            lambda kept: {"slope": mean_slope(by_prompt[kept], by_fold[kept])}, np.arange(len(by_prompt))
        ),
        most={"steering.settings.prompts": len(tables.contrast.prompts)},
    )


def _rising_from(blocks: pd.DataFrame) -> int | None:
    """The first block from which the slope's whole interval stays above zero."""
    first = int(max(blocks.block[~(blocks.low > 0)], default=-1)) + 1
    return first if first < len(blocks) else None
