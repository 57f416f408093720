"""Caseback, through its public interface."""

import numpy as np

import caseback
from caseback.trials import LogProb, Prompt, SetCoordinates, Site, Subspace, Trial


class Contender:
    def __init__(self, name, work):
        self.model = caseback.load(name, dtype="float32", device="cpu")

    def state(self, pairs):
        return caseback.patch(self.model, [caseback.Pair(*row) for row in pairs.texts]).logit_diff.values

    def head(self, pairs):
        given = [caseback.Pair(*row) for row in pairs.texts]
        return caseback.patch(self.model, given, "head", position=-1).logit_diff.values

    def swaps(self, swaps):
        site, subspaces = Site("state", swaps.depth), [Subspace(basis) for basis in swaps.bases]
        columns = swaps.ids.tolist(), swaps.subspace, swaps.coordinates, swaps.answer.tolist()
        trials = (
            Trial(
                Prompt("days", tuple(ids)), [LogProb([answer])], [SetCoordinates(site, -1, subspaces[i], to)]
            )
            for ids, i, to, answer in zip(*columns, strict=True)
        )
        return np.concatenate([read for (read,) in self.model.run(trials)])

    def residual(self, windows):
        prompts = [Prompt("a window", tuple(ids)) for ids in windows.tolist()]
        found = caseback.residual_statistics(self.model, prompts, lens_positions=0)
        means = [
            found[name].mean("window") for name in ("norm", "attention_norm", "mlp_norm", "cosine", "sink")
        ]
        return np.concatenate([*means, found.participation])
