"""Ablation: set a part's output to its mean or to zero, and see what the model loses."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.model.model import Model
from caseback.model.reading import Prompts, ask, listed, scoring
from caseback.trials import Activation, Edit, LogProb, Positions, Prompt, Replace, Site, Trial

# The first token's outputs can be hundreds of times the others'. They would swamp a mean, and to replace
# them would upset every head that parks its attention there.
AFTER_FIRST = slice(1, None)
SITES = ("head", "attention", "mlp")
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
) -> xr.Dataset:
    """Ablate each "head" in turn, [prompt, block, head], or each "attention" or "mlp", [prompt, block].

    With `sets`, each a list of (block, head) or of blocks, a set's parts go together: [prompt, set].
    Outputs at `positions` (by default, all but the first) are set `to` "zero", or to their "mean" over those
    positions of the `reference` prompts (by default, of `prompts`).

    `loss` is in nats: the mean over the prompt's own `scored` tokens or, with `answers`, minus the
    log-probability of the whole answer. `baseline` [prompt] is the intact loss; `cost` is the rise from it.
    """
    if site not in SITES:
        raise CasebackError(f"There is no site {site!r} to ablate. Use one of {', '.join(SITES)}.")
    if to not in ("mean", "zero"):
        raise CasebackError(f"An output can be set to 'mean' or 'zero', not {to!r}.")
    groups, axes = _groups(model, site, sets)
    if answers is None:
        intact = [predicting(model.prompt(prompt), scored) for prompt in listed(prompts)]
    else:
        intact = [scoring(question) for question in ask(model, prompts, answers)]
    for trial in intact:
        _located(trial.prompt, positions, len(trial.continuation))
    own = [trial.prompt for trial in intact]
    sites = [part for group in groups for part in group]
    if to == "zero":
        values = {part: np.zeros_like(v) for part, v in mean_outputs(model, own[0], sites, 0).items()}
    else:
        sample = own if reference is None else [model.prompt(prompt) for prompt in listed(reference)]
        if reference is None and len({p.ids[: i + 1] for p in own for i in p.locate(positions)}) == 1:
            raise CasebackError(
                "The mean of one position is its own value, so the ablation would change nothing. "
                "Give more prompts, `reference` prompts, or to='zero'."
            )
        values = mean_outputs(model, sample, sites, positions)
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
    model: Model, prompts: Prompts, sites: Iterable[Site], positions: Positions = AFTER_FIRST
) -> dict[Site, np.ndarray]:
    """Each site's mean output [width] over `positions` of `prompts`, which are streamed."""
    columns = {site: model.network.columns(site) for site in sites}
    wholes = list(dict.fromkeys(site.whole for site in columns))
    tokenised = map(model.prompt, listed(prompts))
    trials = (Trial(p, [Activation(whole, _located(p, positions)) for whole in wholes]) for p in tokenised)
    totals: dict[Site, np.ndarray] = {}
    count = 0
    for result in model.run(trials):
        count += len(result[0])
        for whole, outputs in zip(wholes, result, strict=True):
            totals[whole] = totals.get(whole, 0) + outputs.sum(0, dtype=np.float64)
    return {site: (totals[site.whole][own] / count).astype(np.float32) for site, own in columns.items()}


def ablation(
    values: Mapping[Site, np.ndarray], sites: Iterable[Site], positions: Positions = AFTER_FIRST
) -> list[Edit]:
    """The edits that set `sites` to their `values`, for trials with a measure of their own."""
    return [Replace(site, positions, values[site]) for site in sites]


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
    if sets is None and kind == "head":
        heads = list(range(model.heads))
        return [[Site(kind, b, h)] for b in blocks for h in heads], {"block": blocks, "head": heads}
    if sets is None:
        return [[Site(kind, block)] for block in blocks], {"block": blocks}
    form = "[[(0, 1), (1, 2)], [(1, 0)]]" if kind == "head" else "[[0, 1], [2]]"
    misshapen = CasebackError(f"`sets` must be lists of one or more parts each, such as {form}.")

    def site(part: Part) -> Site:
        place = np.array(part, dtype=object)
        if place.shape != ((2,) if kind == "head" else ()) or not all(
            isinstance(i, Integral) for i in place.flat
        ):
            raise misshapen
        return Site(kind, *map(int, place.flat))

    try:
        groups = [[site(part) for part in parts] for parts in sets]
    except TypeError:
        raise misshapen from None
    if not groups or not all(groups):
        raise misshapen
    names = [" ".join(".".join(str(i) for i in s[1:] if i is not None) for s in group) for group in groups]
    return groups, {"set": names}
