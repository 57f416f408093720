"""Worlds for the study diff: fine-tunes of a tiny random model, whose changes are known."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import caseback
from calibration.known import Expected, World
from calibration.running import analysed, quick_plan
from calibration.worlds.wired import llama, tokenizer
from caseback.claims.findings import Finding
from caseback.planning import catalogue
from caseback.store.setup import Setup

PLACE, DIRECTION = ("diff.sufficient", "diff.necessary"), ("diff.added", "diff.removed")
Change = Callable[[Any, torch.Generator], None]


def noise(size: float, within: str, network: Any, rng: torch.Generator) -> None:
    """In each weight whose name has `within`."""
    for name, weight in network.named_parameters():
        if within in name:
            weight.data += size * torch.randn(weight.shape, generator=rng)


def one_block(network: Any, rng: torch.Generator) -> None:
    """A real fine-tune leaves no weight quite as it was."""
    noise(0.3, "layers.1.", network, rng)
    noise(0.002, "", network, rng)


def one_direction(network: Any, rng: torch.Generator) -> None:
    """The last MLP adds the same vector at every token."""
    network.model.layers[-1].mlp.down_proj.bias.data += 8 * torch.randn(32, generator=rng)
    noise(0.002, "", network, rng)


def overconfident(network: Any, _: torch.Generator) -> None:
    """Every logit is three times as large."""
    network.model.norm.weight.data *= 3


def compared(change: Change, seed: int, blocks: int = 4) -> dict[str, Finding]:
    """The findings on a base, and on a copy of it after the `change`."""
    base = llama(seed, spread=0.15, mlp_bias=True, num_hidden_layers=blocks)
    change(tuned := copy.deepcopy(base), torch.Generator().manual_seed(seed))
    plan = quick_plan("diff", seed)
    setup = Setup(plan.studies["diff"], models={"base": caseback.load(base, tokenizer())})
    captured = catalogue.find("diff").capture(caseback.load(tuned, tokenizer()), setup)
    return analysed("diff", plan, {"diff": captured})


def _all(claims: tuple[str, ...], verdict: Expected) -> dict[str, Expected]:
    return dict.fromkeys(claims, verdict)


_world = partial(World, runs=10, slow=True)
WORLDS = [
    _world(
        "mechanism",
        "a change in one block, and faint noise in all",
        partial(compared, one_block),
        _all(PLACE, "supported"),
    ),
    _world(
        "mechanism",
        "one added direction, and faint noise in every weight",
        partial(compared, one_direction),
        _all(DIRECTION, "supported"),
    ),
    _world(
        "mechanism",
        "faint noise in one block, which does no harm and is too small to place",
        partial(compared, partial(noise, 0.003, "layers.1.")),
        {"diff.harmless": "supported"} | _all(PLACE + DIRECTION, "untestable"),
    ),
    _world(
        "impostor",
        "a large change in every weight",
        partial(compared, partial(noise, 0.04, ""), blocks=8),
        _all(PLACE + DIRECTION, "not supported"),
    ),
    _world(
        "impostor",
        "overconfidence, which keeps every likeliest token",
        partial(compared, overconfident),
        _all((*DIRECTION, "diff.harmless"), "refuted"),
    ),
]
