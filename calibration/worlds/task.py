"""Worlds for the suite `task`: the studies trace, circuit and variable."""

import string
from collections.abc import Callable
from itertools import product
from typing import Any

from calibration.known import Expected, World
from calibration.running import quick_plan, ran, real_model
from calibration.worlds.wired import (
    COMPUTED,
    CONSTANT,
    EARLY,
    EDGES,
    HALF,
    LATE,
    MOVED,
    PLACE_MOVED,
    UNREAD,
    Wiring,
    llama,
    pair,
    tasked,
)
from caseback.claims.findings import Finding

Found = dict[str, Finding]
TRACE = ["trace.heads.own", "trace.neurons.own", "trace.named.mine"]
CIRCUIT = [f"circuit.{kind}.own" for kind in ("enough", "needed", "stable")]
OWN = ["circuit.own_enough.mine", "circuit.own_needed.mine"]
VARIABLE = "variable.found.own"
NAMED = {"head_sets": {"mine": {"task": "own", "heads": ["2.0", "2.1", "2.2"]}}}
# A circuit takes only its tasks from trace.
UNTRACED = {"settings": dict.fromkeys(("pairs", "mapped", "steps", "confirmed", "draws"), 1)}
# The name movers and the inhibition heads of Wang et al. (2022).
INDIRECT_OBJECT_HEADS = ["9.9", "9.6", "10.0", "7.3", "7.9", "8.6", "8.10"]


def _hypotheses(**edges: list[str]) -> dict[str, object]:
    return {"hypotheses": {name: {"task": "own", "edges": named} for name, named in edges.items()}}


def _few(seed: int, opposed: float) -> Wiring:
    """Three heads and then four neurons do the task. Six others of each undo the share `opposed` of that."""
    wiring = Wiring(llama(seed, heads=16, intermediate_size=192)).answer([COMPUTED])
    for number in range(9):
        wiring.head(2, number, HALF, MOVED, gain=10 if number < 3 else -5 * opposed)
    for number in range(10):
        wiring.neuron(3, number, MOVED, COMPUTED, gain=0.6 if number < 4 else -0.4 * opposed)
    wiring.embedding[:, 16:] *= 10  # Each month has more to it than its half of the year.
    return wiring.head(1, 0, HALF, UNREAD, gain=20)


def few_units(seed: int) -> Found:
    """The mechanism that trace and variable look for."""
    return tasked(_few(seed, opposed=0.08), "variable", seed, trace=NAMED)


def overshooting(seed: int) -> Found:
    """Patched alone, the strongest units move the score twice as far as the model does."""
    return tasked(_few(seed, opposed=0.5), "trace", seed, trace=NAMED)


def always_wrong(seed: int) -> Found:
    """The sources score above the targets, and both far below 0."""
    wiring = Wiring(llama(seed)).months().places().answer([CONSTANT], gain=-2)
    named = {"head_sets": {"mine": {"task": "own", "heads": ["0.1"]}}}
    return tasked(wiring, "task", seed, trace=named, circuit=_hypotheses(mine=EDGES))


def five_edges(seed: int) -> Found:
    """The mechanism that circuit looks for."""
    wiring = Wiring(llama(seed)).months().places()
    return tasked(wiring, "circuit", seed, trace=UNTRACED, circuit=_hypotheses(mine=EDGES))


def one_edge(seed: int) -> Found:
    """Both tasks pass through one head, so to cut its edge breaks either."""
    wiring = Wiring(llama(seed)).head(0, 1, HALF, MOVED, gain=20).answer([MOVED]).places(0, 1)
    named = _hypotheses(mine=["a0.h1->logits"], inlet=["input->a0.h1<v>"])
    return tasked(wiring, "circuit", seed, trace=UNTRACED, circuit=named)


def lookup(seed: int) -> Found:
    """No heads or edges that are found on some words carry others."""
    wiring, pairs = Wiring(llama(seed, heads=8)).answer([MOVED]).places(), []
    wiring.embedding[:, PLACE_MOVED + 1 :] = 0
    for index, words in enumerate(zip(string.ascii_uppercase[:24], string.ascii_lowercase, strict=False)):
        coordinate = PLACE_MOVED + 1 + index
        wiring.feature(coordinate, *words).head(1 + index // 8, index % 8, coordinate, MOVED, gain=20)
        for day in ("Monday", "Friday"):
            pairs.append(pair(*(f"It is {day} {word} now" for word in words)) | {"group": words[0]})
    named = _hypotheses(mine=["input->a1.h0<v>", "a1.h0->logits"])
    return tasked(wiring, "circuit", seed, pairs, trace=NAMED, circuit=named)


def three_votes(seed: int) -> Found:
    """The last block adds up three months, so no one span of any earlier state decides."""
    wiring = Wiring(llama(seed)).head(3, 1, HALF, MOVED, gain=20).answer([MOVED])
    pairs = [
        pair(*("It is {} in {} now {}".format(*(half[index] for index in chosen)) for half in (EARLY, LATE)))
        for chosen in product(range(4), repeat=3)
    ]
    return tasked(wiring, "variable", seed, pairs)


def indirect_objects(seed: int) -> Found:
    """On gpt2, with the built-in wordings."""
    trace = {
        "tasks": {"greater_than": False, "agreement": False},
        "head_sets": {"textbook": {"task": "indirect_objects", "heads": INDIRECT_OBJECT_HEADS}},
    }
    return ran(real_model("openai-community/gpt2"), quick_plan("trace", seed, {"trace": trace}))


def _world(
    kind: Any,
    what: str,
    findings: Callable[[int], Found],
    claims: list[str],
    verdict: Expected,
    runs: int = 10,
) -> World:
    return World(kind, what, findings, dict.fromkeys(claims, verdict), runs, slow=True)


WORLDS = [
    _world(
        "mechanism",
        "three heads, four neurons and one direction, beside a decoy and weak opponents",
        few_units,
        [*TRACE, VARIABLE],
        "supported",
    ),
    _world(
        "mechanism", "five edges, beside a decoy and another task", five_edges, CIRCUIT + OWN, "supported"
    ),
    _world(
        "impostor", "units that overshoot twofold without their opponents", overshooting, TRACE, "refuted"
    ),
    _world(
        "impostor",
        "a circuit of one edge, through which every task passes",
        one_edge,
        ["circuit.needed.own", "circuit.own_needed.mine", "circuit.own_needed.inlet"],
        "refuted",
    ),
    _world("impostor", "a table, with a head for each word", lookup, TRACE + CIRCUIT + OWN, "not supported"),
    _world("impostor", "three tokens that each decide a third", three_votes, [VARIABLE], "refuted"),
    _world(
        "impostor",
        "a model that tells the prompts apart, and answers every one wrongly",
        always_wrong,
        [*TRACE, *CIRCUIT, *OWN, VARIABLE],
        "untestable",
    ),
    _world(
        "textbook",
        "the heads of the indirect-object circuit, in gpt2",
        indirect_objects,
        ["trace.heads.indirect_objects", "trace.named.textbook"],
        "supported",
        runs=3,
    ),
]
