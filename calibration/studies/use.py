"""Simulated full runs of `use`, on a model that answers one shift, with the choice of depth included."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import special

from calibration import hands, noise, plans
from calibration.cases import Planted
from caseback.claims.findings import Measurement
from caseback.clocks import cycles, selection
from caseback.studies.use import analyse
from caseback.studies.use.kinds import EDITS, JUDGED, Settings

BY_CHANCE = 0.04  # the share of control edits that the answer follows
DEPTHS = 5  # at all of which the truth is the same, so that choosing one can only pick up luck
SHARED = 0.5  # of the variance, by all the depths


def followed(test: str, rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the share of the test's own edits that the answer follows.

    The pushes that choose are among those that are judged, which is harder than the study's fresh ones.
    """
    pushes, settings = _pushes(), plans.planned("use").settings_as(Settings)
    shared, *apart = (hands.scatter(rng, pushes) for _ in range(1 + DEPTHS))
    follows = noise.mixed(shared, np.array(apart), SHARED) < special.ndtri(truth)
    choosing = (pushes.groupby("fold").cumcount() < settings.curve_trials / 2).to_numpy()

    def scores(rows: np.ndarray) -> dict[int, float]:
        return dict(enumerate(follows[:, rows & choosing].mean(1)))

    depths = selection.cross_fitted(pushes, scores, DEPTHS - 1, settings.model_dump()).of(pushes)
    trials = _trials(test)
    real = (trials.edit == JUDGED[test].name).to_numpy()
    found = rng.random(len(trials)) < BY_CHANCE
    found[real] = follows[depths, np.arange(len(pushes))]
    trials = trials.assign(followed=found, outcome=np.where(found, "followed", "unchanged"))
    return analyse.measure(test, plans.claim(f"use.{test}.days"), trials, rng)


@cache
def _pushes() -> pd.DataFrame:
    settings = plans.planned("use").settings_as(Settings)
    prompts = cycles.lines(plans.planned("turns"), [1]).query("cycle == 'days'")[[*cycles.WORDING, "steps"]]
    edited = pd.concat([prompts.groupby(cycles.WORDING).head(settings.prompts)] * settings.targets)
    return edited.assign(fold=selection.folds(edited), depth=0, planes="1 2").reset_index(drop=True)


@cache
def _trials(test: str) -> pd.DataFrame:
    return pd.concat(_pushes().assign(edit=kind.name) for kind in EDITS[test])


CASES = [
    Planted("use.span.days", "followed", partial(followed, "span"), effect=0.85, costly=True),
    Planted("use.harmonics.days", "followed", partial(followed, "harmonics"), effect=0.85, costly=True),
    Planted("use.circle.days", "followed", partial(followed, "circle"), effect=0.75, costly=True),
    Planted("use.midturn.days", "followed", partial(followed, "midturn"), effect=0.75, costly=True),
]
