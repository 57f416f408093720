"""Worlds for `concepts`: a direction for each family, planted in the states of the study's own words."""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from calibration import noise, running
from calibration.known import World
from caseback.claims.findings import Finding
from caseback.store.setup import Setup
from caseback.studies.concepts import design

CLAIMS = "concepts.readable", "concepts.portable"
CONTEXT = 0.5  # the size of what all ordinary sentences add, beside a word's own part


def planted(seed: int, seen: float, unseen: float, twin: float = 0) -> dict[str, Finding]:
    """The findings of a quick run. Each number is the size of the family's part in those states."""
    plan = running.quick_plan("concepts", seed)
    setup = Setup(plan.studies["concepts"])
    rng, words = setup.rng("world"), design.checked(setup.stimuli)
    labels, is_new = pd.factorize(words.family)[0], words.unseen.to_numpy()

    def captured(sizes: np.ndarray, wordings: int) -> xr.Dataset:
        family = sizes[:, None] * rng.normal(size=(labels.max() + 1, noise.WIDTH))[labels]
        context = CONTEXT * is_new[:, None] * rng.normal(size=noise.WIDTH)
        states = (family + context + noise.trials(rng, wordings, *family.shape)) * noise.SPREADS
        first, *others = (design.stored(in_wording[:, None], is_new) for in_wording in states)
        return (
            first.assign(reworded=xr.concat([o.coordinates for o in others], "rewording"))
            if others
            else first
        )

    held = {
        "concepts": captured(np.where(is_new, unseen, seen), 1 + len(design.rewordings(setup))),
        "concepts.twin": captured(np.full(len(words), twin), 1),
    }
    return running.analysed("concepts", plan, held)


WORLDS = [
    World(
        "mechanism",
        "a direction for each family, which is fainter in ordinary sentences",
        partial(planted, seen=1, unseen=0.8, twin=0.2),
        dict.fromkeys(CLAIMS, "supported"),
        slow=True,
    ),
    World(
        "impostor",
        "families that show only in the neutral sentences",
        partial(planted, seen=1, unseen=0),
        {"concepts.portable": "not supported"},
        slow=True,
    ),
    World(
        "impostor",
        "families that share a token, which the twin reads as well",
        partial(planted, seen=0.7, unseen=0.7, twin=0.7),
        dict.fromkeys(CLAIMS, "not supported"),
        slow=True,
    ),
    World(
        "source",
        "accuracies within the reported 0.86 to 1",
        partial(planted, seen=0.57, unseen=0.64),
        dict.fromkeys(CLAIMS, "supported"),
        slow=True,
    ),
]
