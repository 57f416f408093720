"""Simulated full runs of `use`, on a model that answers the plain prompts and one shift."""

from functools import cache, partial

import numpy as np
import pandas as pd

from calibration import hands, plans
from calibration.cases import Planted
from caseback.claims.findings import Measurement
from caseback.studies.use import analyse
from caseback.studies.use.design import Settings
from caseback.studies.use.kinds import EDITS, JUDGED

BY_CHANCE = 0.04  # the share of control edits that the answer follows


def followed(test: str, rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the share of the test's own edits that the answer follows."""
    trials = _trials(test)
    real = (trials.edit == JUDGED[test].name).to_numpy()
    follows = np.where(real, hands.successes(rng, trials, truth), rng.random(len(trials)) < BY_CHANCE)
    trials = trials.assign(followed=follows, outcome=np.where(follows, "followed", "unchanged"))
    return analyse.measure(test, plans.claim(f"use.{test}.days"), trials, rng)


@cache
def _trials(test: str) -> pd.DataFrame:
    kinds = ["1"] if test == "midturn" else ["0", "1"]
    prompts = pd.concat(hands.days(steps)[["format", "synonym", "start"]] for steps in kinds)
    settings = plans.planned("use").settings_as(Settings)
    edited = prompts.groupby(["format", "synonym"]).head(settings.prompts).assign(depth=0, planes="1 2")
    return pd.concat(edited.assign(edit=kind.name) for kind in EDITS[test] * settings.targets)


CASES = [
    Planted("use.span.days", "followed", partial(followed, "span"), effect=0.85, costly=True),
    Planted("use.harmonics.days", "followed", partial(followed, "harmonics"), effect=0.85, costly=True),
    Planted("use.circle.days", "followed", partial(followed, "circle"), effect=0.75, costly=True),
    Planted("use.midturn.days", "followed", partial(followed, "midturn"), effect=0.75, costly=True),
]
