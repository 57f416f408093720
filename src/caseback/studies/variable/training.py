"""Distributed alignment search (Geiger et al. 2024): a subspace is turned until its swap works."""

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np
import torch
import xarray as xr

from caseback.methods.swaps import Swap, state_swaps
from caseback.model.model import Model
from caseback.studies.variable.design import Settings
from caseback.studies.variable.swapping import Swapping

_TURN = 0.15  # about how far a direction turns in the first step, in radians


def trained(
    fitting: Swapping, aims: np.ndarray, starts: Sequence[np.ndarray], settings: Settings
) -> list[np.ndarray]:
    """From each of `starts`, an orthonormal basis [width, rank], trained toward the scores `aims` [pair]."""
    batches = []
    # Pairs that no step would reach are not prepared.
    for first in range(0, len(aims), settings.batch)[: settings.steps]:
        own = slice(first, first + settings.batch)
        for swap in state_swaps(
            fitting.model, fitting.matches[own], fitting.site.level, fitting.positions[own]
        ):
            batches.append((swap, torch.tensor(aims[own][swap.pairs], dtype=torch.float32)))

    def fit(start: np.ndarray) -> xr.Dataset:
        return xr.Dataset(
            {"basis": (("width", "direction"), _fit(fitting.model, batches, start, settings.steps))}
        )

    return [result.basis.values for result in fitting.parts.each(fit, starts)]


@torch.enable_grad()
def _fit(model: Model, batches: list[tuple[Swap, torch.Tensor]], start: np.ndarray, steps: int) -> np.ndarray:
    device = batches[0][0].target.device
    weights = torch.tensor(start, dtype=torch.float32, device=device, requires_grad=True)
    # Adam moves every coordinate about as far, so the rate must shrink with the width.
    optimiser = torch.optim.Adam([weights], lr=_TURN / len(start) ** 0.5)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for swap, aims in model.track(islice(cycle(batches), steps), "steps", steps):
        basis = torch.linalg.qr(weights).Q
        scores = swap.scores(swap.target + (swap.source - swap.target) @ basis @ basis.T)
        optimiser.zero_grad()
        # Nothing is gained by passing the source's own score.
        (aims.to(scores.device) - scores).relu().square().mean().backward()
        optimiser.step()
        schedule.step()
    return np.linalg.qr(weights.detach().cpu().double().numpy()).Q
