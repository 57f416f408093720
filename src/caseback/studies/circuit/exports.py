"""Each circuit as JSON, in the layout of the MIB benchmark."""

import json
from functools import partial

import numpy as np

from caseback.studies.circuit.tables import Tables
from caseback.studies.exports import File
from caseback.studies.study import Analysis


def exports(analysis: Analysis[Tables]) -> dict[str, File]:
    """A file for each task that has a circuit."""
    tables = analysis.tables
    return {f"circuit.mib.{task}": File("json", partial(as_mib, tables, task)) for task in tables.circuits}


def as_mib(tables: Tables, task: str) -> bytes:
    """`cfg`, and every node and edge of the model with whether the circuit holds it.

    The benchmark takes a circuit of any size from the highest scores. So an edge's `score` is its place in
    the learned ranking, from 1 down towards 0, and its `attribution` stands beside that.
    """
    graph, own = tables.graph, tables.circuits[task].own
    rank = np.argsort(own.ranking.values)
    inside = rank < tables.sizes.judged
    used = {graph.senders[index] for index in graph.sender_of[inside]}
    used |= {graph.receivers[index].part for index in graph.receiver_of[inside]}
    nodes = dict.fromkeys(node.part for node in (*graph.senders, *graph.receivers))
    columns = graph.names, (1 - rank / len(rank)).tolist(), inside.tolist(), own.attribution.values.tolist()
    layout = {
        "cfg": {
            "n_layers": len(graph.blocks),
            "n_heads": max(block.heads for block in graph.blocks),
            "parallel_attn_mlp": all(block.parallel for block in graph.blocks),
            "d_model": graph.width,
        },
        "nodes": {node.name: {"in_graph": node in used} for node in nodes},
        "edges": {
            name: {"score": score, "in_graph": held, "attribution": attribution}
            for name, score, held, attribution in zip(*columns, strict=True)
        },
    }
    return json.dumps(layout, allow_nan=False).encode()
