"""Where the fact is handed from the subject to the last token, and by what."""

from dataclasses import replace

import numpy as np
import pandas as pd

from caseback.claims.findings import Measurement
from caseback.maths import intervals
from caseback.store.setup import Setup
from caseback.studies.facts.sweeps import Sweeps, weighted_mean
from caseback.studies.facts.tables import Tables, describe, pair_rows
from caseback.studies.study import Analysis

_NO_WRITES = Measurement(
    untestable="This model's blocks do not split into attention and MLP writes that add up."
)
_NO_HEADS = Measurement(untestable="No attention heads could be found in this model.")
_NO_HALVES = Measurement(
    untestable="One half of the subjects has no usable pair, so nothing can be held out."
)
_NO_MOVE = Measurement(untestable="The subject ends each prompt, so the fact has nowhere to move to.")


def analyse(setup: Setup) -> Analysis[Tables]:
    """Measures the six claims, pooled over the relations."""
    captured = setup.captures["facts"]
    members = captured.members.values[captured.usable.values]
    gates = {"subjects": len(set(captured.name.values[members].ravel()))}
    sweeps = Sweeps(captured, setup) if "state" in captured else None
    if sweeps is None:
        measured = dict.fromkeys(setup.claims, Measurement(untestable="No pair could be patched."))
    else:
        measured = {
            "facts.handoff": handoff(sweeps),
            "facts.attention_moves": attention_moves(sweeps),
            "facts.mlp_computes": mlp_computes(sweeps),
            "facts.first_block": first_block(sweeps),
            "facts.mover_head": mover_head(sweeps),
            "facts.bottleneck": bottleneck(sweeps),
        }
    return Analysis(
        {id: replace(measurement, gates=gates) for id, measurement in measured.items()},
        describe(setup, sweeps),
        rows={"pair": pair_rows(captured)} if captured.sizes["pair"] else {},
    )


def handoff(sweeps: Sweeps) -> Measurement:
    """How many blocks follow the hand-off, and how much the subject held just before it."""
    if not sweeps.moving.any():
        return _NO_MOVE
    final, back = sweeps.last.shape[1] - 1, np.arange(1, sweeps.lookback + 1)

    def held(weights: np.ndarray) -> np.ndarray:
        earlier = (sweeps.handoff_of(weights)[:, None] - back).clip(0)
        return np.take_along_axis(weighted_mean(weights, sweeps.subject), earlier, -1).max(-1)

    estimates = {
        "blocks_after": sweeps.resampled(lambda weights: final - sweeps.handoff_of(weights)),
        "held": sweeps.resampled(held),
    }
    earlier = (sweeps.handoff - back).clip(0)
    details = {
        "block": sweeps.handoff,
        "last": weighted_mean(sweeps.moving, sweeps.last)[sweeps.handoff],
        "held_at": earlier[weighted_mean(sweeps.moving, sweeps.subject)[earlier].argmax()],
    }
    return Measurement(estimates, n=sweeps.count(sweeps.moving), depth=sweeps.handoff + 1, details=details)


def attention_moves(sweeps: Sweeps) -> Measurement:
    """How many blocks lie between the hand-off and attention's peak at the last token."""
    if "attention" not in sweeps.captured:
        return _NO_WRITES
    used = sweeps.dissected & sweeps.moving
    if not used.any():
        return _NO_MOVE
    peak = int(sweeps.peak("attention", used))
    distance = sweeps.resampled(
        lambda weights: np.abs(sweeps.peak("attention", weights) - sweeps.handoff_of(weights))
    )
    height = weighted_mean(used, sweeps.at("attention"))[peak]
    details = {"peak": peak, "block": sweeps.handoff, "height": height}
    return Measurement({"distance": distance}, n=sweeps.count(used), depth=peak + 1, details=details)


def mlp_computes(sweeps: Sweeps) -> Measurement:
    """The held-out recovery of the best window of MLPs at the last token, and its delay in blocks."""
    if "mlp_window" not in sweeps.captured:
        return _NO_WRITES
    if not sweeps.moving.any():
        return _NO_MOVE
    choosing, scoring = sweeps.choosing & sweeps.moving, sweeps.scoring & sweeps.moving
    if not (choosing.any() and scoring.any()):
        return _NO_HALVES
    peak = int(sweeps.peak("mlp_window", choosing))
    estimates = {
        "recovery": sweeps.mean_over(scoring, sweeps.at("mlp_window")[:, peak]),
        "delay": sweeps.resampled(
            lambda weights: sweeps.peak("mlp_window", weights * choosing) - sweeps.handoff_of(weights)
        ),
    }
    details = {"peak": peak, "block": sweeps.handoff}
    return Measurement(estimates, n=sweeps.count(scoring), depth=peak + 1, details=details)


def first_block(sweeps: Sweeps) -> Measurement:
    """The recovery from block 0's attention and MLP writes at the subject's last token."""
    if "first_writes" not in sweeps.captured:
        return _NO_WRITES
    recovery = sweeps.mean_over(sweeps.dissected, sweeps.captured.first_writes.values)
    return Measurement({"recovery": recovery}, n=sweeps.count(sweeps.dissected), depth=1)


def mover_head(sweeps: Sweeps) -> Measurement:
    """The held-out recovery of the head that recovers most on the other subjects."""
    if "head_total" not in sweeps.captured:
        return _NO_HEADS
    if not (sweeps.choosing.any() and sweeps.scoring.any()):
        return _NO_HALVES
    head = sweeps.best_head(sweeps.choosing)
    return Measurement(
        {"recovery": sweeps.mean_over(sweeps.scoring, sweeps.of_head(head))},
        n=sweeps.count(sweeps.scoring),
        depth=head.block + 1,
        details={"head": str(head)},
    )


def bottleneck(sweeps: Sweeps) -> Measurement:
    """The share of held-out right answers that survive without that head, which was the first ablated."""
    mover, captured = mover_head(sweeps), sweeps.captured
    if mover.untestable:
        return mover
    scored = captured.held_out.values
    before, after = captured.ranked_first.values[scored], captured.ablated_first.values[scored, 0]
    if not before.any():
        return Measurement(untestable="No held-out subject has its answer ranked first, so none can lose it.")
    kept = pd.Series(after[before]).groupby(sweeps.entity[scored][before]).mean()
    details = {**mover.details, "before": before.mean(), "after": after.mean()}
    return Measurement({"kept": intervals.proportion(kept)}, n=len(kept), depth=mover.depth, details=details)
