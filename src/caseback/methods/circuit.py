"""Testing a circuit: run the source, and let every edge outside it carry what was sent on the target."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from caseback.engine.edges import Edges
from caseback.engine.rows import PairRows, TokenPair, Values
from caseback.engine.values import finite
from caseback.errors import CasebackError
from caseback.methods.pairs import Aligned, Pairs
from caseback.methods.replacements import warn_of_few_targets
from caseback.methods.token_pairs import each_batch, equally_long, token_pairs
from caseback.model.model import Model
from caseback.model.ready import ready
from caseback.trials.graph import Graph
from caseback.trials.values import plain


def edge_graph(model: Model) -> Graph:
    """All of the model's edges. Raises `UnsupportedError` if it has none that the self-check can prove."""
    ready(model)
    return model.gradients.edges().graph


def circuit(
    model: Model, pairs: Pairs | Sequence[Aligned], edges: str | Iterable[str], ablation: str = "target"
) -> xr.Dataset:
    """Run each source through only these `edges`, which have names such as "a8.h6->a9.h9<q>".

    They may also be picked from an attribution `a`, as in `abs(a) > 0.05`, `a.where(a > 0)` or `a[a > 0]`.
    Every other edge carries what its sender wrote on the target. With `ablation="mean"`, it carries the mean
    of that, position by position, over all targets of the same length.

    `logit_diff` [pair] is the circuit's score, `source` the score with every edge, and `target` that with
    none. `faithfulness` is (circuit − target) / (source − target), of the mean scores. `pair_error` is the
    mean of |circuit − source| over that gap, which errors of opposite signs cannot lower. Pairs whose prompts
    differ in length are left out with a warning.
    """
    graph = edge_graph(model)
    mask = graph.mask(_names(edges, len(graph.sender_of)))
    drawn = {
        "edges": " ".join(np.compress(mask, graph.names)),
        "graph": graph.model_dump_json(),
    }  # for `plot`
    return circuits(model, pairs, [mask], ablation).isel(circuit=0).assign_attrs(drawn)


def circuits(
    model: Model, pairs: Pairs | Sequence[Aligned], masks: Iterable[np.ndarray], ablation: str = "target"
) -> xr.Dataset:
    """As `circuit`, for many Boolean `masks` [edge] that share one baseline. It adds an axis `circuit`."""
    if not isinstance(ablation, str) or ablation not in ("target", "mean"):
        raise CasebackError(f"A cut edge carries the 'target' or the 'mean', not {ablation!r:.60}.")
    names, matches = equally_long(model, pairs)
    if ablation == "mean":
        warn_of_few_targets([match.target for match in matches])
    edges = model.gradients.edges()
    count = len(edges.graph.sender_of)
    packed = [_packed(edges.graph, mask, ablation) for mask in masks]

    def measure(means: Values | None, rows: PairRows) -> np.ndarray:
        """[2 + circuit, pair]: the scores with every edge, with none, and with those of each mask."""
        empty, baseline = rows.record("target", edges.sites) if means is None else _spread(edges, rows, means)
        found = [rows.record("source", [])[0], empty]
        for bits in packed:
            kept = edges.mask(np.unpackbits(bits, count=count))
            found.append(edges.scores(rows, baseline, kept) if bits.any() else empty)
        return finite(torch.stack(found), "the output")

    table = np.empty((2 + len(packed), len(matches)))
    for indices in _by_length(matches) if ablation == "mean" else [np.arange(len(matches))]:
        # A mean differs from the source from the first position on.
        tokenised = token_pairs(model, [matches[index] for index in indices], whole=ablation == "mean")
        means = _means(model, edges, tokenised) if ablation == "mean" else None
        for rows, found in each_batch(model, tokenised, "circuits", partial(measure, means)):
            table[:, indices[rows.indices]] = found
    source, target, scores = table[0], table[1], table[2:]
    if not (gap := source.mean() - target.mean()):
        raise CasebackError(
            "The sources and the targets have the same mean score, so there is nothing for a circuit to "
            "explain. Use pairs that the model tells apart."
        )
    variables = {
        "logit_diff": (("circuit", "pair"), scores),
        "source": ("pair", source),
        "target": ("pair", target),
        "faithfulness": ("circuit", (scores.mean(1) - target.mean()) / gap),
        "pair_error": ("circuit", np.abs(scores - source).mean(1) / abs(gap)),
    }
    return xr.Dataset(variables, {"pair": names})


