"""Where in ordinary text each neuron of a graph is most active, on the side on which the prompt has it."""

import numpy as np
import xarray as xr

from caseback.charts.explanation_tables import CONTEXTS
from caseback.engine.relevance import Unit
from caseback.inputs.text import DEFAULT_TEXT
from caseback.methods.corpus import windows
from caseback.model.model import Model
from caseback.trials import ALL, Activation, Trial

WINDOW, BEFORE = 64, 12  # tokens


def peaks(
    model: Model, units: list[Unit], activations: np.ndarray, count: int, rng: np.random.Generator
) -> xr.Dataset:
    """[node, example], from `count` windows. `top_contexts` would read them twice, once for each sign."""
    neurons = [row for row, unit in enumerate(units) if unit.kind == "neuron"]
    every = list(windows(model, DEFAULT_TEXT, WINDOW, None)) if neurons else []
    read = [every[index] for index in rng.permutation(len(every))[:count]]
    reads = [Activation(units[row].site, ALL) for row in neurons]
    results = list(model.run([Trial(prompt, reads) for prompt in read]))
    shape, dims = (len(units), CONTEXTS), ("node", "example")
    before, tokens, highest = np.full(shape, "", object), np.full(shape, "", object), np.full(shape, np.nan)
    for column, row in enumerate(neurons):
        # A window's first token is unlike all others.
        signed = [np.sign(activations[row]) * result[column][1:, 0] for result in results]
        for example, window in enumerate(np.argsort([-values.max() for values in signed])[:CONTEXTS]):
            ids, at = read[window].ids, 1 + signed[window].argmax()
            before[row, example] = model.tokens.text(ids[max(at - BEFORE, len(model.tokens.start)) : at])
            tokens[row, example] = model.tokens.label(ids[at])
            highest[row, example] = results[window][column][at, 0]
    found = {"context": (dims, before), "peak_token": (dims, tokens), "peak": (dims, highest)}
    return xr.Dataset(found | {"activation": ("node", activations)})
