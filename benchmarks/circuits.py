"""What edges find in gpt2, beside what is published: `python -m benchmarks circuits`."""

import numpy as np

import caseback
from benchmarks.attribution import indirect_objects
from caseback.methods.circuit import circuits, edge_graph
from caseback.methods.masks import learn_circuit

SIZE, CHOOSING, JUDGING = 325, 32, 32
SHARES = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1])  # of the edges, as in MIB
# The heads of Wang et al. (2022).
MOVERS, INHIBITION = ["9.9", "9.6", "10.0"], ["7.3", "7.9", "8.6", "8.10"]
BACKUPS = ["9.0", "9.7", "10.1", "10.2", "10.6", "10.10", "11.2", "11.9"]
OTHERS = ["10.7", "11.10", "5.5", "5.8", "5.9", "6.9", "0.1", "0.10", "3.0", "2.2", "4.11"]


def node(head):
    return "a" + head.replace(".", ".h")


def inhibition_by_input(attribution):
    """The summed attribution from the inhibition heads to the name movers' queries, keys and values."""
    edges = [f"{node(sender)}->{node(mover)}" for sender in INHIBITION for mover in MOVERS]
    return [attribution.sel(edge=[f"{edge}<{letter}>" for edge in edges]).sum().item() for letter in "qkv"]


def greater_than():
    sentence, years = "The war lasted from the year 17{:02} to the year 17", [f"{y:02}" for y in range(100)]
    return [
        caseback.Pair(sentence.format(y), sentence.format(1), years[y + 1 :], years[: y + 1], verbatim=True)
        for y in range(11, 90, 7)
    ]


def mlps_to_logits(model, pairs):
    """[block]: the attribution of each MLP's edge to the logits."""
    return caseback.attribute(model, pairs).sel(edge=[f"m{b}->logits" for b in range(model.blocks)]).values


def main():
    model = caseback.load("openai-community/gpt2", dtype="float32")
    print("greater-than, each MLP to the logits:", mlps_to_logits(model, greater_than()).round(2), flush=True)
    graph, pairs = edge_graph(model), indirect_objects(CHOOSING + JUDGING)
    attribution = caseback.attribute(model, pairs[:CHOOSING])
    print(
        "inhibition heads to name movers' q, k, v:", np.round(inhibition_by_input(attribution), 3), flush=True
    )
    rankings = {
        "EAP-IG": np.argsort(-np.abs(attribution.values)),
        "mask": learn_circuit(model, pairs[:CHOOSING], SIZE, attribution=attribution.values).ranking,
    }
    wang = {node(head) for head in (*MOVERS, *INHIBITION, *BACKUPS, *OTHERS)}
    for name, ranking in rankings.items():
        rank = np.argsort(ranking)
        masks = [rank < size for size in (SIZE, *np.round(SHARES * len(rank)))]
        found = circuits(model, pairs[CHOOSING:], masks)
        (faithfulness, *by_size), error = found.faithfulness.values, found.pair_error.values[0]
        held = wang & {graph.senders[sender].name for sender in graph.sender_of[graph.connected(masks[0])]}
        print(
            f"{name}, {SIZE} edges, held out: faithfulness {faithfulness:.2f}, pair error {error:.2f}; "
            f"{len(held)} of Wang's {len(wang)} heads, without {sorted(wang - held)}; "
            f"CMD {np.trapezoid(np.abs(1 - np.array(by_size)), SHARES):.3f}, from {np.round(by_size, 2)}",
            flush=True,
        )
