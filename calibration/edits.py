"""Simulated responses to edits, measured as in steering, copying and use."""

import numpy as np
import xarray as xr

from calibration import noise, plans
from caseback.claims.findings import Measurement
from caseback.maths import intervals, nulls
from caseback.maths.doses import shuffled_directions
from caseback.studies.copying import analyse as copying
from caseback.studies.copying.design import Settings, head_sets
from caseback.studies.use.analyse import against_imitation


def steering(rng: np.random.Generator, effect: float, quick: bool) -> Measurement:
    """`effect` is the share of the sentences' variance that is their label, along what raises the log-odds.

    The log-odds are linear in the state, and most sensitive along its long directions.
    """
    setup = plans.planned("steering", quick)
    contrast, draws = setup.stimuli["contrasts"]["sentiment"], setup.settings["draws"]
    side, prompts = len(contrast["positive"]), len(contrast["prompts"][: setup.settings["prompts"]])
    gradients = noise.trials(rng, prompts, noise.WIDTH) * noise.SPREADS
    labelled = np.outer(np.repeat([1, -1], side), gradients.mean(0))
    states = noise.mixed(labelled, noise.states(rng, 1, 2 * side)[0, :, 0], effect)

    def slopes(directions: np.ndarray) -> np.ndarray:
        return directions @ gradients.T / np.linalg.norm(directions, axis=-1, keepdims=True)

    slope = intervals.mean(slopes(states[:side].mean(0) - states[side:].mean(0)))
    drawn = {
        "random": rng.normal(size=(draws, noise.WIDTH)),
        "shuffled": shuffled_directions(states, side, draws, rng),
    }
    controls = {
        name: nulls.against_draws(slope.value, slopes(control_odds).mean(1))
        for name, control_odds in drawn.items()
    }
    return Measurement({"slope": slope}, controls)


def ablation(rng: np.random.Generator, effect: float, blocks: int, heads: int, quick: bool) -> Measurement:
    """Heads' costs are lognormal and add up. The top heads get `effect` of the total on top of their own."""
    setup, places = plans.planned("copying", quick), {"block": range(blocks), "head": range(heads)}
    scores = xr.DataArray(rng.random((blocks, heads)) / 10, places)
    sets = head_sets(scores, scores, setup.settings_as(Settings), rng)
    costs = rng.lognormal(size=(blocks, heads))
    costs[*sets[0].T] += effect / (1 - effect) * costs.sum() / len(sets[0])
    by_sequence = costs * rng.exponential(size=(setup.settings["sequences"], blocks, heads)) ** 0.5
    losses = by_sequence[:, sets[..., 0], sets[..., 1]].sum(-1)
    captured = {
        "repeat_loss": (("sequence", "set"), losses),
        "repeat_baseline": ("sequence", np.zeros(len(losses))),
        "heads": (("set", "member", "place"), sets),
    }
    return copying.heads(xr.Dataset(captured), rng)


def swaps(rng: np.random.Generator, effect: float, wordings: int, trials: int, control: float) -> Measurement:
    """The answer follows the control at the rate `control`, and the edit at `effect` more.

    An edit works in some wordings and not in others. A control is drawn afresh in each of a wording's trials.
    """
    rates = noise.successes(rng, min(control + effect, 1), trials, wordings).mean(0)
    draws = trials * plans.planned("use").settings["control_draws"]
    matched = rng.binomial(draws, control, wordings) / draws
    return Measurement(
        {"followed": intervals.proportion(rates)}, {"matched": against_imitation(rates, matched, rng)}
    )
