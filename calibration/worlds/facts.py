"""Worlds for `facts`: a look-up of its own for each relation, planted as recoveries on the study's pairs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import xarray as xr
from scipy import special

from calibration import patching, running
from calibration.known import Expected, World
from caseback.claims.findings import Finding
from caseback.methods.pairs import ROLES
from caseback.store.setup import Setup
from caseback.studies.facts.choices import Choices
from caseback.studies.facts.design import Settings

HEADS = 4
RELATIONS = "capitals", "languages", "past tenses"
POOLED = "facts.attention_moves", "facts.mlp_computes", "facts.first_block", "facts.bottleneck"


@dataclass(frozen=True)
class Lookup:
    """One relation's mean recoveries. Places count blocks from its `handoff`."""

    handoff: int = 5
    ramp: float = 0.1  # the blocks over which the odds that the fact has moved grow by e
    held: float = 0.95  # by the subject, before the fact moves
    arrived: float = 1  # at the last token after that, until the final block
    attention: int = 0  # where it peaks
    mlp: tuple[int, float] = 2, 0.6  # where the window peaks, and how high
    first: float = 0.97
    head: int = 1  # the mover's number, in attention's block
    mover: float = 0.8
    kept: float = 0.05  # the share of the answers that survive without it
    spared: float = 1  # and without any other head
    donor: float = 0.5  # a third subject's share of each recovery


def captured(
    setup: Setup, lookups: Mapping[str, Lookup], blocks: int = 14, spread: float = 0.06, wrong: int = 0
) -> xr.Dataset:
    """A capture in which subjects and wordings scatter each recovery by `spread`."""
    rng, made = setup.rng("world"), patching.layout_of(setup, wrong)
    made = made.assign_coords(
        block=range(blocks), role=list(ROLES), head_block=range(blocks), head=range(HEADS)
    )
    choices, members = Choices(made, setup.settings_as(Settings)), patching.members_of(made)
    means = [_means(lookups[name], blocks) for name in choices.relations]
    donor = np.array([lookups[name].donor for name in choices.relations])

    def scattered(values: np.ndarray) -> np.ndarray:
        return values - spread * patching.by_patch(rng, members, *values.shape[1:])

    for name, (dims, _) in means[0].items():
        values = np.array([of_patch[name][1] for of_patch in means])
        made[name] = dims, scattered(values)
        if name in ("state", "attention", "mlp_window", "first_writes"):
            made[f"donor_{name}"] = dims, scattered((values.T * donor).T)
    made["donor_head"] = "patch", scattered(donor * [lookups[name].mover for name in choices.relations])
    made = made.assign(mlp=made.mlp_window / 3, attention_window=made.attention)

    def survives(kind: str, row: int) -> bool:
        lookup = lookups[made.relation.values[row]]
        return rng.random() < (lookup.spared if kind == "other" else lookup.kept)

    return patching.with_ablations(made, setup, survives)


def _means(lookup: Lookup, blocks: int) -> dict[str, tuple]:
    moved = special.expit((np.arange(blocks) - lookup.handoff + 0.5) / lookup.ramp)
    state, attention, mlp = np.zeros((3, blocks, len(ROLES)))
    state[:, ROLES.index("subject end")], state[:, -1] = lookup.held * (1 - moved), lookup.arrived * moved
    peak, heads = lookup.handoff + lookup.attention, np.zeros((blocks, HEADS))
    heads[peak] = (0.9 - lookup.mover) / (HEADS - 1)
    heads[peak, lookup.head], attention[peak, -1] = lookup.mover, 0.9
    mlp[lookup.handoff + lookup.mlp[0], -1], state[-1, -1] = lookup.mlp[1], 1
    sweeps = {"state": state, "attention": attention, "mlp_window": mlp}
    return {name: (patching.BY_ROLE, values) for name, values in sweeps.items()} | {
        "head_total": (patching.BY_HEAD, heads),
        "first_writes": ("patch", lookup.first),
    }


def planted(lookups: list[Lookup], seed: int, blocks: int = 14) -> dict[str, Finding]:
    """The findings of a quick run, with a look-up for each built-in relation."""
    plan = running.quick_plan("facts", seed)
    made = captured(Setup(plan.studies["facts"]), dict(zip(RELATIONS, lookups, strict=True)), blocks)
    return running.analysed("facts", plan, {"facts": made})


def capitals(seed: int) -> dict[str, Finding]:
    """gpt2, with as many capitals as a quick run gives them."""
    alone = {"relations": dict.fromkeys(RELATIONS[1:], False), "settings": {"subjects": 16, "pairs": 8}}
    plan = running.quick_plan("facts", seed, {"facts": alone})
    return running.ran(running.real_model("openai-community/gpt2"), plan)


def every(verdict: Expected) -> dict[str, Expected]:
    """That verdict, for each claim."""
    names = [name.replace(" ", "_") for name in RELATIONS]
    by_relation = [f"facts.{kind}.{name}" for kind in ("handoff", "mover_head") for name in names]
    return dict.fromkeys([*by_relation, *POOLED], verdict)


GRADUAL = Lookup(ramp=3, mover=0.25)
SOURCE = Lookup(handoff=20, held=0.905, arrived=0.809, mlp=(2, 0.594), mover=0.7, kept=0.83)

WORLDS = [
    World(
        "mechanism",
        "a block and a head of its own for each relation",
        partial(planted, [Lookup(3, head=0), Lookup(7, head=2), Lookup(10, head=3)]),
        every("supported"),
    ),
    World(
        "mechanism",
        "one hand-off by one head, beside relations that seep through many",
        partial(planted, [Lookup(), GRADUAL, GRADUAL]),
        dict.fromkeys(("facts.handoff.capitals", "facts.mover_head.capitals"), "supported"),
    ),
    World(
        "impostor",
        "patches that only destroy the answer, and a head that is no more needed than any other",
        partial(planted, [Lookup(donor=1.0, spared=0.05)] * 3),
        every("not supported"),
    ),
    World(
        "impostor",
        "a steady ramp, with attention and the MLPs at work well before it ends",
        partial(planted, [replace(GRADUAL, attention=-2, mlp=(-1, 0.6), first=0.4, kept=0.95)] * 3),
        every("not supported"),
    ),
    World(
        "source",
        "0.905 on the subject, then 0.809 on the last token, and 0.83 right without the mover",
        partial(planted, [SOURCE] * 3, blocks=28),
        every("supported") | {"facts.bottleneck": "refuted"},
    ),
    World(
        "textbook", "capitals in gpt2", capitals, {"facts.handoff.capitals": "supported"}, runs=3, slow=True
    ),
]
