"""The arithmetic that both peers leave to their user."""

from itertools import pairwise

import numpy as np
import torch

TOKENS_AT_ONCE = 1024  # Larger batches were no faster, and take more memory.


def batches(ids):
    size = TOKENS_AT_ONCE // ids.shape[1]
    return [slice(first, first + size) for first in range(0, len(ids), size)]


def swapped(states, swaps, rows):
    """`states` [trial, width] after the swaps of these rows."""
    bases = torch.tensor(swaps.bases[swaps.subspace[rows]])
    change = torch.tensor(swaps.coordinates[rows]) - torch.einsum("tw,twk->tk", states, bases)
    return states + torch.einsum("tk,twk->tw", change, bases)


def log_probability(logits, tokens):
    return logits[:, -1].log_softmax(-1)[torch.arange(len(tokens)), tokens].numpy()


class Statistics:
    """What `caseback.residual_statistics` gives, from a batch of windows at a time."""

    def __init__(self):
        self.rows, self.products, self.sums, self.count = [], None, 0, 0

    def add(self, states, attention, mlp, patterns):
        """Each is a list, by depth or block, of [window, position, width] or [window, head, query, key]."""
        lengths, *writes = (
            torch.stack([x[:, 1:].norm(dim=-1) for x in xs]) for xs in (states, attention, mlp)
        )
        dots = torch.stack([(a[:, 1:] * b[:, 1:]).sum(-1) for a, b in pairwise(states)])
        cosine = (dots / (lengths[:-1] * lengths[1:])).mean(-1)
        sink = torch.stack([pattern[:, :, 16:, 0].mean((1, 2)) for pattern in patterns])
        self.rows.append(torch.cat([*(x.median(-1).values for x in (lengths, *writes)), cosine, sink]))
        width = states[0].shape[-1]
        if self.products is None:
            self.products = torch.zeros(len(states), width, width, dtype=torch.float64)
            self.sums = torch.zeros(len(states), width, dtype=torch.float64)
        for depth, state in enumerate(states):
            samples = state[:, 1:].double().reshape(-1, width)
            self.products[depth].addmm_(samples.T, samples)
            self.sums[depth] += samples.sum(0)
        self.count += len(samples)

    def result(self):
        participation = []
        for products, mean in zip(self.products, self.sums / self.count, strict=True):
            variance = torch.linalg.eigvalsh(products / self.count - mean.outer(mean))
            participation.append(variance.sum() ** 2 / variance.square().sum())
        return np.concatenate([torch.cat(self.rows, 1).mean(1), participation])
