"""How often the answer follows each edit, against edits of the same size that point elsewhere."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim
from caseback.clocks.hands import Hands, label
from caseback.maths import intervals
from caseback.maths.nulls import Control
from caseback.maths.signflip import against_sign_flips
from caseback.store.setup import Setup
from caseback.studies.study import Analysis
from caseback.studies.use.design import EDITS, NAMES

_PROMPT, _TRIAL = ["cycle", "steps", "start"], ["test", "edit", "depth", "k", "size", "outcome"]


def analyse(setup: Setup) -> Analysis:
    trials = _trials(setup.captures["use"])
    hands = {name: Hands.of(setup, name) for name in setup.stimuli["cycles"]}
    measurements, described = {}, {}
    for id, claim in setup.claims.items():
        assert claim.subject is not None
        test, own = id.split(".")[1], hands[claim.subject]
        kinds = ["0", *own.passing(claim, own.singles)]
        counted = trials[(trials.cycle == claim.subject) & trials.steps.isin(kinds)]
        judged = own.face.judged(setup.settings["depth"])
        measured = _measured(test, claim, counted[counted.test == test], setup.rng(id))
        measurements[id] = replace(
            measured, gates=own.gates(own.singles), untestable=_obstacle(test, own, judged, measured)
        )
        if test == "span" and len(counted):
            described[claim.subject] = _described(counted, judged)
    return Analysis(
        measurements, {"cycles": list(hands), "edits": described, "rows": _rows(setup.captures["use"])}
    )


def against_control(rates: np.ndarray, control_rates: np.ndarray, rng: np.random.Generator) -> Control:
    """Both are [start value]: how often the answer follows."""
    return replace(against_sign_flips(rates - control_rates, rng), null=float(control_rates.mean()))


def _trials(captured: xr.Dataset) -> pd.DataFrame:
    if "outcome" not in captured:
        return pd.DataFrame(columns=[*_PROMPT, *_TRIAL, "followed"])
    columns = {name: captured[name].values[captured["row"].values] for name in _PROMPT}
    table = pd.DataFrame(columns | {name: captured[name].values for name in _TRIAL})
    return table.assign(followed=table.outcome == "followed")


def _rows(captured: xr.Dataset) -> dict[str, xr.Dataset]:
    """Each trial, with what its prompt asks. The long text and ids are in that `row` of the prompts."""
    if "outcome" not in captured:
        return {}
    return {"trial": captured.drop_vars(["prompt_text", "prompt_ids"]).isel(prompt=captured["row"])}


def _rates(trials: pd.DataFrame, edit: str) -> np.ndarray:
    return trials[trials.edit == edit].groupby("start").followed.mean().to_numpy()


def _measured(test: str, claim: Claim, trials: pd.DataFrame, rng: np.random.Generator) -> Measurement:
    if trials.empty:
        return Measurement()
    edit = EDITS[test][0]
    rates, outcomes = _rates(trials, edit), trials.outcome[trials.edit == edit]
    controls = {
        name: against_control(rates, _rates(trials, f"{edit} {name}"), rng) for name in claim.controls
    }
    details = {name: control.null for name, control in controls.items()}
    return Measurement(
        {"followed": intervals.proportion(rates)},
        controls,
        n=len(rates),
        depth=int(trials.depth.iloc[0]),
        details=details | {"unchanged": (outcomes == "unchanged").mean(), "trials": len(outcomes)},
    )


def _obstacle(test: str, hands: Hands, judged: int, measured: Measurement) -> str | None:
    if not hands.singles:
        return "This cycle has no wording for a shift."
    if judged not in hands.face.depths:
        return f"At depth {judged} the model has the same state for every value, so it has no face."
    if test != "span" and hands.count == 3:
        return "The circle of three values is their whole span, and they make the same ring in any order."
    if measured.estimates:
        return None
    if test == "midturn":
        return (
            f"The edited prompts share no turn of half its ideal at depth {judged}, so there is no mid-turn."
        )
    return "No prompt was edited: none is of a kind that is answered as well as the setting `accuracy` asks."


def _described(trials: pd.DataFrame, judged: int) -> dict[str, Any]:
    at_depth, curves = trials[trials.test != "curve"], trials[trials.test == "curve"]
    middle = at_depth.depth[at_depth.test == "midturn"]
    edits: list[dict[str, Any]] = []
    for (test, edit), own in at_depth.groupby(["test", "edit"], sort=False):
        followed = intervals.proportion(_rates(own, edit))
        real = at_depth["size"][(at_depth.test == test) & (at_depth.edit == EDITS[test][0])].mean()
        edits.append(
            {"test": test, "edit": edit, "name": NAMES[edit], "depth": int(own.depth.iloc[0])}
            | {"followed": followed.value, "interval": followed.interval}
            | {outcome: (own.outcome == outcome).mean() for outcome in ("unchanged", "other")}
            | {"trials": len(own), "size": own["size"].mean() / real if real else None}
        )
    edits.sort(key=lambda row: list(EDITS).index(row["test"]))
    return {
        "depth": judged,
        "midturn": int(middle.iloc[0]) if len(middle) else None,
        "shifts": [label(steps) for steps in trials.steps.unique() if steps != "0"],
        "plain": bool((trials.steps == "0").any()),
        "edits": edits,
        "by_k": at_depth.groupby(["test", "edit", "k", "outcome"]).size().reset_index(name="trials"),
        "curves": curves.groupby(["edit", "depth"], sort=False).followed.mean().reset_index(),
        "curve_trials": int(curves.groupby(["edit", "depth"]).size().max()) if len(curves) else 0,
    }
