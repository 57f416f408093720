"""Attribution patching: what a patch would do, estimated for every part at once from gradients."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np
import xarray as xr

from caseback.engine.edge_effects import edge_effects
from caseback.engine.gradients import site_effects
from caseback.engine.values import finite
from caseback.methods.features import patching
from caseback.methods.pairs import Aligned, Pairs
from caseback.methods.token_pairs import each_batch, equally_long, named_pairs, token_pairs
from caseback.model import arguments
from caseback.model.model import Model
from caseback.network import sites
from caseback.sparse.features import Features
from caseback.trials import Site


def attribute(
    model: Model, pairs: Pairs | Sequence[Aligned], site: str | Features = "edge", steps: int = 5
) -> xr.DataArray:
    """Each part's share of the gap between the source's score and the target's, in nats: the mean over pairs.

    It is the sum over positions of (the part's output on the source − on the target) · the score's gradient.
    Gradients are averaged over embeddings k/`steps` of the way from the target's to the source's, for k from
    1 to `steps`. So one step is EAP, and more is EAP-IG.

    `site` is "edge", for [edge], with the gradient at the edge's receiver; "head", "query", "key" or "value",
    for [block, head]; "neuron", for [block, neuron]; "attention" or "mlp", for [block]; "state", for
    [depth]; or `Features`, for [feature]. Edges need prompts of equal length, so other pairs are left out
    with a warning.
    """
    steps = arguments.whole(steps, "steps", least=1)
    if isinstance(site, Features):
        found = patching.attributed(model, site, named_pairs(model, pairs).matches, _fractions(steps))
        site = "feature"
    elif arguments.site(site, ["edge", *sites.editable()], "attribute to") == "edge":
        found = _to_edges(model, equally_long(model, pairs).matches, steps)
    else:
        found = _to_sites(model, named_pairs(model, pairs).matches, sites.KINDS[site], steps)
    return found.rename("attribution").assign_attrs(long_name=f"Attribution to each {site} (nats)")


def _fractions(steps: int) -> list[float]:
    return [k / steps for k in range(1, steps + 1)]


def _to_edges(model: Model, matches: Sequence[Aligned], steps: int) -> xr.DataArray:
    values = mean_edge_attribution(model, matches, steps)
    return xr.DataArray(values, {"edge": model.gradients.edges().graph.names}, "edge")


def _to_sites(model: Model, matches: Sequence[Aligned], kind: sites.SiteKind, steps: int) -> xr.DataArray:
    levels = model.network.require(kind.name)
    total = np.zeros((len(levels), model.network.units(kind.name)))
    for _, maps in site_attributions(model, matches, [kind.name], _fractions(steps)):
        total += maps[kind.name].sum(1)
    mean = total / len(matches)
    if kind.unit is None:
        return xr.DataArray(mean[:, 0], {kind.axis: levels})
    return xr.DataArray(mean, {kind.axis: levels, kind.unit: range(mean.shape[1])})


def mean_edge_attribution(model: Model, matches: Sequence[Aligned], steps: int = 5) -> np.ndarray:
    """[edge]: as `attribute`, for pairs of equal length."""
    edges = model.gradients.edges()
    total = np.zeros(len(edges.graph.sender_of))
    measure = partial(edge_effects, edges, steps=steps)
    for _, effects in each_batch(model, token_pairs(model, matches), "edges", measure):
        total += finite(effects, "a gradient")[0]
    return total / len(matches)


def edge_attributions(
    model: Model, matches: Sequence[Aligned], steps: int = 5
) -> Iterator[tuple[int, np.ndarray]]:
    """Each pair's index and its attributions [edge], in any order. Its prompts must be equally long."""
    edges = model.gradients.edges()
    measure = partial(edge_effects, edges, steps=steps, each=True)
    for rows, effects in each_batch(model, token_pairs(model, matches), "edges", measure):
        yield from zip(rows.indices, finite(effects, "a gradient"), strict=True)


def site_attributions(
    model: Model, matches: Sequence[Aligned], kinds: Sequence[str], fractions: Sequence[float] = (0.0,)
) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
    """Each pair's index and, for each kind of site, its attributions [level, target position, unit].

    Pairs come in any order. A position with no counterpart has 0, and a unit that its block lacks has NaN.
    Gradients are averaged over embeddings `fractions` of the way from the target's to the source's. At 0
    alone, this is the first-order estimate of `patch`.
    """
    network = model.network
    wanted = {kind: [Site(kind, level) for level in network.require(kind)] for kind in kinds}
    measure = partial(site_effects, sites=list(chain(*wanted.values())), fractions=fractions)
    for rows, found in each_batch(model, token_pairs(model, matches), "sites", measure):
        effects = {site: finite(values, "a gradient") for site, values in found.items()}
        for owner, (index, pair) in enumerate(zip(rows.indices, rows.pairs, strict=True)):
            maps, length = {}, len(pair.target)
            for kind, of_kind in wanted.items():
                maps[kind] = np.full((len(of_kind), length, network.units(kind)), np.nan, dtype=np.float32)
                for level, site in zip(maps[kind], of_kind, strict=True):
                    later = effects[site][owner, : length - rows.start]
                    level[:, : later.shape[1]] = np.pad(later, ((rows.start, 0), (0, 0)))
            yield index, maps
