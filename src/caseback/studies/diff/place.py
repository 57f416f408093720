"""Choosing a few parts on one half of the prompts, and grafting their weights on the other."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from caseback.network.parts import BLOCK, EMBEDDING, FINAL_NORM, UNEMBEDDING, Part, name_of
from caseback.store.setup import Setup
from caseback.studies.diff.design import Settings
from caseback.studies.diff.halves import Half
from caseback.trials import Site

MOST_CHOSEN = 0.2  # of the parts


def tested(choosing: Half, judging: Half, setup: Setup) -> xr.Dataset:
    """Each part's recovery alone, the chosen set, and the KL that it and random sets leave when held out."""
    settings, weights = setup.settings_as(Settings), choosing.versions.weights
    blocks = [Site(BLOCK, level) for level in range(choosing.versions["tuned"].blocks)]
    parts: list[Part] = [EMBEDDING, *blocks, FINAL_NORM, UNEMBEDDING]

    def recovered(half: Half, sets: Sequence[Sequence[Part]]) -> np.ndarray:
        """[set, way]"""
        found = setup.parts.each(
            lambda one: xr.Dataset({"of": ("way", half.recovery(half.grafted(one)))}), sets
        )
        return np.array([one["of"].values for one in found]).reshape(-1, 2)

    alone = recovered(choosing, [[part] for part in parts])
    ranked = [parts[at] for at in np.argsort(-alone.mean(1), kind="stable")]
    most = int(np.clip((alone.mean(1) > 0).sum(), 1, max(MOST_CHOSEN * len(parts), 1)))
    size = 1
    while size < most and recovered(choosing, [ranked[:size]]).min() < settings.enough:
        size = min(2 * size, most)
    chosen = ranked[:size]

    # Parts that were never trained would be too easy to beat, if there are enough of the others.
    trained = [part for part in ranked[size:] if weights.change[part] != 0]
    others, rng = trained if len(trained) >= 2 * size else ranked[size:], setup.rng("random parts")
    drawn = [
        [others[at] for at in rng.choice(len(others), size, replace=False)] for _ in range(settings.draws)
    ]
    left = setup.parts.each(
        lambda one: xr.Dataset({"left": (("way", "held"), judging.grafted(one))}), [chosen, *drawn]
    )
    levels = [part.level for part in chosen if isinstance(part, Site)][: settings.dissected]
    modules = [part for level in levels for part in weights.of if _is_module_of(part, level)]
    return xr.Dataset(
        {
            "alone": (("candidate", "way"), alone),
            "chosen": ("candidate", [part in chosen for part in parts]),
            "grafted": left[0].left,
            "grafted_random": xr.concat([one.left for one in left[1:]], "draw"),
            "dissected": (("module", "way"), recovered(judging, [[module] for module in modules])),
        },
        {"candidate": list(map(name_of, parts)), "module": list(map(name_of, modules))},
    )


def _is_module_of(part: Part, level: int) -> bool:
    return isinstance(part, Site) and part.level == level and part.kind != BLOCK
