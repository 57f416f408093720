"""Distributed alignment search (Geiger et al. 2024): a subspace is turned until its swap works."""

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np
import torch

from caseback.methods.pairs import Aligned
from caseback.methods.swaps import state_swaps
from caseback.model.model import Model
from caseback.studies.variable.design import Settings

_TURN = 0.15  # about how far a direction turns in the first step, in radians


class Training:
    """Batches of pairs whose targets should reach the scores `aims` [pair], in nats, once swapped."""

    def __init__(
        self,
        model: Model,
        matches: Sequence[Aligned],
        depth: int,
        positions: Sequence[Sequence[int]],
        aims: np.ndarray,
        settings: Settings,
    ) -> None:
        self.model, self.steps, self.batches = model, settings.steps, []
        for start in range(0, len(matches), settings.batch):
            own = slice(start, start + settings.batch)
            for swap in state_swaps(model, matches[own], depth, positions[own]):
                wanted = torch.tensor(aims[own][swap.pairs], dtype=torch.float32, device=swap.target.device)
                self.batches.append((swap, wanted))

    @torch.enable_grad()
    def fit(self, start: np.ndarray) -> np.ndarray:
        """An orthonormal basis [width, rank], trained from the basis `start`."""
        device = self.batches[0][0].target.device
        weights = torch.tensor(start, dtype=torch.float32, device=device, requires_grad=True)
        # Adam moves every coordinate about as far, so the rate must shrink with the width.
        optimiser = torch.optim.Adam([weights], lr=_TURN / len(start) ** 0.5)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, self.steps)
        for swap, aims in self.model.track(islice(cycle(self.batches), self.steps), "steps", self.steps):
            basis = torch.linalg.qr(weights).Q
            scores = swap.scores(swap.target + (swap.source - swap.target) @ basis @ basis.T)
            optimiser.zero_grad()
            # Nothing is gained by passing the source's own score.
            (aims - scores.to(device)).relu().square().mean().backward()
            optimiser.step()
            schedule.step()
        return np.linalg.qr(weights.detach().cpu().double().numpy()).Q
