"""Maps of the choosing pairs, in nats: what each place does to the score when it is patched alone."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import xarray as xr

from caseback.errors import UnsupportedError
from caseback.methods.attribute import site_attributions
from caseback.methods.pairs import Aligned
from caseback.model.model import Model
from caseback.network import sites
from caseback.studies.trace.design import PARTS
from caseback.tasks.spans import SPANS, from_source, spans
from caseback.tasks.targets import Targets
from caseback.trials import Edit, Site


def by_span(targets: Targets, unedited: np.ndarray) -> xr.Dataset:
    """`span_effect` [mapped, part, block, span], from exact patches. A state is its block's output.

    It is 0 in a span that a pair lacks, and NaN in a block that lacks the part. `unedited` is [mapped].
    """
    model, matches = targets.model, targets.matches
    found = [spans(match) for match in matches]
    names = [span for span in SPANS if any(span in spans for spans in found)]
    places = {
        (row, block): site
        for row, part in enumerate(PARTS)
        for block in range(model.blocks)
        if (site := Site(part, block + (sites.KINDS[part].axis == "depth"))).level
        in model.network.levels(part)
    }

    def runs(pair: int) -> Iterator[list[Edit]]:
        for site, span in product(places.values(), names):
            yield [from_source(matches[pair], site, found[pair][span])] if span in found[pair] else []

    changes = targets.scores(runs) - unedited[:, None]
    effects = np.full((len(matches), len(PARTS), model.blocks, len(names)), np.nan)
    rows, blocks = np.transpose(list(places))
    effects[:, rows, blocks] = changes.reshape(len(matches), len(places), len(names))
    shown = max(range(len(matches)), key=lambda index: len(found[index]))
    return xr.Dataset(
        {
            "span_effect": (("mapped", "part", "block", "span"), effects),
            "span_tokens": (
                "span",
                [_tokens(model, matches[shown], found[shown].get(span, [])) for span in names],
            ),
        },
        {"part": list(PARTS), "block": range(model.blocks), "span": names},
    )


def _tokens(model: Model, match: Aligned, positions: list[int]) -> str:
    """A span of one real pair, with the source's tokens first where they are not the target's."""
    source = "".join(model.tokens.label(match.source.ids[match.counterpart[at]]) for at in positions)
    target = "".join(model.tokens.label(match.target.ids[at]) for at in positions)
    return target.strip() if source == target else f"{source.strip()} → {target.strip()}"


def screened(model: Model, matches: Sequence[Aligned], kinds: list[str], steps: int) -> xr.Dataset:
    """For each kind, the mean attribution [block, unit] over all positions; or why there are `no_gradients`.

    Units that are not there are NaN.
    """
    # Midpoints, because at either end a saturated softmax can hide an effect from the gradient.
    fractions = ((np.arange(steps) + 0.5) / steps).tolist()
    means = {kind: zeros(model, kind) for kind in kinds}
    try:
        for _, found in site_attributions(model, matches, kinds, fractions):
            for kind, values in found.items():
                means[kind][model.network.levels(kind)] += values.sum(1) / len(matches)
    except UnsupportedError as lack:
        return xr.Dataset({"no_gradients": str(lack)})
    return xr.Dataset(
        {f"{kind}_estimate": (("block", kind), means[kind].astype(np.float32)) for kind in kinds}
    )


def zeros(model: Model, kind: str) -> np.ndarray:
    """[block, unit]: 0 for each unit that the model has, and NaN for the rest."""
    counts = {block: model.network.places[kind][block].units for block in model.network.levels(kind)}
    grid = np.full((model.blocks, max(counts.values())), np.nan)
    for block, count in counts.items():
        grid[block, :count] = 0
    return grid


def ranked(values: np.ndarray) -> np.ndarray:
    """[rank, 2]: the block and the unit of each of `values` [block, unit] that is a number, largest first."""
    places = np.argwhere(np.isfinite(values))
    return places[np.argsort(-values[tuple(places.T)], kind="stable")]


def confirmed(targets: Targets, unedited: np.ndarray, kind: str, places: np.ndarray) -> xr.DataArray:
    """[block, unit]: the mean effect of patching each of `places` [place, 2] alone. The rest are NaN."""
    scores = targets.patched([[Site(kind, block, unit)] for block, unit in places.tolist()])
    exact = np.full_like(zeros(targets.model, kind), np.nan, dtype=np.float32)
    exact[tuple(places.T)] = scores.mean(0) - unedited.mean()
    return xr.DataArray(exact, dims=("block", kind))
