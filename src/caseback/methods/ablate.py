"""Ablation: replace a part's output, and see what the model loses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.methods import parts, replacements
from caseback.methods.features import ablation
from caseback.methods.pairs import Pairs
from caseback.methods.parts import AblationDesign, Indices, Kept, Removal, Sets
from caseback.methods.positions import check_reach
from caseback.methods.replacements import Replacement
from caseback.methods.scored import AFTER_FIRST, Scored, scored_items
from caseback.methods.substitutes import Substitute
from caseback.methods.sweeps import run_jobs
from caseback.model import arguments
from caseback.model.arguments import Prompts
from caseback.model.model import Model
from caseback.model.reading import tokenise
from caseback.model.ready import ready
from caseback.network import sites
from caseback.sparse.features import Features
from caseback.trials import Positions, Site, Trial

# What an output can be set to, and how a figure's title says so.
WAYS = {
    "mean_by_position": "set to their means by position",
    "resample": "resampled",
    "mean": "set to their means",
    "zero": "set to zero",
}
CIRCUIT_CONTROLS = 5


def ablate(
    model: Model,
    prompts: Prompts | Pairs,
    site: str | Features = "head",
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

    With `Features` as the site, a part is a feature's index, and `to` is "zero" by default. Random features
    are drawn in proportion to how far their ablation would move the site at the set's own positions.
    """
    ready(model)
    if not isinstance(site, Features):
        arguments.site(site, sites.parts(), "ablate")
    elif blocks is not None:
        raise CasebackError("Features are at one site. Leave out `blocks`, and choose them with `units`.")
    positions, rng = arguments.positions(positions), np.random.default_rng(arguments.whole(seed, "seed", 0))
    items = scored_items(model, prompts, answers, arguments.positions(scored), verbatim)
    are_pairs = items[0].match is not None
    if to is None:
        usual = "mean_by_position" if are_pairs or keep is not None else "mean"
        to = "zero" if isinstance(site, Features) else usual
    if not isinstance(to, str) or to not in WAYS:
        raise CasebackError(
            f"An output can be set to 'mean_by_position', 'resample', 'mean' or 'zero', not {to!r}."
        )
    draws = _draws(sets, keep, blocks is not None or units is not None, controls)
    substitute = Substitute(
        to, items, None if reference is None else tokenise(model, reference), positions, rng
    )
    if isinstance(site, Features):
        axes, _, kept = choice = ablation.chosen(site, sets, keep, units)
        values, title = ablation.ablated(model, site, choice, draws, substitute), "Features"
    else:
        if keep is not None:
            design = parts.all_but(model, site, keep, draws, rng)
        elif sets is not None:
            design = parts.together(model, site, sets, draws, rng)
        else:
            design = parts.each_in_turn(model, site, blocks, units)
        axes, kept, title = design.axes, design.kept, sites.KINDS[site].title
        values = _measured(model, design, substitute)
    baseline, measured, drawn = np.split(values, [1, 1 + (values.shape[1] - 1) // (1 + draws)], axis=1)
    first, name = ("pair", "logit_diff") if are_pairs else ("prompt", "loss")
    dims, shape = (first, *axes), (len(items), *map(len, axes.values()))
    result = xr.Dataset(
        {name: (dims, measured.reshape(shape)), "baseline": (first, baseline[:, 0])},
        {first: [item.label for item in items], **axes},
    )
    result["cost"] = (result[name] - result.baseline) * (-1 if are_pairs else 1)
    if draws:
        result["control"] = (*dims, "draw"), drawn.reshape(*shape, -1)
    return _titled(result, title, to, kept)


def _draws(sets: Sets | None, keep: Kept | None, is_narrowed: bool, controls: int | None) -> int:
    if sum([sets is not None, keep is not None, is_narrowed]) > 1:
        raise CasebackError("`sets`, `keep`, and `blocks` with `units` each choose parts. Give one of them.")
    usual = 0 if keep is None else CIRCUIT_CONTROLS
    draws = usual if controls is None else arguments.whole(controls, "controls", 0)
    if draws and sets is None and keep is None:
        raise CasebackError("In a sweep, the other parts are the controls. Give `controls` with `sets`.")
    return draws


def _measured(model: Model, design: AblationDesign, substitute: Substitute) -> np.ndarray:
    """[item, run]: the measure intact, then for each removal, and then for each control."""
    items, positions, removals = (
        substitute.items,
        substitute.positions,
        [{}, *design.removals, *design.controls],
    )
    wholes = list(dict.fromkeys(part.whole for removal in removals for part in removal))
    for item in items:
        check_reach(item.trials, wholes, positions, model.blocks)
    replacement = _replacement(model, wholes, substitute)

    def jobs() -> Iterator[tuple[Scored, list[Trial]]]:
        for index, item in enumerate(items):
            for removal in removals:
                yield item, [_ablated(trial, index, removal, replacement, positions) for trial in item.trials]

    done = model.track(run_jobs(model, jobs()), "ablations", len(items) * len(removals))
    return np.reshape([item.measure(results) for item, results in done], (len(items), -1))


def _replacement(model: Model, wholes: list[Site], substitute: Substitute) -> Replacement:
    if substitute.to == "zero":
        return replacements.zeros(model, wholes)
    if substitute.to == "resample":
        return replacements.Resampled(substitute.donors())
    if substitute.to == "mean":
        return replacements.pooled_means(model, wholes, substitute.pool(), substitute.positions)
    trials = [trial for item in substitute.items for trial in item.trials]
    return replacements.PositionMeans(model, wholes, substitute.peers(), trials)


def _ablated(
    trial: Trial, item: int, removal: Removal, replacement: Replacement, positions: Positions
) -> Trial:
    chosen, edits = trial.locate(positions), []
    for site, spared in removal.items():
        kept = set(trial.locate(spared))
        if places := [place for place in chosen if place not in kept]:
            edits.append(replacement.edit(site, item, trial, places))
    return replace(trial, edits=edits)


def _titled(result: xr.Dataset, title: str, to: str, kept: int | None) -> xr.Dataset:
    """Each measure names its ablation, so that a figure of it says what it shows."""
    ablated = " ".join(word if word.isupper() else word.lower() for word in title.split())
    how = f"with {ablated} {WAYS[to]}" + ("" if kept is None else f", keeping {kept:,}")
    measure, change = ("logit difference", "Fall") if "logit_diff" in result else ("loss", "Rise")
    titles = {"cost": f"{change} in {measure}", "control": f"Random control's {measure}"}
    for name in result.data_vars.keys() - {"baseline"}:
        result[name].attrs["long_name"] = f"{titles.get(str(name), measure.capitalize())} {how} (nats)"
    return result if kept is None else result.assign_attrs(kept=kept)
