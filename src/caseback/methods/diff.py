"""Where a fine-tune and its base disagree: on each next token, in their states, and in their weights."""

import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TypeVar

import numpy as np
import torch
import xarray as xr

from caseback.errors import CasebackError, CasebackWarning
from caseback.methods import stamps
from caseback.model import arguments
from caseback.model.arguments import Prompts
from caseback.model.versions import Version, Versions
from caseback.network import memory
from caseback.network.parts import name_of
from caseback.trials import ALL, Activation, Logits, Positions, Prompt, Result, Site, Trial

Item = TypeVar("Item")
IDENTICAL = "The two models have identical weights"
USUAL_BYTES = 1 << 29  # of one model's results, which wait for the other's


def diff(base: Version | None, tuned: Version, prompts: Prompts, *, positions: Positions = ALL) -> xr.Dataset:
    """How a fine-tune differs from its base, when both read the fine-tune's tokens for `prompts`.

    Each model is a Model, a name or a folder. `base` may be None if `tuned` is an adapter, whose weights are
    then held once. Two that are named, and do not fit together, are run one after the other.

    - `kl` [prompt, position]: KL(tuned ‖ base) of the token that follows each position, in nats.
    - `base_top` and `tuned_top` [prompt, position]: each model's likeliest next token, with its probability
      in `base_prob` and `tuned_prob`. `base_loss` and `tuned_loss` are the nats of the real next token.
    - `cosine` [prompt, position, depth]: between the two models' states.
    - `direction` [depth, width]: the mean state of the fine-tune, less that of the base. Each prompt counts
      once. The first token is left out, since its norm would swamp the mean.
    - `weight_change` [part]: ‖tuned − base‖ / ‖base‖. It is missing if the models were run in turn.

    Other positions than `positions`, and those that a prompt lacks, are NaN. The attribute `identical` says
    whether the weights are the same.
    """
    positions, versions = arguments.positions(positions), Versions(base, tuned)
    tokenised = versions.prompts(prompts)
    found = compared(versions, tokenised, [located(prompt, positions) for prompt in tokenised])
    found["direction"] = stamps.stamped(versions.as_given("base"), found.direction)
    if not versions.apart:
        found["weight_change"] = weight_change(versions)
    if is_identical := versions.are_identical:
        warnings.warn(f"{IDENTICAL}. Check that one of them is the fine-tune.", CasebackWarning, stacklevel=2)
    return found.assign_attrs(identical=is_identical)


def located(prompt: Prompt, positions: Positions, continued: int = 0) -> list[int]:
    """`positions` in `prompt`, in order. There must be some."""
    if not (places := sorted(set(prompt.locate(positions, continued)))):
        raise CasebackError(f"{positions!r} selects no position of {prompt.text!r:.60}. Choose others.")
    return places


def weight_change(versions: Versions) -> xr.DataArray:
    """[part]: the size of the change in each part's weights, as a share of the base's."""
    change = versions.weights.change
    coords, title = {"part": list(map(name_of, change))}, "Change in the weights (share of their norm)"
    return xr.DataArray(list(change.values()), coords, "part", attrs={"long_name": title})


