"""Each relation's hand-off, and what attention, the MLPs and the first block do around it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from caseback import formats
from caseback.claims.findings import Measurement
from caseback.maths.intervals import Estimate, widest
from caseback.studies.facts.choices import weighted_mean
from caseback.studies.facts.measuring import NO_HALVES, controlled, measured
from caseback.studies.facts.sweeps import Sweeps

_NO_WRITES = Measurement(
    untestable="This model's blocks do not split into attention and MLP writes that add up."
)
_NO_MOVE = Measurement(untestable="The subject ends each prompt, so the fact has nowhere to move to.")


def handoff(sweeps: Sweeps, relation: str) -> Measurement:
    """How many blocks follow the relation's hand-off, and how much the subject held just before it."""
    if relation not in sweeps.handoffs:
        return _NO_MOVE
    patches, block = sweeps.moving & (sweeps.relations == relation), sweeps.handoffs[relation]
    final, back = sweeps.arrived.shape[1] - 1, np.arange(1, sweeps.rules[relation]["lookback"] + 1)
    if max(block - back[-1], 0) < (start := sweeps.first_near(relation)):
        reason = f"The subject was patched from block {start} on, which is too late for the plan's lookback."
        return Measurement(untestable=f"{reason} Raise facts.settings.lead.")

    def fullest(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each [draw]: the block of the lookback at which the subject recovers most, and how much."""
        earlier = (sweeps.handoff_of(relation, weights)[:, None] - back).clip(start)
        means = np.take_along_axis(weighted_mean(weights, sweeps.subject), earlier, -1)
        return earlier[np.arange(len(earlier)), means.argmax(-1)], means.max(-1)

    def estimate(among: np.ndarray) -> dict[str, Estimate]:
        # Resampling moves the block, and a t bound at the block itself is the safer with few pairs.
        there = sweeps.mean_over(among, sweeps.subject[:, fullest(among[None])[0].item()])
        return {
            "blocks_after": sweeps.resampled(among, lambda draws: final - sweeps.handoff_of(relation, draws)),
            "held": widest(sweeps.resampled(among, lambda draws: fullest(draws)[1]), there),
        }

    found, held_at = measured(sweeps, patches, estimate), fullest(patches[None])[0].item()
    after, last = (
        found.estimates["blocks_after"].interval,
        sweeps.mean_over(patches, sweeps.arrived[:, block]),
    )
    found = replace(
        found,
        depth=block + 1,
        details={"block": block, "last": last.value, "held_at": held_at, **filling(sweeps, relation)},
        readings={"block": Estimate(block, after and (final - after[1], final - after[0])), "last": last},
    )
    for name, at, role in (("last", block, "last"), ("subject", held_at, "subject end")):
        real, donated = (sweeps.at(sweep, role)[:, at] for sweep in ("state", "donor_state"))
        found = controlled(found, sweeps, name, patches, real, donated)
    return found


def filling(sweeps: Sweeps, relation: str) -> dict[str, Any]:
    """By the lens, the usual top token `before` the hand-off, and where the answer is `filled` in.

    That is the median block after which the answer first has half of its peak probability.
    """
    if "answer_prob" not in sweeps.captured:
        return {"before": None, "filled": None}
    prompts = sweeps.relations[::2] == relation
    chances = sweeps.captured.answer_prob.values[prompts, 1:]
    blocks = (chances >= chances.max(-1, keepdims=True) / 2).argmax(-1)
    leading = pd.Series(sweeps.captured.top_token.values[prompts, sweeps.handoffs[relation]]).mode()[0]
    return {"before": formats.token(leading), "filled": int(np.quantile(blocks, 0.5, method="lower"))}


def attention_moves(sweeps: Sweeps) -> Measurement:
    """How many blocks lie between each relation's hand-off and attention's peak at the last token."""
    if obstacle := _no_peak(sweeps, "attention"):
        return obstacle

    def estimate(among: np.ndarray) -> dict[str, Estimate]:
        return {"distance": sweeps.resampled(among, lambda draws: abs(sweeps.delay("attention", draws)))}

    # Chosen on the same patches, a peak would beat its donors by luck.
    real, donated = sweeps.at_peaks("attention")
    height = sweeps.mean_over(np.isfinite(real), real)
    details = {"delay": sweeps.delay("attention", sweeps.moving[None]).item(), "height": height.value}
    found = replace(measured(sweeps, sweeps.moving, estimate), details=details, readings={"height": height})
    return controlled(found, sweeps, "donor", sweeps.moving, real, donated)


def mlp_computes(sweeps: Sweeps) -> Measurement:
    """The held-out recovery of each relation's best window of MLPs at the last token, and the delay."""
    if obstacle := _no_peak(sweeps, "mlp_window"):
        return obstacle
    real, donated = sweeps.at_peaks("mlp_window")

    def estimate(among: np.ndarray) -> dict[str, Estimate]:
        delay = sweeps.resampled(among, lambda draws: sweeps.delay("mlp_window", draws))
        return {"recovery": sweeps.mean_over(among, real), "delay": delay}

    scored = np.isfinite(real)
    return controlled(measured(sweeps, scored, estimate), sweeps, "donor", scored, real, donated)


def first_block(sweeps: Sweeps) -> Measurement:
    """The recovery from block 0's attention and MLP writes at the subject's last token."""
    if "first_writes" not in sweeps.captured:
        return _NO_WRITES
    real, donated = (
        sweeps.captured[name].values.astype(float) for name in ("first_writes", "donor_first_writes")
    )
    every = np.isfinite(real)
    found = measured(sweeps, every, lambda among: {"recovery": sweeps.mean_over(among, real)})
    return controlled(replace(found, depth=1), sweeps, "donor", every, real, donated)


def _no_peak(sweeps: Sweeps, sweep: str) -> Measurement | None:
    if sweep not in sweeps.captured:
        return _NO_WRITES
    if not sweeps.moving.any():
        return _NO_MOVE
    return None if (sweeps.peaks(sweep)[sweeps.moving] >= 0).any() else NO_HALVES
