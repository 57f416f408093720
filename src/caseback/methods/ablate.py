"""Ablation: replace a part's output, and see what the model loses."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from caseback.errors import CasebackError
from caseback.inputs.prompts import is_one_prompt
from caseback.methods import parts, replacements
from caseback.methods.pairs import Aligned, Pair, Pairs, aligned
from caseback.methods.parts import AblationDesign, Indices, Kept, Removal, Sets
from caseback.methods.patch import run_jobs
from caseback.methods.positions import check_reach, located
from caseback.methods.replacements import Peers, Replacement
from caseback.model import arguments
from caseback.model.arguments import Prompts
from caseback.model.model import Model
from caseback.model.reading import ask, scoring, tokenise
from caseback.model.ready import ready
from caseback.network import sites
from caseback.network.conversations import REPLY, ChatPrompt
from caseback.trials import LogProb, Positions, Prompt, Result, Site, Trial
from caseback.trials.values import plain

# The first token's outputs can be hundreds of times the others'. They would swamp a mean, and to replace
# them would upset every head that parks its attention there.
AFTER_FIRST = slice(1, None)
# What an output can be set to, and how a figure's title says so.
WAYS = {
    "mean_by_position": "set to their means by position",
    "resample": "resampled",
    "mean": "set to their means",
    "zero": "set to zero",
}
CIRCUIT_CONTROLS = 5


@dataclass(frozen=True)
class _Item:
    """A prompt or a pair: the trials that measure it intact, and how their results become one number."""

    label: str
    trials: list[Trial]
    measure: Callable[[list[Result]], float]
    match: Aligned | None = None

    @property
    def prompt(self) -> Prompt:
        return self.trials[0].prompt


def ablate(
    model: Model,
    prompts: Prompts | Pairs,
    site: str = "head",
    *,
    answers: str | Sequence[str] | None = None,
    sets: Sets | None = None,
    keep: Kept | None = None,
    blocks: Indices = None,
    units: Indices = None,
    to: str | None = None,
    reference: Prompts | None = None,
    positions: Positions = AFTER_FIRST,
    scored: Positions = AFTER_FIRST,
    verbatim: bool = False,
    controls: int | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Replace the outputs of some parts at `positions` (by default, all but the first), and measure the cost.

    A part is a (block, index) of the `site` "head", "query", "key", "value" or "neuron", or else a block of
    "attention" or "mlp". Each part is ablated in turn, or each of `blocks` and `units`: [prompt, block, head]
    and so on. With `sets`, which are lists of parts, or a dict of such lists by name, a set's parts go
    together: [prompt, set]. With `keep`, every part but those is ablated, which tests a circuit: [prompt].
    As a dict, `keep` gives the positions at which each part is kept.

    `to` says what takes an output's place. It comes from the `reference` prompts, which by default are the
    pairs' targets, or else the prompts themselves.

    - "mean_by_position" is its mean at that position, over the reference prompts of the same length. Use it
      for prompts made from templates, and to reproduce a circuit. It is the default for pairs and for `keep`.
    - "resample" is its value on the pair's target, or on one reference prompt of the same length, drawn by
      `seed`. Use it to ask whether a part carries what differs between the two.
    - "mean" is one mean over all positions. Use it for ordinary text, whose positions have no fixed roles.
      It is the default otherwise. On a template it also erases the structure, and a true circuit fails.
    - "zero" needs no reference, and gives the model states that it never meets. Use it to match a paper.

    For prompts, `loss` is in nats: the mean over the prompt's own `scored` tokens or, with `answers`, minus
    the log-probability of the whole answer. With `verbatim`, no space is put before an answer. For pairs, the
    first axis is `pair`, and `logit_diff` is log p(source answer) − log p(target answer) on the source.
    `baseline` is the intact value, and `cost` is the rise in loss or the fall in difference.

    `control` [..., draw] is the loss or difference with as many random parts in place of a set or of those
    kept; random neurons come from the same blocks. `controls` counts the draws: 5 for `keep`, and else 0.
    """
    ready(model)
    arguments.site(site, sites.parts(), "ablate")
    positions, rng = arguments.positions(positions), np.random.default_rng(arguments.whole(seed, "seed", 0))
    items = _items(model, prompts, answers, arguments.positions(scored), verbatim)
    are_pairs = items[0].match is not None
    if to is None:
        to = "mean_by_position" if are_pairs or keep is not None else "mean"
    if not isinstance(to, str) or to not in WAYS:
        raise CasebackError(
            f"An output can be set to 'mean_by_position', 'resample', 'mean' or 'zero', not {to!r}."
        )
    design = _design(model, site, sets, keep, blocks, units, controls, rng)
    removals = [{}, *design.removals, *design.controls]
    wholes = list(dict.fromkeys(part.whole for removal in removals for part in removal))
    for item in items:
        check_reach(item.trials, wholes, positions, model.blocks)
    replacement = _replacement(model, to, wholes, items, reference, positions, rng)

    def jobs() -> Iterator[tuple[_Item, list[Trial]]]:
        for index, item in enumerate(items):
            for removal in removals:
                yield item, [_ablated(trial, index, removal, replacement, positions) for trial in item.trials]

    done = model.track(run_jobs(model, jobs()), "ablations", len(items) * len(removals))
    values = np.reshape([item.measure(results) for item, results in done], (len(items), -1))
    baseline, measured, drawn = np.split(values, [1, 1 + len(design.removals)], axis=1)
    first, name = ("pair", "logit_diff") if are_pairs else ("prompt", "loss")
    dims, shape = (first, *design.axes), (len(items), *map(len, design.axes.values()))
    result = xr.Dataset(
        {name: (dims, measured.reshape(shape)), "baseline": (first, baseline[:, 0])},
        {first: [item.label for item in items], **design.axes},
    )
    result["cost"] = (result[name] - result.baseline) * (-1 if are_pairs else 1)
    if design.controls:
        result["control"] = (*dims, "draw"), drawn.reshape(*shape, -1)
    return _titled(result, site, to, design.kept)


