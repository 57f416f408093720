"""Activation patching: run the target with one value taken from the source."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.methods import sweeps
from caseback.methods.features import patching
from caseback.methods.pairs import Aligned, Pairs, aligned
from caseback.methods.positions import check_reach
from caseback.methods.sweeps import Metric, run_jobs
from caseback.model import arguments
from caseback.model.model import Model
from caseback.model.ready import ready
from caseback.network import sites
from caseback.network.tokens import shared_length
from caseback.sparse.features import Features
from caseback.trials import Logits, Patch, Positions, Prompt, Site, Trial
from caseback.trials.standing import continued
from caseback.trials.values import plain, refuse_a_mask, whole_numbers


class _Cell(NamedTuple):
    """One measurement: where it goes, and what is run for it."""

    values: np.ndarray
    place: tuple[int, ...]
    pair: int
    prompt: Prompt
    edits: Sequence[Patch] = ()
    onward: Positions = ()  # Those of these that lie in the answer are patched too.


def patch(
    model: Model,
    pairs: Pairs,
    site: str | Features = "state",
    *,
    position: Positions | None = None,
    blocks: int | Iterable[int] | None = None,
    window: int = 1,
    metric: Metric | None = None,
    units: int | Iterable[int] | None = None,
) -> xr.Dataset:
    """Sweep a patch over every block and position, or every block and head.

    `site` is "state" (a block's output), "attention", "mlp" or "writes" (all), for [pair, block, position];
    "head", "query", "key" or "value", for [pair, block, head]; or "neuron", for [pair, block, neuron]. Heads
    and neurons are patched at all of the prompt's positions unless `position` picks some, and `units` picks
    some of them. Heads that share a key and a value count as one there. `window` patches that many blocks at
    once, centred on each. `Features` are patched as neurons are, for [pair, feature]. Only those that differ
    between a pair's prompts take a run.

    A `position` that is "reply" or an open slice runs on through each answer, whose tokens take the values
    that they have after the source. On the axis `position`, they are patched together with the last.

    `logit_diff` is log p(source answer) − log p(target answer) in the patched target; `source` and `target`
    [pair] are its unpatched values; `recovery` is 0 at the target's and 1 at the source's. With `metric`,
    a variable of that name replaces `logit_diff`. Positions that a pair lacks are NaN.
    """
    ready(model)
    if metric is not None and not callable(metric):
        raise CasebackError(f"`metric` must be a function of the logits and the pair, not {metric!r:.60}.")
    position = None if position is None else arguments.positions(position)
    if isinstance(site, Features):
        if blocks is not None or window != 1:
            raise CasebackError("Features are at one site. Leave out `blocks` and `window`.")
        return patching.patched(model, site, *aligned(model, pairs), position, metric, units)
    site = arguments.site(site, [*sites.editable(), "writes"], "patch")
    names = [name for name in sites.writes() if model.network.levels(name)] if site == "writes" else [site]
    levels_of = {name: model.network.require(name) for name in names or ["attention"]}
    kind = sites.KINDS[names[0]]
    if (window := arguments.whole(window, "window")) < 1 or window % 2 == 0:
        raise CasebackError(
            f"A window is centred on its block, so it must be 1, 3, 5 and so on, not {window}."
        )
    given, matches = aligned(model, pairs)
    # A block's output is the depth after it.
    offset, unit = int(kind.axis == "depth"), kind.unit
    present = sorted({level - offset for levels in levels_of.values() for level in levels if level >= offset})
    swept = arguments.levels(blocks, present)
    chosen = [sweeps.counterparts(match, position) for match in matches]
    axis = unit or "position"
    columns = chosen_units(model, kind, units) or sorted({p for positions in chosen for p in positions})
    values = np.full((len(given), len(swept), len(columns)), np.nan)
    sources, targets = np.empty(len(given)), np.empty(len(given))

    def places(block: int, one: int | None) -> list[Site]:
        levels = [near + offset for near in present if abs(near - block) <= window // 2]
        return [Site(name, level, one) for name in names for level in levels if level in levels_of[name]]

    def patches(match: Aligned, block: int, positions: list[int], one: int | None) -> list[Patch]:
        taken = [match.counterpart[position] for position in positions]
        return [Patch(place, positions, match.source, taken) for place in places(block, one)]

    onward = sweeps.onward(position)

    # Before the prompts part, a patch copies in what is there already. Hooks and longrope can undo that.
    prefixes_agree = model.engine.name != "reference" and model.network.stable_length is None
    prefixes_agree &= not model.in_force  # So can an edit that counts from the end of each prompt.
    unchanged = np.zeros(values.shape, dtype=bool)

    def cells() -> Iterator[_Cell]:
        for pair, (match, positions) in enumerate(zip(matches, chosen, strict=True)):
            yield _Cell(sources, (pair,), pair, match.source)
            yield _Cell(targets, (pair,), pair, match.target)
            alike = shared_length(match.source.ids, match.target.ids) if prefixes_agree and not unit else 0
            for (row, block), (column, label) in product(enumerate(swept), enumerate(columns)):
                if label < alike and label in positions and match.counterpart[label] == label:
                    unchanged[pair, row, column] = True
                elif unit or label in positions:
                    edits = (
                        patches(match, block, positions, label)
                        if unit
                        else patches(match, block, [label], None)
                    )
                    later = onward if unit or label == max(positions) else ()
                    yield _Cell(values, (pair, row, column), pair, match.target, edits, later)

    # For the progress shown. Shortcuts only lower it.
    each = [1 if metric else len(match.contrast(match.target)) for match in matches]
    total = sum(
        count * (2 + len(swept) * len(columns if unit else positions))
        for count, positions in zip(each, chosen, strict=True)
    )

    def trials(cell: _Cell) -> list[Trial]:
        if metric is not None:
            return [Trial(cell.prompt, [Logits()], cell.edits)]
        contrast = matches[cell.pair].contrast(cell.prompt, cell.edits)
        return [_run_on(trial, cell) for trial in contrast] if cell.onward else contrast

    edited = [place for block in swept for place in places(block, None)]
    for pair, (match, positions) in enumerate(zip(matches, chosen, strict=True)):
        check_reach(
            trials(_Cell(targets, (pair,), pair, match.target)), edited, onward or positions, model.blocks
        )

    for cell, results in run_jobs(model, ((cell, trials(cell)) for cell in cells()), total):
        if metric is None:
            cell.values[cell.place] = matches[cell.pair].difference(results)
        else:
            cell.values[cell.place] = sweeps.measured(metric, results, given[cell.pair])

    values = np.where(unchanged, targets[:, None, None], values)
    name = "logit_diff" if metric is None else "metric"
    result = xr.Dataset(
        {
            name: (("pair", "block", axis), values),
            "source": ("pair", sources),
            "target": ("pair", targets),
        },
        {"pair": [str(pair) for pair in given], "block": swept, axis: columns},
    )
    if axis == "position":
        result = result.assign_coords(_position_labels(model, matches, columns))
    result = sweeps.with_recovery(result, {"mlp": "MLP", "writes": "block's writes"}.get(site, site))
    notes = [f"{window} blocks at once"] * (window > 1) + [f"at {position!r}"] * (
        bool(unit) and position is not None
    )
    return result.assign_attrs(note=f"Patched {', '.join(notes)}") if notes else result


def chosen_units(model: Model, kind: sites.SiteKind, units: int | Iterable[int] | None) -> list[int]:
    """The heads or neurons that a sweep is to visit in each block. A kind that is not divided has none."""
    if kind.unit is None:
        if units is not None:
            raise CasebackError(f"The site {kind.name!r} has no heads or neurons. Leave out `units`.")
        return []
    count = model.network.units(kind.name)
    given = range(count) if units is None else plain(units)
    chosen = list(whole_numbers(given if isinstance(given, Iterable) else [given], "`units`"))
    if not chosen or not 0 <= min(chosen) <= max(chosen) < count:
        raise CasebackError(f"`units` must be from 0 to {count - 1} at {kind.name!r}, not {units!r:.60}.")
    refuse_a_mask(chosen, "`units`")
    return chosen


def _run_on(trial: Trial, cell: _Cell) -> Trial:
    """`trial`, with its patches also at the `onward` positions of its answer, which the source gets too."""
    length = len(trial.prompt.ids)
    if not (later := [place for place in trial.locate(cell.onward) if place >= length]):
        return trial

    def extended(edit: Patch) -> Patch:
        source = continued(edit.source, trial.continuation)
        taken = edit.source.locate(edit.source_positions or ())
        taken += [place - length + len(edit.source.ids) for place in later]
        return Patch(edit.site, trial.locate(edit.positions) + later, source, taken)

    return replace(trial, edits=list(map(extended, cell.edits)))


def _position_labels(model: Model, matches: list[Aligned], positions: list[int]) -> dict[str, tuple]:
    tokens = [
        [model.tokens.label(m.target.ids[p]) if p in m.roles else "" for p in positions] for m in matches
    ]
    roles = [[match.roles.get(p, "") for p in positions] for match in matches]
    return {"token": (("pair", "position"), tokens), "role": (("pair", "position"), roles)}