def compared(versions: Versions, prompts: Sequence[Prompt], places: Sequence[list[int]]) -> xr.Dataset:
    """What `diff` gives of outputs and states, at each prompt's own `places`."""
    depths = versions["tuned"].network.require("state")
    sites, width = (
        [Site("state", depth) for depth in depths],
        versions["tuned"].network.width(Site("state", 0)),
    )
    trials = [
        Trial(prompt, [Logits(None, at), *(Activation(site, at) for site in sites)])
        for prompt, at in zip(prompts, places, strict=True)
    ]
    shape, filled = (len(prompts), max(len(prompt.ids) for prompt in prompts)), sum(map(len, places))
    found: dict[str, np.ndarray] = {}
    shift, shifted, row = np.zeros((len(depths), width)), 0, 0
    sizes = [len(at) * (versions.vocabulary + shift.size) for at in places]
    for some in in_memory(versions, trials, sizes):
        of_tuned = list(versions["tuned"].run(some))
        for of_base in versions["base"].run(some):
            values, moved = _one_prompt(of_base, of_tuned.pop(0), prompts[row].ids, places[row])
            for name, measured in values.items():
                if name not in found:
                    found[name] = arguments.padded((*shape, *measured.shape[1:]), filled * measured[0].size)
                found[name][row, places[row]] = measured
            if len(moved):
                shift, shifted = shift + moved.mean(0), shifted + 1
            row += 1
    ids = np.array([[*prompt.ids, *[np.nan] * (shape[1] - len(prompt.ids))] for prompt in prompts])
    labels = {name: _labels(versions, found[name]) for name in ("base_top", "tuned_top")}
    axes = ("prompt", "position", "depth")
    variables = {name: (axes[: values.ndim], values) for name, values in (found | labels).items()}
    coords = {"prompt": [prompt.text for prompt in prompts], "position": range(shape[1]), "depth": depths}
    result = xr.Dataset(variables, coords).assign_coords(token=(axes[:2], _labels(versions, ids)))
    result.kl.attrs["long_name"] = "KL of the fine-tune from its base (nats)"
    result.cosine.attrs["long_name"] = "Cosine of the two models' states"
    return result.assign(direction=(("depth", "width"), (shift / max(shifted, 1)).astype(np.float32)))


def in_memory(versions: Versions, items: Sequence[Item], sizes: Sequence[int]) -> Iterator[list[Item]]:
    """Runs of `items` whose `sizes`, in numbers, can be held. Models that take turns take few of them."""
    spare = memory.free_bytes("cpu") / 4
    room = (spare if versions.apart else min(spare, USUAL_BYTES)) / 4
    some: list[Item] = []
    total = 0
    for item, size in zip(items, sizes, strict=True):
        if some and total + size > room:
            yield some
            some, total = [], 0
        some.append(item)
        total += size
    yield some


def log_probabilities(logits: np.ndarray) -> torch.Tensor:
    """[position, token], on the CPU."""
    return torch.from_numpy(logits).log_softmax(-1)


def divergence(wanted: torch.Tensor, got: torch.Tensor) -> np.ndarray:
    """[position]: KL(wanted ‖ got), from their log-probabilities. Rounding cannot take it below zero."""
    return (wanted - got).mul_(wanted.exp()).sum(-1).clamp_min(0).numpy()


def _one_prompt(
    base: Result, tuned: Result, ids: tuple[int, ...], places: list[int]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each variable [place, ...], and the states' change [place, depth, width] after the first token."""
    outputs = {"base": log_probabilities(base[0]), "tuned": log_probabilities(tuned[0])}
    values = {"kl": divergence(outputs["tuned"], outputs["base"])}
    following = [ids[place + 1] for place in places if place + 1 < len(ids)]
    for side, logprobs in outputs.items():
        held, losses = logprobs.numpy(), np.full(len(places), np.nan)
        losses[: len(following)] = -held[range(len(following)), following]
        values |= {
            f"{side}_top": held.argmax(-1),
            f"{side}_prob": np.exp(held.max(-1)),
            f"{side}_loss": losses,
        }
    before, after = (np.stack(result[1:], axis=1).astype(np.float64) for result in (base, tuned))
    lengths = np.linalg.norm(before, axis=-1) * np.linalg.norm(after, axis=-1)
    is_same = (before == after).all(-1)  # A token for padding may have a state of zeros.
    values["cosine"] = np.where(is_same, 1, (before * after).sum(-1) / np.maximum(lengths, 1e-30))
    return values, (after - before)[np.array(places) > 0]


def _labels(versions: Versions, ids: np.ndarray) -> np.ndarray:
    """Text for `ids`, and none for NaN."""
    labels, is_there = np.full(ids.shape, "", dtype=object), ~np.isnan(ids)
    labels[is_there] = list(map(cache(versions.tokens.label), ids[is_there].astype(int).tolist()))
    return labels