def predicting(prompt: Prompt, scored: Positions = AFTER_FIRST) -> Trial:
    """A trial whose one read is the log-probability of each of the prompt's `scored` tokens."""
    if scored == REPLY and isinstance(prompt, ChatPrompt) and prompt.opening:
        raise CasebackError(
            f"{prompt.text!r:.80} has no reply to score. Give it as `answers`, or as the assistant's turn."
        )
    places = located(prompt, scored)
    if 0 in places:
        raise CasebackError("Nothing predicts a prompt's first token, so it has no loss. Score from 1 on.")
    return Trial(prompt, [LogProb([prompt.ids[p] for p in places], [p - 1 for p in places])])


def _items(
    model: Model, given: Any, answers: str | Sequence[str] | None, scored: Positions, verbatim: bool
) -> list[_Item]:
    given = list(given) if isinstance(given, Iterator) else given
    if _are_pairs(given):
        if answers is not None or verbatim or scored != AFTER_FIRST:
            raise CasebackError(
                "Pairs bring their own answers. Leave out `answers`, `scored` and `verbatim`."
            )
        return [
            _Item(str(pair), match.contrast(match.source), match.difference, match)
            for pair, match in zip(*aligned(model, given), strict=True)
        ]
    if answers is None:
        trials = [predicting(prompt, scored) for prompt in tokenise(model, given)]
    elif scored not in (AFTER_FIRST, REPLY):
        raise CasebackError("With `answers`, the whole of each answer is scored. Leave out `scored`.")
    else:
        trials = [scoring(question) for question in ask(model, given, answers, verbatim)]
    loss = partial(_loss, np.mean if answers is None else np.sum)
    return [_Item(trial.prompt.text, [trial], loss) for trial in trials]