def _packed(graph: Graph, mask: np.ndarray, ablation: str) -> np.ndarray:
    """A bit for each edge. A part with no input writes the target's values, though not their mean."""
    if (mask := np.asarray(mask)).dtype != bool or mask.shape != graph.sender_of.shape:
        raise CasebackError(
            f"A circuit's mask has {mask.size:,} values of {mask.dtype}. Give Booleans, one for each of the "
            f"{len(graph.sender_of):,} edges."
        )
    return np.packbits(graph.connected(mask) if ablation == "target" else mask)


def _by_length(matches: list[Aligned]) -> list[np.ndarray]:
    """Prompts of another length are no guide to what lies at a position, so each length has its own means."""
    lengths = np.array([len(match.target.ids) for match in matches])
    return [np.flatnonzero(lengths == length) for length in np.unique(lengths)]


def _spread(edges: Edges, rows: PairRows, means: Values) -> tuple[Tensor, Values]:
    """The scores [pair] when every edge carries `means`, and those means for each row."""
    count, width = rows.ids("source").shape
    values = {site: mean[:width].repeat(count, 1) for site, mean in means.items()}
    return edges.scores(rows, values, edges.mask(np.zeros(len(edges.graph.sender_of)))), values


def _means(model: Model, edges: Edges, pairs: list[TokenPair]) -> Values:
    """[position, width] at each site, over the targets. Each pair counts once, however many rows it has."""
    totals: Values = {}
    longest = max(pair.longest for pair in pairs)
    counts = torch.zeros(longest, 1, device=edges.network.device)
    for rows, (_, recorded) in each_batch(
        model, pairs, "circuits", lambda r: r.record("target", edges.sites)
    ):
        weights = torch.zeros(rows.ids("target").shape).to(counts)
        for row_weights, (owner, lead) in zip(weights, rows.rows, strict=True):
            pair = rows.pairs[owner]
            row_weights[: len(pair.target) + len(lead)] = 1 / len(pair.score.leads)
        width = weights.shape[1]
        counts[:width, 0] += weights.sum(0)
        for site, values in recorded.items():
            total = totals.setdefault(site, values.new_zeros(longest, values.shape[1]))
            total[:width] += (values.unflatten(0, weights.shape) * weights[..., None]).sum(0)
    return {site: total / counts for site, total in totals.items()}


def _names(edges: object, count: int) -> list[str]:
    """One name or several, or a mask or a part of an attribution. None at all is a circuit."""
    if isinstance(edges, xr.DataArray) and "edge" in edges.coords:
        return _selected(edges, count)
    edges = plain(edges)
    if isinstance(edges, Mapping):
        raise CasebackError(
            "A dict is not a list of edges. Give the names of those in the circuit, as a list."
        )
    return list(edges) if isinstance(edges, Iterable) and not isinstance(edges, str) else [edges]


def _selected(array: xr.DataArray, count: int) -> list[str]:
    """The edges that an array [edge] picks out of `count`. `where` leaves NaN at those that it does not."""
    if array.dims == array.edge.dims:
        names, values = np.ravel(array.edge), np.ravel(array)
        present = np.ravel(array.notnull())
        names, values = names[present], values[present]
        if values.dtype.kind in "OU" and all(isinstance(value, str) for value in values):
            return values.tolist()
        if np.isin(values, (0, 1)).all():
            return names[values.astype(bool)].tolist()
        # Zeros may stand for edges that are left out, and whole numbers for indices, as from argsort.
        if values.dtype.kind == "f" and (not present.all() or (len(values) < count and values.all())):
            return names.tolist()
    raise CasebackError(
        "This array does not say which edges are in the circuit. Give Booleans [edge], such as "
        "abs(attribution) > 0.05. For every edge that the array has, give its `.edge`."
    )
