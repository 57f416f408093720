"""Worlds for `steering`: a model whose log-odds are linear in the state, pushed by the study's directions."""

from functools import partial

import numpy as np
import xarray as xr

from calibration import noise, running
from calibration.known import World
from caseback.claims.findings import Finding
from caseback.maths.doses import shuffled_directions
from caseback.store.setup import Setup
from caseback.studies.steering import design

BLOCKS, WINDOW, CLAIM = 4, 8, "steering.sentiment"
START = 1.8  # the log-odds with no push


def planted(seed: int, label: float, read: bool = True, slope: float = 5) -> dict[str, Finding]:
    """`label` is its share of the sentences' variance. If it is `read`, it lies along what moves the odds.

    `slope` is that of the steepest direction, in the mean over the prompts.
    """
    plan = running.quick_plan("steering", seed)
    setup = Setup(plan.studies["steering"])
    rng, settings = setup.rng("world"), setup.settings_as(design.Settings)
    contrast = design.checked(setup.stimuli)["sentiment"]
    prompts, side = contrast.prompts[: settings.prompts], len(contrast.positive)
    gradients = noise.trials(rng, len(prompts), noise.WIDTH) * noise.SPREADS
    along = gradients.mean(0) if read else rng.normal(size=noise.WIDTH) * noise.SPREADS
    gradients *= slope / np.linalg.norm(gradients.mean(0))
    states = noise.mixed(
        np.outer(np.repeat([1, -1], side), along), noise.states(rng, 1, 2 * side)[0, :, 0], label
    )
    random = rng.normal(size=(settings.draws, noise.WIDTH))

    def pushed(directions: np.ndarray, axis: str, doses: str = "extreme") -> xr.DataArray:
        units = directions / np.linalg.norm(directions, axis=-1, keepdims=True)
        sizes = settings.doses if doses == "dose" else settings.extremes
        odds = START + np.multiply.outer(gradients @ units.T, sizes)
        return xr.DataArray(odds, {doses: sizes}, ("prompt", axis, doses))

    direction = states[:side].mean(0) - states[side:].mean(0)
    band = pushed(random[: settings.band_draws], "band_draw", "dose")
    made = {
        "log_odds": pushed(np.tile(direction, (BLOCKS, 1)), "block", "dose"),
        "random": pushed(random, "draw"),
        "shuffled": pushed(shuffled_directions(states, side, settings.draws, rng), "draw"),
        "left_out": pushed(design.left_out_directions(states, side), "fold"),
        "band": band.expand_dims(quarter=design.quarters(BLOCKS), axis=2),
        "prompt_text": ("prompt", prompts),
        "prompt_contrast": ("prompt", ["sentiment"] * len(prompts)),
        # No claim rests on the loss or the samples.
        "loss": (("contrast", "window", "dose"), np.zeros((1, 1, len(settings.doses)))),
        "random_loss": (("window", "band_draw", "extreme"), np.zeros((1, settings.band_draws, 2))),
        "window_ids": (("window", "window_token"), np.zeros((1, WINDOW), dtype=int)),
        "sample_text": (("sample", "sample_dose"), [[""]]),
        "sample_prompt": ("sample", prompts[:1]),
        "sample_contrast": ("sample", ["sentiment"]),
    }
    coords = {"block": range(BLOCKS), "contrast": ["sentiment"], "sample_dose": [0.0]}
    return running.analysed("steering", plan, {"steering": xr.Dataset(made, coords)})


WORLDS = [
    World(
        "mechanism",
        "a direction that the model reads, in sentences that differ mostly in other ways",
        partial(planted, label=0.3),
        {CLAIM: "supported"},
    ),
    World(
        "impostor",
        "a direction that parts the sentences, and that the model does not read",
        partial(planted, label=0.3, read=False),
        {CLAIM: "not supported"},
    ),
    World(
        "source",
        "log-odds that span 8.9 over the doses",
        partial(planted, label=0.8, slope=11.1),
        {CLAIM: "supported"},
    ),
]
