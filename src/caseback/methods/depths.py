"""The stream at each depth and, if that is wanted, between each block's attention and its MLP."""

import numpy as np

from caseback.model.model import Model
from caseback.trials import Activation, Positions, Prompt, Result, Site, Trial


class Depths:
    """Reads the states of trials. `labels` are their depths; b + 0.5 is depth b plus block b's attention."""

    def __init__(self, model: Model, between: bool = False) -> None:
        self.width = model.network.width(Site("state", 0))
        self._whole = list(range(model.blocks + 1))
        self._halved = model.network.require("attention") if between else []
        unordered = [*self._whole, *(block + 0.5 for block in self._halved)]
        self._order = np.argsort(unordered)
        self.labels: list[float] = sorted(unordered)

    def trial(self, prompt: Prompt, positions: Positions) -> Trial:
        """The trial whose result `states` takes."""
        states = [Activation(Site("state", depth), positions) for depth in self._whole]
        writes = [Activation(Site("attention", block), positions) for block in self._halved]
        return Trial(prompt, states + writes)

    def states(self, result: Result) -> np.ndarray:
        """[position, depth, width]"""
        whole, writes = result[: len(self._whole)], result[len(self._whole) :]
        halves = [whole[block] + write for block, write in zip(self._halved, writes, strict=True)]
        return np.stack([*whole, *halves], axis=1)[:, self._order]
