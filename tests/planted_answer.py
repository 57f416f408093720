"""The model of planted_circuit.py, made sure of its answers, with a second way to one of them."""

from functools import cache

import planted_circuit

PROMPT = "It is Monday March in France now"
MECHANISM = {("head", 0, 1), ("neuron", 1, 0), ("head", 2, 3)}
DECOY = "head", 1, 0
SHORTCUT = "It is Monday in France later"  # Its last token gives the answer through no head or neuron.


@cache
def model():
    return planted_circuit.wiring().sure().model()
