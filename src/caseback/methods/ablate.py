"""Ablation: set a part's output to its mean or to zero, and see what the model loses."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.model import arguments
from caseback.model.model import Model
from caseback.model.reading import Prompts, ask, scoring, tokenise
from caseback.network import sites
from caseback.trials import Activation, Edit, LogProb, Positions, Prompt, Replace, Site, Trial
from caseback.trials.places import checked_positions
from caseback.trials.values import is_whole, plain

# The first token's outputs can be hundreds of times the others'. They would swamp a mean, and to replace
# them would upset every head that parks its attention there.
AFTER_FIRST = slice(1, None)
Part = int | tuple[int, int]  # a block, or (block, head)


def ablate(
    model: Model,
    prompts: Prompts,
    site: str = "head",
    *,
    answers: str | Sequence[str] | None = None,
    sets: Iterable[Iterable[Part]] | None = None,
    to: str = "mean",
    reference: Prompts | None = None,
    positions: Positions = AFTER_FIRST,
    scored: Positions = AFTER_FIRST,
    verbatim: bool = False,
) -> xr.Dataset:
    """Ablate each "head" in turn, [prompt, block, head], or each "attention" or "mlp", [prompt, block].

    With `sets`, each a list of (block, head) or of blocks, a set's parts go together: [prompt, set].
    Outputs at `positions` (by default, all but the first) are set `to` "zero", or to their "mean" over those
    positions of the `reference` prompts (by default, of `prompts`).

    `loss` is in nats: the mean over the prompt's own `scored` tokens or, with `answers`, minus the
    log-probability of the whole answer. `baseline` [prompt] is the intact loss; `cost` is the rise from it.
    With `verbatim`, no space is put before an answer.
    """
    model.keep_up()
    arguments.site(site, sites.parts(), "ablate")
    if not isinstance(to, str) or to not in ("mean", "zero"):
        raise CasebackError(f"An output can be set to 'mean' or 'zero', not {to!r}.")
    positions, scored = checked_positions(positions), checked_positions(scored)
    groups, axes = _groups(model, site, sets)
    if answers is None:
        intact = [predicting(prompt, scored) for prompt in tokenise(model, prompts)]
    else:
        intact = [scoring(question) for question in ask(model, prompts, answers, verbatim)]
    for trial in intact:
        _located(trial.prompt, positions, len(trial.continuation))
    own = [trial.prompt for trial in intact]
    parts = [part for group in groups for part in group]
    if to == "zero":
        values = {part: np.zeros_like(v) for part, v in mean_outputs(model, own[0], parts, 0).items()}
    else:
        sample = own if reference is None else tokenise(model, reference)
        if reference is None and len({p.ids[: i + 1] for p in own for i in p.locate(positions)}) == 1:
            raise CasebackError(
                "The mean of one position is its own value, so the ablation would change nothing. "
                "Give more prompts, `reference` prompts, or to='zero'."
            )
        values = mean_outputs(model, sample, parts, positions)
    variants = [[], *(ablation(values, group, positions) for group in groups)]
    trials = (Trial(t.prompt, t.reads, edits, t.continuation) for t in intact for edits in variants)
    reduce = np.mean if answers is None else np.sum
    losses = np.reshape([-float(reduce(logprobs)) for (logprobs,) in model.run(trials)], (len(own), -1))
    result = xr.Dataset(
        {
            "loss": (("prompt", *axes), losses[:, 1:].reshape(len(own), *map(len, axes.values()))),
            "baseline": ("prompt", losses[:, 0]),
        },
        {"prompt": [prompt.text for prompt in own], **axes},
    )
    return result.assign(cost=result.loss - result.baseline)


def mean_outputs(
    model: Model, prompts: Prompts, parts: Iterable[Site], positions: Positions = AFTER_FIRST
) -> dict[Site, np.ndarray]:
    """Each site's mean output [width] over `positions` of `prompts`, which are streamed."""
    columns = {site: model.network.columns(site) for site in parts}
    wholes = list(dict.fromkeys(site.whole for site in columns))
    tokenised = map(model.prompt, arguments.prompts(prompts))
    trials = (Trial(p, [Activation(whole, _located(p, positions)) for whole in wholes]) for p in tokenised)
    totals: dict[Site, np.ndarray] = {}
    count = 0
    for result in model.run(trials):
        count += len(result[0])
        for whole, outputs in zip(wholes, result, strict=True):
            totals[whole] = totals.get(whole, 0) + outputs.sum(0, dtype=np.float64)
    return {site: (totals[site.whole][own] / count).astype(np.float32) for site, own in columns.items()}


def ablation(
    values: Mapping[Site, np.ndarray], parts: Iterable[Site], positions: Positions = AFTER_FIRST
) -> list[Edit]:
    """The edits that set `parts` to their `values`, for trials with a measure of their own."""
    return [Replace(site, positions, values[site]) for site in parts]


def predicting(prompt: Prompt, scored: Positions = AFTER_FIRST) -> Trial:
    """A trial whose one read is the log-probability of each of the prompt's `scored` tokens."""
    places = _located(prompt, scored)
    if 0 in places:
        raise CasebackError("Nothing predicts a prompt's first token, so it has no loss. Score from 1 on.")
    return Trial(prompt, [LogProb([prompt.ids[p] for p in places], [p - 1 for p in places])])


def _located(prompt: Prompt, positions: Positions, continued: int = 0) -> list[int]:
    if not (places := prompt.locate(positions, continued)):
        raise CasebackError(
            f"{prompt.text!r} has no token at {positions}. Lengthen the prompt, or choose other positions."
        )
    return places


def _groups(
    model: Model, kind: str, sets: Iterable[Iterable[Part]] | None
) -> tuple[list[list[Site]], dict[str, list]]:
    """The sites of each ablation, and the axes along which the ablations lie."""
    blocks = model.network.require(kind)
    unit = sites.KINDS[kind].unit
    if sets is None and unit:
        units = list(range(model.network.units(kind)))
        return [[Site(kind, block, one)] for block in blocks for one in units], {"block": blocks, unit: units}
    if sets is None:
        return [[Site(kind, block)] for block in blocks], {"block": blocks}
    form = "[[(0, 1), (1, 2)], [(1, 0)]]" if unit else "[[0, 1], [2]]"
    misshapen = CasebackError(f"`sets` must be lists of one or more parts each, such as {form}.")

    def site(part: Part) -> Site:
        place = np.array(plain(part), dtype=object)
        if place.shape != ((2,) if unit else ()) or not all(map(is_whole, place.flat)):
            raise misshapen
        return Site(kind, *map(int, place.flat))

    try:
        groups = [[site(part) for part in parts] for parts in sets]
    except TypeError:
        raise misshapen from None
    if not groups or not all(groups):
        raise misshapen
    return groups, {"set": [" ".join(map(_name, group)) for group in groups]}


def _name(site: Site) -> str:
    """Such as "3" for a block's part, and "3.1" for one of its heads."""
    return str(site.level) if site.head is None else f"{site.level}.{site.head}"
