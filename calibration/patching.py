"""Simulated recoveries on the facts study's own pairs, which share subjects, measured by its analysis."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special, stats

from calibration import noise, plans
from caseback.claims.findings import Measurement
from caseback.store.setup import Setup
from caseback.studies.facts import ablations, design, handoffs, movers
from caseback.studies.facts.choices import Choices
from caseback.studies.facts.sweeps import Sweeps

BLOCKS, HEADS = 12, 12
BY_ROLE, BY_HEAD = ("patch", "block", "role"), ("patch", "head_block", "head")
RELATION = "capitals"  # the one that stands for a claim that is made of each
SPREAD = 0.2  # of one patch's recovery; gpt2's best head has 0.12
WORDING_SHARE = 0.2  # of the variance of a patch
HANDOFF = 8.1  # half of the fact has moved by this block, which puts block 9 close to the plan's level


def layout_of(setup: Setup, wrong: int = 0) -> xr.Dataset:
    """A capture's subjects and pairs. The model knows the answers of all but the first `wrong` subjects."""
    table, relations = design.subjects(setup), setup.stimuli_as(design.Stimuli).relations
    members = design.pairs(table, setup.settings["pairs"])
    margins, wordings = np.where(members[:, 0] < wrong, -1.0, 1.0), design.wordings(table, members, relations)
    usable = ~np.isin(members, design.failing(members, margins)).any(-1)
    columns = "relation", "name", "answer", "held_out", "wording"
    return xr.Dataset(
        {name: ("subject", table[name].to_numpy()) for name in columns}
        | {
            "subject_text": ("subject", table.text.to_numpy()),
            "ranked_first": ("subject", np.arange(len(table)) >= wrong),
            "members": (("pair", "side"), members),
            "margin": ("pair", margins),
            "usable": ("pair", usable),
            "pair_wording": ("pair", wordings),
            "pair_text": ("pair", list(map(str.format, wordings, table.name[members[:, 0]]))),
            "donor": ("patch", design.donors(table, members[usable], members[usable], setup.rng("donors"))),
            "dissected": ("patch", design.dissected(table, members[usable], setup.settings["dissected"])),
        }
    )


def members_of(captured: xr.Dataset) -> np.ndarray:
    """[patch, member]: numbers for its source, its target and its wording. Relations share subjects."""
    subjects = pd.factorize(captured["name"].values)[0][captured.members.values]
    return np.column_stack([subjects, pd.factorize(captured.pair_wording.values)[0]])[captured.usable.values]


def with_ablations(captured: xr.Dataset, setup: Setup, survives: Callable[[str, int], bool]) -> xr.Dataset:
    """With the study's own ablations. `survives` takes the kind of one, and its subject's row."""
    planned = list(
        ablations.planned(Choices(captured, setup.settings_as(design.Settings)), setup.rng("heads"))
    )
    return captured.merge(ablations.stored(planned, [survives(kind, row) for kind, row, _ in planned]))


@cache
def layout(quick: bool) -> xr.Dataset:
    """The built-in plan's subjects and pairs, all of them usable."""
    coords = {"role": ["subject end", "last"], "head_block": range(BLOCKS), "head": range(HEADS)}
    return layout_of(plans.planned("facts", quick)).assign_coords(coords)


@cache
def sampled(quick: bool) -> np.ndarray:
    """`members_of` that layout."""
    return members_of(layout(quick))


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
    return handoffs.handoff(sweeps(quick, **captured), RELATION)


def mover(
    rng: np.random.Generator, effect: float, quick: bool, rest: float = 0, donor: float = 0
) -> Measurement:
    """One head recovers `effect` on average, every other `rest`, and a third subject's patch `donor`.

    A block's attention recovers as much as its best head, luck included, and so picks the blocks to try.
    """
    means = np.full((BLOCKS, HEADS), float(rest))
    means[-1, -1] = effect or rest
    recoveries = means + SPREAD * by_patch(rng, sampled(quick), BLOCKS, HEADS)
    return movers.mover_head(
        sweeps(
            quick,
            state=(BY_ROLE, curves(rng, sampled(quick))),
            attention=(BY_ROLE, recoveries.max(-1, keepdims=True).repeat(2, -1)),
            head_total=(BY_HEAD, recoveries),
            donor_head=("patch", donor + SPREAD * by_patch(rng, _donated(quick))),
        ),
        RELATION,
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
    ablated = _ablated(quick)
    heads = np.unique(ablated.ablation_head.values, axis=0, return_inverse=True)[1].ravel()
    is_other = ablated.ablation_kind.values == "other"
    column = np.where(is_other, np.searchsorted(np.unique(heads[is_other]), heads) + 1, 0)
    captured = ablated.assign(ablation_first=("ablation", survives[ablated.ablation_subject.values, column]))
    return movers.bottleneck(Sweeps(captured, plans.planned("facts", quick)))


@cache
def _ablated(quick: bool) -> xr.Dataset:
    """A capture with its ablations planned. Which head is the mover has no bearing on what survives."""
    state = curves(np.random.default_rng(0), sampled(quick))
    heads = np.zeros((len(state), BLOCKS, HEADS))
    captured = layout(quick).assign(state=(BY_ROLE, state), head_total=(BY_HEAD, heads))
    return with_ablations(captured, plans.planned("facts", quick), lambda kind, row: True)


def _donated(quick: bool) -> np.ndarray:
    """`sampled`, with each patch's donor in place of its source."""
    patches = layout(quick)
    donors = pd.factorize(patches["name"].values)[0][patches.donor.values]
    return np.column_stack([donors, sampled(quick)[:, 1:]])
