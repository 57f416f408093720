"""The sweeps of patches, from each pair's own source and from a third subject. All give recoveries."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from caseback.errors import UnsupportedError
from caseback.methods.direct import direct_effect
from caseback.methods.pairs import ROLES, Pair
from caseback.methods.patch import patch
from caseback.model.model import Model
from caseback.studies.heads import Head


def states(model: Model, pairs: Sequence[Pair]) -> xr.Dataset:
    """`state` [patch, block, role], and the `gap` [patch] between the logit differences of the two ends."""
    patched = patch(model, pairs)
    return xr.Dataset({"state": by_role(patched), "gap": ("patch", (patched.source - patched.target).values)})


def parts(model: Model, pairs: Sequence[Pair], window: int) -> dict[str, xr.DataArray]:
    """Attention and MLPs [patch, block, role], block 0's writes [patch] and heads [patch, head_block, head].

    What the model lacks is left out.
    """
    found = {}
    for site in filter(model.network.levels, ("attention", "mlp")):
        found[site] = by_role(patch(model, pairs, site))
        found[f"{site}_window"] = by_role(patch(model, pairs, site, window=window))
    if model.network.writes(0):
        found["first_writes"] = _at_subject(patch(model, pairs, "writes", blocks=[0]))
    with suppress(UnsupportedError):
        found["head_total"] = _by_head(patch(model, pairs, "head", position=-1))
        found["head_direct"] = _by_head(direct_effect(model, pairs))
    return found


def from_donors(
    model: Model, pairs: Sequence[Pair], gaps: np.ndarray, real: xr.Dataset, window: int, mover: Head | None
) -> dict[str, xr.DataArray]:
    """The patches of `real` on which claims rest, as `donor_NAME`. Each source of `pairs` is a third subject.

    The pairs keep the answers, and `gaps` [pair] the logit differences between the ends, of the real ones.
    A donor knows neither answer, so it recovers only what destroying the target's answer does.
    """

    def patched(site: str, **options: Any) -> xr.Dataset:
        result = patch(model, pairs, site, **options)
        return result.assign(recovery=(result.logit_diff - result.target) / xr.DataArray(gaps, dims="pair"))

    found = {"donor_state": by_role(patched("state"))}
    if "attention" in real:
        found["donor_attention"] = by_role(patched("attention", position=-1))
    if "mlp_window" in real:
        found["donor_mlp_window"] = by_role(patched("mlp", position=-1, window=window))
    if "first_writes" in real:
        found["donor_first_writes"] = _at_subject(patched("writes", blocks=[0]))
    if mover:
        heads = _by_head(patched("head", position=-1, blocks=[mover.block]))
        found["donor_head"] = heads.sel(head_block=mover.block, head=mover.number, drop=True)
    return found


def by_role(patched: xr.Dataset) -> xr.DataArray:
    """[patch, block, role]: the mean recovery over a role's positions, and NaN where a pair has none."""
    means = [patched.recovery.where(patched.role == role).mean("position").values for role in ROLES]
    coords = {"block": patched.block.values, "role": list(ROLES)}
    return xr.DataArray(np.stack(means, -1).astype(np.float32), coords, ("patch", "block", "role"))


def _at_subject(patched: xr.Dataset) -> xr.DataArray:
    """[patch]: one block's recovery at the end of the subject, whose role is "last" if nothing follows."""
    roles = by_role(patched).isel(block=0, drop=True)
    return roles.sel(role="subject end", drop=True).fillna(roles.sel(role="last", drop=True))


def _by_head(patched: xr.Dataset) -> xr.DataArray:
    return patched.recovery.drop_vars("pair").rename(pair="patch", block="head_block").astype(np.float32)
