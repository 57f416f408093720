"""Distributed alignment search (Geiger et al. 2024): a subspace is turned until its swap works."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from caseback.methods.swaps import Losses, Swap, state_swaps
from caseback.model.model import Model
from caseback.network import borrowing
from caseback.studies.variable.design import Settings
from caseback.studies.variable.swapping import Swapping

_TURN = 0.15  # about how far a direction turns in the first step, in radians


def trained(
    fitting: Swapping, aims: np.ndarray, starts: Sequence[np.ndarray], settings: Settings
) -> list[np.ndarray]:
    """From each of `starts`, an orthonormal basis [width, rank], trained toward the scores `aims` [pair]."""
    batches: list[tuple[Swap, Losses]] = []
    # Pairs that no step would reach are not prepared.
    for first in range(0, len(aims), settings.batch)[: settings.steps]:
        some = slice(first, first + settings.batch)
        swaps = state_swaps(fitting.model, fitting.matches[some], fitting.site.level, fitting.positions[some])
        batches += [(swap, partial(_shortfalls, aims[some])) for swap in swaps]

    def fit(start: np.ndarray) -> xr.Dataset:
        return xr.Dataset(
            {"basis": (("width", "direction"), _fit(fitting.model, batches, start, settings.steps))}
        )

    return [result.basis.values for result in fitting.parts.each(fit, starts)]


def _shortfalls(aims: np.ndarray, pairs: list[int], scores: Tensor) -> Tensor:
    """Nothing is gained by passing the source's own score."""
    return (torch.from_numpy(aims[pairs]).to(scores) - scores).relu().square()


@borrowing.restoring
def _fit(model: Model, batches: list[tuple[Swap, Losses]], start: np.ndarray, steps: int) -> np.ndarray:
    borrowing.leave_inference_mode()
    weights = torch.tensor(start, dtype=torch.float32, requires_grad=True)

    def swapped(source: Tensor, target: Tensor) -> Tensor:
        basis = torch.linalg.qr(weights).Q.to(target.device)
        return target + (source - target) @ basis @ basis.T

    # Adam moves every coordinate about as far, so the rate must shrink with the width.
    optimiser = torch.optim.Adam([weights], lr=_TURN / len(start) ** 0.5)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for swap, losses in model.track(islice(cycle(batches), steps), "steps", steps):
        weights.grad = swap.gradient(swapped, weights, losses)
        optimiser.step()
        schedule.step()
    return np.linalg.qr(weights.detach().double().numpy()).Q
