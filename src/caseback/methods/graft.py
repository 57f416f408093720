"""Which parts carry a fine-tune's change: move each into the base, and see how much of the change follows."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from caseback.errors import CasebackError, CasebackWarning, UnsupportedError
from caseback.methods.diff import IDENTICAL, in_memory, located
from caseback.methods.grafting import Grafts
from caseback.model import arguments, reading
from caseback.model.arguments import Prompts
from caseback.model.versions import Version, Versions, for_both
from caseback.network import sites
from caseback.network.network import Network
from caseback.network.parts import BLOCK, ENDS, Part, name_of
from caseback.trials import ALL, Logits, Positions, Site, Trial
from caseback.trials.places import checked_site

KINDS = (BLOCK, "state", *sites.writes(), "head")
LEAST_GAP = 1e-5  # in nats. Below it, a share would be one of rounding errors.


def graft(
    base: Version | None,
    tuned: Version,
    prompts: Prompts,
    answers: str | Sequence[str] | None = None,
    site: str = "mlp",
    weights: bool = False,
    *,
    reverse: bool = False,
    blocks: int | Iterable[int] | None = None,
    parts: Iterable[Part | tuple] | None = None,
    positions: Positions = ALL,
    scored: Positions = -1,
) -> xr.Dataset:
    """Move each part's activations, or its `weights`, from the fine-tune into the base, or in `reverse`.

    The models are given as for `diff`. `site` is "block" (all its writes), "attention", "mlp" or "state" (a
    block's output), for [prompt, block]; "head", for [prompt, block, head]; or "ends", for [prompt, part]:
    the embedding, the final norm and the unembedding, which are always moved as weights. `parts` moves one
    set together instead, for [prompt], as in [("mlp", 3), ("head", 5, 0), "final norm"].

    `grafted` is the log-probability of the whole answer. With no `answers`, it is the mean over the `scored`
    positions of −KL(donor ‖ grafted), of the next token. `base` and `tuned` [prompt] are the two models' own
    scores. `recovery` is 0 at the receiver's and 1 at the donor's, and `overall` is that of the summed
    scores. Activations are moved at `positions`, and by default in the answer too.
    """
    weights, reverse = arguments.switch(weights, "weights"), arguments.switch(reverse, "reverse")
    site, positions = arguments.site(site, [*KINDS, "ends"], "graft"), arguments.positions(positions)
    if weights and positions != ALL:
        raise CasebackError("Weights act at every position. Leave out `positions`, or graft activations.")
    if blocks is not None and (parts is not None or site == "ends"):
        raise CasebackError("`blocks` narrows a sweep over blocks. Leave it out with `parts` or the ends.")
    versions = Versions(base, tuned)
    trials, labels = _trials(versions, prompts, answers, arguments.positions(scored))
    sets, axes = _sets(versions["tuned"].network, site, blocks, parts, weights)
    if versions.are_identical and not (versions["base"].in_force or versions["tuned"].in_force):
        raise CasebackError(f"{IDENTICAL}, so there is nothing to graft. Give a fine-tune and its base.")
    lent = [[part for part in one if weights or part in ENDS] for one in sets]
    moved = [[] if weights else _sites(versions["tuned"].network, one) for one in sets]
    if any(lent):
        versions.weights  # noqa: B018 (Models that take turns are refused before either is run.)
    read = [one for several in moved for one in several]
    per_token = _numbers_held(versions["tuned"].network, read, any(lent))
    sizes = [
        len(t.ids) * per_token + len(t.locate(t.reads[0].positions)) * versions.vocabulary for t in trials
    ]
    found = []
    for some in in_memory(versions, trials, sizes):
        grafts = Grafts(versions, some, reverse, read, positions)
        if any(lent):
            jobs = versions["base"].track(list(zip(lent, moved, strict=True)), "grafts")
            scores = [*(grafts.of_weights(*job) for job in jobs), grafts.receiver]
        else:
            scores = list(grafts.of_activations([*moved, []]))
        found.append([*scores, grafts.donor])
    *grafted, receiver, donor = np.concatenate(found, axis=1)
    values = np.transpose(grafted).reshape(len(trials), *map(len, axes.values()))
    values[:, np.array([not one for one in sets]).reshape(values.shape[1:])] = np.nan
    result = _with_recovery(xr.DataArray(values, axes | labels, ("prompt", *axes)), receiver, donor, reverse)
    what = (
        "the set" if parts is not None else {"mlp": "each MLP", "ends": "each end"}.get(site, f"each {site}")
    )
    how = f"{'weights' if weights or site == 'ends' else 'activations'} of {what}"
    title = (
        f"{'Undone by the base' if reverse else 'Recovered by the fine-tune'}'s {how} (share of the change)"
    )
    for name in ("recovery", "overall"):
        result[name].attrs["long_name"] = title
    return result if parts is None else result.assign_attrs(note=", ".join(map(name_of, sets[0])))


def _trials(
    versions: Versions, prompts: Prompts, answers: str | Sequence[str] | None, scored: Positions
) -> tuple[list[Trial], dict[str, object]]:
    if answers is None:
        trials = [
            Trial(prompt, [Logits(None, located(prompt, scored))]) for prompt in versions.prompts(prompts)
        ]
        return trials, {"prompt": [trial.prompt.text for trial in trials]}
    if scored != -1:
        raise CasebackError("An answer is scored at its own tokens. Leave out `scored`, or `answers`.")
    asked = reading.ask(versions["tuned"], prompts, answers)
    trials = [reading.scoring(replace(one, prompt=for_both(one.prompt))) for one in asked]
    said = [versions.tokens.text(one.answer) for one in asked]
    return trials, {"prompt": [one.prompt.text for one in asked], "answer": ("prompt", said)}


def _sets(
    network: Network, site: str, blocks: object, parts: object, weights: bool
) -> tuple[list[list[Part]], dict[str, Sequence]]:
    """The sets of parts to graft, and the axes along which they lie. A missing head's set is empty."""
    if parts is not None:
        is_one = isinstance(parts, str | Site) or not isinstance(parts, Iterable)
        given = [parts] if is_one else list(parts)  # type: ignore[call-overload]
        if not given:
            raise CasebackError("`parts` is empty. Name some, as in [('mlp', 3), 'final norm'].")
        return [list(dict.fromkeys(_checked(network, part, weights) for part in given))], {}
    if site == "ends":
        return [[end] for end in ENDS], {"part": list(ENDS)}
    swept = arguments.levels(
        blocks, list(range(network.depth)) if site in KINDS[:2] else network.require(site)
    )
    if site != "head":
        offset = int(site == "state")  # A block's output is the depth after it.
        return [[_checked(network, Site(site, block + offset), weights)] for block in swept], {"block": swept}
    heads = range(network.units("head"))
    cells = [
        (Site(site, block, head), network.place(Site(site, block)).units) for block in swept for head in heads
    ]
    return [[one] if one.units[0] < count else [] for one, count in cells], {"block": swept, "head": heads}


def _checked(network: Network, part: object, weights: bool) -> Part:
    if isinstance(part, str) and part in ENDS:
        return part
    if not isinstance(part, tuple) or not part or part[0] not in KINDS:
        raise CasebackError(
            f"{part!r:.60} is not a part. Give one such as ('block', 3), ('mlp', 3) or ('head', 3, 0), or "
            f"one of {', '.join(map(repr, ENDS))}."
        )
    site = checked_site(part)
    if weights and site.kind == "state":
        raise CasebackError("A state has no weights. Use 'block' for all those of a block.")
    if site.kind != BLOCK:
        network.columns(site)
    elif site.units or site.level not in range(network.depth):
        raise CasebackError(f"There is no block {part[1:]}. Give one from 0 to {network.depth - 1}.")
    return site


def _sites(network: Network, parts: Sequence[Part]) -> list[Site]:
    """Where the activations of `parts` are."""
    found: list[Site] = []
    for part in (part for part in parts if isinstance(part, Site)):
        if not (own := network.writes(part.level) if part.kind == BLOCK else [part]):
            raise UnsupportedError(f"The writes of block {part.level} were not found. Graft its weights.")
        found += own
    return found


def _numbers_held(network: Network, read: Sequence[Site], with_states: bool) -> int:
    states = [Site("state", 0)] * (network.depth + 1) * with_states
    return sum(map(network.width, [*{site.whole for site in read}, *states]))


def _with_recovery(grafted: xr.DataArray, start: np.ndarray, goal: np.ndarray, reverse: bool) -> xr.Dataset:
    receiver, donor = xr.DataArray(start, dims="prompt"), xr.DataArray(goal, dims="prompt")
    gap, gained = donor - receiver, grafted - receiver
    if (alike := abs(gap) < LEAST_GAP).any():
        warnings.warn(
            f"The two models score {int(alike.sum())} of the {gap.size} prompts alike, so their recovery "
            "is NaN. Use caseback.diff to find prompts on which they differ.",
            CasebackWarning,
            stacklevel=3,
        )
    overall = gained.sum("prompt", skipna=False) / gap.sum().where(abs(gap.sum()) >= LEAST_GAP)
    base, tuned = (donor, receiver) if reverse else (receiver, donor)
    recovery = gained / gap.where(~alike)
    return xr.Dataset(
        {"recovery": recovery, "overall": overall, "grafted": grafted, "base": base, "tuned": tuned}
    )