def _are_pairs(given: object) -> bool:
    """Four texts by themselves are four prompts. As a row of a list, they can only be a pair."""

    def is_named(row: object) -> bool:
        return isinstance(row, Pair) or (isinstance(row, Mapping | pd.DataFrame) and "source_answer" in row)

    def is_row(row: object) -> bool:
        return isinstance(row, tuple | list) and len(row) >= 4 and not is_one_prompt(row)

    rows = plain(given)
    return is_named(given) or (isinstance(rows, Iterable) and any(is_named(r) or is_row(r) for r in rows))


def _loss(reduce: Callable[[np.ndarray], np.floating], results: list[Result]) -> float:
    ((logprobs,),) = results
    return -float(reduce(logprobs))


def _design(
    model: Model,
    kind: str,
    sets: Sets | None,
    keep: Kept | None,
    blocks: Indices,
    units: Indices,
    controls: int | None,
    rng: np.random.Generator,
) -> AblationDesign:
    if sum([sets is not None, keep is not None, blocks is not None or units is not None]) > 1:
        raise CasebackError("`sets`, `keep`, and `blocks` with `units` each choose parts. Give one of them.")
    usual = 0 if keep is None else CIRCUIT_CONTROLS
    draws = usual if controls is None else arguments.whole(controls, "controls", 0)
    if keep is not None:
        return parts.all_but(model, kind, keep, draws, rng)
    if sets is not None:
        return parts.together(model, kind, sets, draws, rng)
    if draws:
        raise CasebackError("In a sweep, the other parts are the controls. Give `controls` with `sets`.")
    return parts.each_in_turn(model, kind, blocks, units)


def _replacement(
    model: Model,
    to: str,
    wholes: list[Site],
    items: list[_Item],
    reference: Prompts | None,
    positions: Positions,
    rng: np.random.Generator,
) -> Replacement:
    matches = [item.match for item in items if item.match]
    if to == "zero":
        return replacements.zeros(model, wholes)
    if to == "resample" and matches and reference is None:
        return replacements.Resampled([replacements.target_donor(match, positions) for match in matches])
    usual = [match.target for match in matches] or [item.prompt for item in items]
    sample = usual if reference is None else tokenise(model, reference)
    if to == "mean":
        is_own = reference is None and not matches
        if is_own and len({p.ids[: i + 1] for p in sample for i in p.locate(positions)}) == 1:
            raise CasebackError(
                "The mean of one position is its own value, so the ablation would change nothing. "
                "Give more prompts, `reference` prompts, or to='zero'."
            )
        return replacements.pooled_means(model, wholes, sample, positions)
    peers = Peers(sample, positions)
    if to == "resample":
        return replacements.Resampled([replacements.random_donor(item.prompt, peers, rng) for item in items])
    peers.require_means([item.prompt for item in items])
    return replacements.PositionMeans(model, wholes, peers, [t for item in items for t in item.trials])


def _ablated(
    trial: Trial, item: int, removal: Removal, replacement: Replacement, positions: Positions
) -> Trial:
    chosen, edits = trial.locate(positions), []
    for site, spared in removal.items():
        kept = set(trial.locate(spared))
        if places := [place for place in chosen if place not in kept]:
            edits.append(replacement.edit(site, item, trial, places))
    return replace(trial, edits=edits)


def _titled(result: xr.Dataset, kind: str, to: str, kept: int | None) -> xr.Dataset:
    """Each measure names its ablation, so that a figure of it says what it shows."""
    ablated = " ".join(word if word.isupper() else word.lower() for word in sites.KINDS[kind].title.split())
    how = f"with {ablated} {WAYS[to]}" + ("" if kept is None else f", keeping {kept:,}")
    measure, change = ("logit difference", "Fall") if "logit_diff" in result else ("loss", "Rise")
    titles = {"cost": f"{change} in {measure}", "control": f"Random control's {measure}"}
    for name in result.data_vars.keys() - {"baseline"}:
        result[name].attrs["long_name"] = f"{titles.get(str(name), measure.capitalize())} {how} (nats)"
    return result if kept is None else result.assign_attrs(kept=kept)
