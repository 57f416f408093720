"""Simulated recoveries on the facts study's own pairs, which share subjects, measured by its analysis."""

from functools import cache

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special, stats

from calibration import noise, plans
from caseback.claims.findings import Measurement
from caseback.studies.facts import analyse, design
from caseback.studies.facts.sweeps import Sweeps

BLOCKS, HEADS = 12, 12
BY_ROLE, BY_HEAD = ("patch", "block", "role"), ("patch", "head_block", "head")
SPREAD = 0.2  # of one patch's recovery; gpt2's best head has 0.12
WORDING_SHARE = 0.2  # of the variance of a patch
HANDOFF = 8.1  # half of the fact has moved by this block, which puts block 9 close to the plan's level


@cache
def layout(quick: bool) -> xr.Dataset:
    """The study's subjects and pairs, all of them usable."""
    setup = plans.planned("facts", quick)
    table = design.subjects(setup)
    members = design.pairs(table, setup.settings["pairs"])
    relations = setup.stimuli_as(design.Stimuli).relations
    return xr.Dataset(
        {name: ("subject", table[name].to_numpy()) for name in ("relation", "name", "held_out", "wording")}
        | {
            "members": (("pair", "side"), members),
            "pair_wording": ("pair", design.wordings(table, members, relations)),
            "donor": ("patch", design.donors(table, members, np.unique(members), setup.rng("donors"))),
            "usable": ("pair", np.ones(len(members), dtype=bool)),
            "dissected": ("patch", design.dissected(members, setup.settings["dissected"])),
        },
        {"role": ["subject end", "last"], "head_block": range(BLOCKS), "head": range(HEADS)},
    )


@cache
def sampled(quick: bool) -> np.ndarray:
    """[patch, member]: numbers for its source, its target and its wording. Relations share subjects."""
    patches = layout(quick)
    subjects = pd.factorize(patches["name"].values)[0][patches.members.values]
    return np.column_stack([subjects, pd.factorize(patches.pair_wording.values)[0]])


def by_patch(rng: np.random.Generator, members: np.ndarray, *shape: int) -> np.ndarray:
    """[patch, *shape], skewed. Most comes from the subjects and the wording in `members`, as in `sampled`."""
    subjects = noise.skewed(rng, members.max() + 1, *shape)[members[:, :2]].sum(1) / np.sqrt(2)
    rest = noise.mixed(subjects, noise.skewed(rng, len(members), *shape), noise.ENTITY_CORRELATION)
    return noise.mixed(noise.skewed(rng, members.max() + 1, *shape)[members[:, 2]], rest, WORDING_SHARE)


def curves(rng: np.random.Generator, members: np.ndarray) -> np.ndarray:
    """[patch, block, role]: the subject's recovery falls as the last token's rises, at each pair's pace."""
    moved = special.expit(1.2 * (np.arange(BLOCKS) - HANDOFF - by_patch(rng, members, 1)))
    return np.stack([1 - moved, moved], axis=-1)


def sweeps(quick: bool, **captured: tuple) -> Sweeps:
    """The study's own analysis of these simulated captures. Donors that are not given recover nothing."""
    idle = {f"donor_{name}": (dims, 0 * values) for name, (dims, values) in captured.items()}
    idle["donor_head"] = "patch", np.zeros(len(sampled(quick)))
    return Sweeps(layout(quick).assign(idle | captured), plans.planned("facts", quick))


def handoff(rng: np.random.Generator, quick: bool, destroying: bool = False) -> Measurement:
    """The hand-off of simulated curves. If patches work only by `destroying`, donors do as well."""
    captured = {"state": (BY_ROLE, curves(rng, sampled(quick)))}
    if destroying:
        captured["donor_state"] = BY_ROLE, curves(rng, _donated(quick))
    return analyse.handoff(sweeps(quick, **captured))


def mover(
    rng: np.random.Generator, effect: float, quick: bool, rest: float = 0, donor: float = 0
) -> Measurement:
    """One head recovers `effect` on average, every other `rest`, and a third subject's patch `donor`."""
    means = np.full((BLOCKS, HEADS), float(rest))
    means[-1, -1] = effect or rest
    recoveries = means + SPREAD * by_patch(rng, sampled(quick), BLOCKS, HEADS)
    return analyse.mover_head(
        sweeps(
            quick,
            state=(BY_ROLE, curves(rng, sampled(quick))),
            head_total=(BY_HEAD, recoveries),
            donor_head=("patch", donor + SPREAD * by_patch(rng, _donated(quick))),
        )
    )


def bottleneck(rng: np.random.Generator, effect: float, quick: bool, others: float = 1) -> Measurement:
    """Without the best head a share `effect` of the answers survive, and without any other, `others`.

    Whether one survives depends on its subject and its wording. An `effect` of 0 stands for `others`.
    """
    patches, count = layout(quick), plans.planned("facts", quick).settings["other_heads"]
    subjects, wordings = (pd.factorize(patches[name].values)[0] for name in ("name", "wording"))
    by_subject, by_wording = (
        rng.normal(size=(len(labels), 1 + count))[labels] for labels in (subjects, wordings)
    )
    survives = noise.mixed(by_wording, by_subject, WORDING_SHARE) < stats.norm.ppf(
        [effect or others, *[others] * count]
    )
    captured = {
        "state": (BY_ROLE, curves(rng, sampled(quick))),
        "head_total": (BY_HEAD, np.zeros((len(sampled(quick)), BLOCKS, HEADS))),
        "ranked_first": ("subject", np.ones(len(subjects), dtype=bool)),
        "ablated_first": (("subject", "ablated"), survives[:, :1]),
        "other_first": (("scored", "other"), survives[patches.held_out.values, 1:]),
    }
    return analyse.bottleneck(sweeps(quick, **captured))


def _donated(quick: bool) -> np.ndarray:
    """`sampled`, with each patch's donor in place of its source."""
    patches = layout(quick)
    donors = pd.factorize(patches["name"].values)[0][patches.donor.values]
    return np.column_stack([donors, sampled(quick)[:, 1:]])
