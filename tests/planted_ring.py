"""A tiny model in whose embeddings the months lie round a ring."""

from functools import cache

import numpy as np
import tiny
import torch

import caseback
from calibration import planted_shapes

MONTHS = tiny.WORDS.split()[-12:]
OTHERS = ["France", "Japan", "Spain", "Paris", "Tokyo", "Madrid", "day", "later"]


@cache
def model(family="llama", dtype=torch.float32):
    network, tokenizer, rng = tiny.network(family), tiny.tokenizer(), np.random.default_rng(0)
    weights = network.get_input_embeddings().weight.data
    axes = np.linalg.qr(rng.normal(size=(weights.shape[1], 3)))[0].T
    places = np.c_[planted_shapes.arc(12), np.full(12, 2)] @ axes + 0.02 * rng.normal(size=(12, len(axes.T)))
    tokens = [tokenizer.encode(f" {month}")[0] for month in MONTHS]
    weights[tokens] = torch.from_numpy(places).float() * weights.norm(dim=1).mean() / 2
    return caseback.load(network.to(dtype), tokenizer)


@cache
def shape():
    return caseback.geometry(
        model(), MONTHS, carriers=["It is {}", "Today {} is", "The month {}", "Right now {}"]
    )
