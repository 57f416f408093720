"""Activation patching: run the target with one value taken from the source."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, tee

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.methods.pairs import Aligned, Pair, aligned, difference
from caseback.model.model import Model
from caseback.trials import Edit, Logits, Patch, Prompt, Result, Site, Trial

# From the logits [vocabulary] at a prompt's last position, and the pair, to one number.
Metric = Callable[[np.ndarray, Pair], float]
KINDS = {
    "state": ("state",),
    "attention": ("attention",),
    "mlp": ("mlp",),
    "writes": ("attention", "mlp"),
    "head": ("head",),
}
_Cell = tuple[tuple[int, int], Prompt, Sequence[Edit]]  # its place in a pair's grid, and what to run
_SOURCE, _TARGET = (-1, 0), (-1, 1)


def patch(
    model: Model,
    pairs: Pair | Sequence[Pair],
    site: str = "state",
    *,
    position: int | Sequence[int] | None = None,
    blocks: Iterable[int] | None = None,
    window: int = 1,
    metric: Metric | None = None,
) -> xr.Dataset:
    """Sweep a patch over every block and position, or every block and head.

    `site` is "state" (a block's output), "attention", "mlp" or "writes" (both), for [pair, block, position];
    or "head", for [pair, block, head], patched at all positions unless `position` picks some. `window`
    patches that many blocks at once, centred on each.

    `logit_diff` is log p(source answer) − log p(target answer) in the patched target; `source` and `target`
    [pair] are its unpatched values; `recovery` is 0 at the target's and 1 at the source's. With `metric`,
    a variable of that name replaces `logit_diff`. Positions that a pair lacks are NaN.
    """
    if site not in KINDS:
        raise CasebackError(f"There is no site {site!r} to patch. Use one of {', '.join(KINDS)}.")
    if window < 1 or window % 2 == 0:
        raise CasebackError(
            f"A window is centred on its block, so it must be 1, 3, 5 and so on, not {window}."
        )
    given, matches = aligned(model, pairs)
    present = list(range(model.blocks)) if site == "state" else model.network.require(KINDS[site][0])
    swept = present if blocks is None else list(blocks)
    if not swept or not set(swept) <= set(present):
        raise CasebackError(f"`blocks` must be some of {present}, not {swept}.")
    chosen = [_positions(match, position) for match in matches]
    axis = "head" if site == "head" else "position"
    columns = list(range(model.heads)) if site == "head" else sorted({p for own in chosen for p in own})

    def cells(match: Aligned, own: list[int]) -> Iterator[_Cell]:
        yield _SOURCE, match.source, ()
        yield _TARGET, match.target, ()
        for row, block in enumerate(swept):
            levels = [b + (site == "state") for b in present if abs(b - block) <= window // 2]
            for column, label in enumerate(columns):
                head, positions = (label, own) if site == "head" else (None, [label])
                if site == "head" or label in own:
                    taken = [match.counterpart[p] for p in positions]
                    sites = [Site(kind, level, head) for kind in KINDS[site] for level in levels]
                    yield (
                        (row, column),
                        match.target,
                        [Patch(s, positions, match.source, taken) for s in sites],
                    )

    jobs = (
        (
            (index, *place),
            match.contrast(prompt, edits) if metric is None else [Trial(prompt, [Logits()], edits)],
        )
        for index, match in enumerate(matches)
        for place, prompt, edits in cells(match, chosen[index])
    )
    values, ends = np.full((len(given), len(swept), len(columns)), np.nan), np.empty((len(given), 2))
    for (index, row, column), results in run_jobs(model, jobs):
        value = difference(results) if metric is None else float(metric(results[0][0][0], given[index]))
        (ends[index] if row < 0 else values[index, row])[column] = value

    name = "logit_diff" if metric is None else "metric"
    result = xr.Dataset(
        {
            name: (("pair", "block", axis), values),
            "source": ("pair", ends[:, 0]),
            "target": ("pair", ends[:, 1]),
        },
        {"pair": [str(pair) for pair in given], "block": swept, axis: columns},
    )
    if axis == "position":
        result = result.assign_coords(_position_labels(model, matches, columns))
    return result.assign(recovery=(result[name] - result.target) / gap(result))


def run_jobs(model: Model, jobs: Iterable[tuple[tuple, list[Trial]]]) -> Iterator[tuple[tuple, list[Result]]]:
    """Stream labelled groups of trials through the engine, and give each label its results."""
    ahead, behind = tee(jobs)
    results = model.run(trial for _, trials in ahead for trial in trials)
    for label, trials in behind:
        yield label, list(islice(results, len(trials)))


def gap(result: xr.Dataset) -> xr.DataArray:
    """[pair]: the source's value less the target's, which recovery is a share of."""
    gaps = result.source - result.target
    if (flat := gaps.pair[~(abs(gaps) > 0)]).size:
        raise CasebackError(
            f"The metric is the same for both prompts of {flat.values[0].item()!r}, so there is nothing to "
            "recover. Use a pair, or a metric, that tells them apart."
        )
    return gaps


def _positions(match: Aligned, position: int | Sequence[int] | None) -> list[int]:
    positions = list(match.counterpart) if position is None else match.target.locate(position)
    if not positions or not set(positions) <= set(match.counterpart):
        raise CasebackError(
            f"Position {position} of {match.target.text!r} has no counterpart in {match.source.text!r}. "
            f"Use some of {list(match.counterpart)}."
        )
    return positions


def _position_labels(model: Model, matches: list[Aligned], positions: list[int]) -> dict[str, tuple]:
    tokens = [
        [model.tokens.label(m.target.ids[p]) if p in m.roles else "" for p in positions] for m in matches
    ]
    roles = [[match.roles.get(p, "") for p in positions] for match in matches]
    return {"token": (("pair", "position"), tokens), "role": (("pair", "position"), roles)}
