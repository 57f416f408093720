"""The model of planted_circuit.py, made sure of its answers, with a second way to one of them."""

from functools import cache

import planted_circuit
import tiny
import torch

import caseback

PROMPT = "It is Monday March in France now"
MECHANISM = {("head", 0, 1), ("neuron", 1, 0), ("head", 2, 3)}
DECOY = "head", 1, 0
SHORTCUT = "It is Monday in France later"  # Its last token gives the answer through no head or neuron.


@cache
def model():
    network = planted_circuit.network()
    later, paris = (
        tiny.tokenizer().encode(word, add_special_tokens=False)[0] for word in (" later", " Paris")
    )
    with torch.no_grad():
        for weight in network.parameters():  # Noise that reads the large constant would outweigh the month.
            weight[weight.abs() < 0.2] *= 0.05
        network.lm_head.weight *= 6
        network.model.embed_tokens.weight[later, -1] = network.lm_head.weight[paris, -1] = 6
    return caseback.load(network, tokenizer=tiny.tokenizer())
