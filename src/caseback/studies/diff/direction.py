"""The mean difference of the states: what the lens reads in it, and what adding it or taking it out does."""

from functools import cache

import numpy as np
import xarray as xr

from caseback.errors import UnsupportedError
from caseback.methods import stamps
from caseback.methods.diff import compared
from caseback.methods.lens import read_out, token_labels
from caseback.model.model import Model
from caseback.store.setup import Setup
from caseback.studies.diff.design import Scored, Settings
from caseback.studies.diff.halves import Half
from caseback.trials import Activation, Add, SetCoordinates, Site, Subspace, Trial

READ = 8  # tokens for each end of the direction


def tested(choosing: Half, judging: Half, setup: Setup) -> xr.Dataset:
    """Its recovery at each depth that is tried, and the KL that it and its controls leave when held out."""
    settings, versions = setup.settings_as(Settings), choosing.versions
    prompts, places = [one.prompt for one in choosing.prompts], [one.positions for one in choosing.prompts]
    mean = setup.parts.one(lambda: compared(versions, prompts, places)[["direction"]]).direction
    depths = sorted({int(at) for at in np.ceil(np.linspace(0, len(mean) - 1, settings.depths + 1)[1:])})

    @cache
    def states(is_held_out: bool, depth: int) -> list[np.ndarray]:
        half = judging if is_held_out else choosing
        trials = [Trial(one.prompt, [Activation(Site("state", depth), _edited(one))]) for one in half.prompts]
        return [values for (values,) in versions["base"].run(trials)]

    def scan(depth: int) -> xr.Dataset:
        left = _left(choosing, states(False, depth), depth, mean.values[depth])
        return xr.Dataset({"scan": ("way", choosing.recovery(left))})

    scanned = xr.concat(setup.parts.each(scan, depths), "tried").assign_coords(tried=depths)
    depth = depths[int(scanned.scan.mean("way").values.argmax())]
    vector = mean.values[depth]

    def judged(draw: tuple[str, int]) -> xr.Dataset:
        rng, pushed = setup.rng(f"{draw[0]} direction {draw[1]}"), vector
        if draw[0] != "mean":
            real = np.concatenate(states(False, depth))
            first, second = real[rng.choice(len(real), 2, replace=False)]
            other = first - second if draw[0] == "real" else rng.normal(size=len(vector))
            pushed = other * np.linalg.norm(vector) / (np.linalg.norm(other) or 1)
        return xr.Dataset({"left": (("way", "held"), _left(judging, states(True, depth), depth, pushed))})

    found = {"pushed": setup.parts.one(lambda: judged(("mean", 0))).left}
    for kind in ("random", "real"):
        drawn = setup.parts.each(judged, [(kind, number) for number in range(settings.draws)])
        found[f"pushed_{kind}"] = xr.concat([one.left for one in drawn], "draw")
    saved = stamps.encoded(stamps.stamped(versions.as_given("base"), mean), "direction")
    found["direction_file"] = xr.DataArray(np.frombuffer(saved, np.uint8), dims="byte")
    return scanned.assign({**found, "pushed_depth": depth, **_read(versions["tuned"], mean.values[depths])})


def _edited(one: Scored) -> list[int]:
    """The scored positions, without position 0 if there are others. Its state is like no other."""
    return [at for at in one.positions if at] or one.positions


def _left(half: Half, base_states: list[np.ndarray], depth: int, vector: np.ndarray) -> np.ndarray:
    """The base gets `vector` added. Along it, the fine-tune's states are put where the base has them."""
    if not vector.any():
        return half.apart()
    site, line = Site("state", depth), Subspace(vector[:, None])
    places = list(map(_edited, half.prompts))
    added = [[Add(site, at, vector)] for at in places]
    reset = [
        [SetCoordinates(site, at, line, line.coordinates(held))]
        for at, held in zip(places, base_states, strict=True)
    ]
    return -np.array([half.ways[0].under(added), half.ways[1].under(reset)])


def _read(model: Model, vectors: np.ndarray) -> dict[str, tuple]:
    """[tried, rank]: the tokens that the fine-tune's lens reads in each vector, and in its opposite."""
    try:
        ids = read_out(model, np.stack([vectors, -vectors]), READ)["top_id"]
    except UnsupportedError:
        return {}
    labels = np.where(vectors.any(-1, keepdims=True), token_labels(model, ids), "")
    return {"promoted": (("tried", "rank"), labels[0]), "suppressed": (("tried", "rank"), labels[1])}
