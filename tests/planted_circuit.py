"""A tiny model whose weights are set by hand, so that five known edges carry one task, and a head another."""

import tiny

from calibration.worlds.wired import Wiring


def wiring():
    network = tiny.network("llama", num_key_value_heads=4, initializer_range=0.02, tie_word_embeddings=False)
    return Wiring(network, tiny.tokenizer()).months()


def model():
    return wiring().places().model()
