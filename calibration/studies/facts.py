"""The claims of facts, on a full run's pairs, which share subjects and wordings."""

import numpy as np

from calibration import patching
from calibration.cases import Planted
from calibration.patching import BLOCKS, BY_ROLE, RELATION, SPREAD, by_patch, sampled
from caseback.claims.findings import Measurement
from caseback.studies.facts import handoffs
from caseback.studies.facts.sweeps import Sweeps

HANDOFF = 7
# A block is a whole number, so each wrong one is planted as a near miss: this much of a recovery away.
NEAR = 0.01


def scattered(rng: np.random.Generator, means: np.ndarray) -> tuple:
    """A sweep whose recoveries scatter about `means` [block, role]."""
    return BY_ROLE, means + SPREAD * by_patch(rng, sampled(False), BLOCKS, 2)


def states(block: int = HANDOFF, held: float = 0.95) -> np.ndarray:
    """[block, role]: the subject recovers `held` before `block`, and the last token 1 from there on."""
    means = np.zeros((BLOCKS, 2))
    means[:block, 0], means[block:, 1] = held, 1
    return means


def stepping(rng: np.random.Generator, **parts: tuple) -> Sweeps:
    """A clear hand-off, beside these sweeps of the blocks' parts."""
    return patching.sweeps(False, state=scattered(rng, states()), **parts)


def peaking(rng: np.random.Generator, block: int, height: float, rival: int | None = None) -> tuple:
    """A sweep that peaks at the last token. It is nearly as high in the block `rival`."""
    means = np.zeros((BLOCKS, 2))
    if rival is not None:
        means[rival, 1] = height - NEAR
    means[block, 1] = height
    return scattered(rng, means)


def blocks_after(rng: np.random.Generator, truth: float) -> Measurement:
    """The block before the hand-off falls just short of being it."""
    block = BLOCKS - 1 - int(truth)
    means = states(block)
    means[block - 1, 1] = 0.7 - NEAR
    return handoffs.handoff(patching.sweeps(False, state=scattered(rng, means)), RELATION)


def held(rng: np.random.Generator, truth: float) -> Measurement:
    """The subject holds as much in both blocks of the lookback, so the better of them is better by luck."""
    return handoffs.handoff(patching.sweeps(False, state=scattered(rng, states(held=truth))), RELATION)


def distance(rng: np.random.Generator, truth: float) -> Measurement:
    """A peak that is just near enough has a rival that is too far, and the other way round."""
    rival = {1: HANDOFF + 2, 2: HANDOFF + 1}.get(int(truth))
    return handoffs.attention_moves(stepping(rng, attention=peaking(rng, HANDOFF + int(truth), 0.6, rival)))


def mlp_recovery(rng: np.random.Generator, truth: float) -> Measurement:
    """Every window after the hand-off is alike, so a score that leaned on the best would pass."""
    means = np.zeros((BLOCKS, 2))
    means[HANDOFF:, 1] = truth
    return handoffs.mlp_computes(stepping(rng, mlp_window=scattered(rng, means)))


def delay(rng: np.random.Generator, truth: float) -> Measurement:
    """A peak at the hand-off has a rival just before it, and the other way round."""
    rival = {0: HANDOFF - 1, -1: HANDOFF}.get(int(truth))
    return handoffs.mlp_computes(stepping(rng, mlp_window=peaking(rng, HANDOFF + int(truth), 0.6, rival)))


def first_block(rng: np.random.Generator, truth: float) -> Measurement:
    """Recovery has a long tail below its mean, as it does near 1."""
    recoveries = truth - SPREAD * by_patch(rng, sampled(False))
    return handoffs.first_block(stepping(rng, first_writes=("patch", recoveries)))


def mover(rng: np.random.Generator, truth: float) -> Measurement:
    """Every other head recovers what this one leaves, so at the threshold they are all alike."""
    return patching.mover(rng, truth, quick=False, rest=1 - truth)


def kept(rng: np.random.Generator, truth: float) -> Measurement:
    """No other head loses an answer."""
    return patching.bottleneck(rng, truth, quick=False)


CASES = [
    Planted("facts.handoff.capitals", "blocks_after", blocks_after, effect=7, edge=0, costly=True),
    Planted("facts.handoff.capitals", "held", held, effect=0.9, costly=True),
    Planted("facts.attention_moves", "distance", distance, effect=0, edge=2, costly=True),
    Planted("facts.mlp_computes", "recovery", mlp_recovery, effect=0.594, costly=True),
    Planted("facts.mlp_computes", "delay", delay, effect=2, edge=-1, costly=True),
    Planted("facts.first_block", "recovery", first_block, effect=0.98, costly=True),
    Planted("facts.mover_head.capitals", "recovery", mover, effect=0.75, costly=True),
    # As far below the threshold as a large model's 0.83 is above it.
    Planted("facts.bottleneck", "kept", kept, effect=0.17, costly=True),
]
