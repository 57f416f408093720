"""Where the fact is handed from the subject to the last token, and by what."""

from dataclasses import replace

import numpy as np

from caseback.claims.findings import Measurement
from caseback.maths import clusters, intervals, nulls
from caseback.maths.intervals import Estimate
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
_NO_DONORS = (
    "The control takes a third subject with a third answer from the same relation, and the patches that it "
    "would be scored on have none. Give more facts, with at least three different answers."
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
    held_at = earlier[weighted_mean(sweeps.moving, sweeps.subject)[earlier].argmax()]
    details = {
        "block": sweeps.handoff,
        "last": weighted_mean(sweeps.moving, sweeps.last)[sweeps.handoff],
        "held_at": held_at,
    }
    after = estimates["blocks_after"].interval
    readings = {
        "block": Estimate(sweeps.handoff, after and (final - after[1], final - after[0])),
        "last": sweeps.mean_over(sweeps.moving, sweeps.last[:, sweeps.handoff]),
    }
    measured = Measurement(
        estimates, n=sweeps.count(sweeps.moving), depth=sweeps.handoff + 1, details=details, readings=readings
    )
    for name, block, role in (("last", sweeps.handoff, "last"), ("subject", held_at, "subject end")):
        real, donated = sweeps.at("state", role)[:, block], sweeps.donated("state", block, role)
        measured = _controlled(measured, sweeps, name, sweeps.moving, real, donated)
    return measured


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
    readings = {"height": sweeps.mean_over(used, sweeps.at("attention")[:, peak])}
    measured = Measurement(
        {"distance": distance}, n=sweeps.count(used), depth=peak + 1, details=details, readings=readings
    )
    # Chosen on the same patches, a peak would beat its donors by luck.
    chosen = int(sweeps.peak("attention", sweeps.choosing))
    real, donated = sweeps.at("attention")[:, chosen], sweeps.donated("attention", chosen)
    return _controlled(measured, sweeps, "donor", sweeps.scoring, real, donated)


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
    real = sweeps.at("mlp_window")[:, peak]
    estimates = {
        "recovery": sweeps.mean_over(scoring, real),
        "delay": sweeps.resampled(
            lambda weights: sweeps.peak("mlp_window", weights * choosing) - sweeps.handoff_of(weights)
        ),
    }
    details = {"peak": peak, "block": sweeps.handoff}
    measured = Measurement(estimates, n=sweeps.count(scoring), depth=peak + 1, details=details)
    return _controlled(measured, sweeps, "donor", scoring, real, sweeps.donated("mlp_window", peak))


def first_block(sweeps: Sweeps) -> Measurement:
    """The recovery from block 0's attention and MLP writes at the subject's last token."""
    if "first_writes" not in sweeps.captured:
        return _NO_WRITES
    real = sweeps.captured.first_writes.values
    recovery = sweeps.mean_over(sweeps.dissected, real)
    measured = Measurement({"recovery": recovery}, n=sweeps.count(sweeps.dissected), depth=1)
    return _controlled(measured, sweeps, "donor", sweeps.dissected, real, sweeps.donated("first_writes"))


def mover_head(sweeps: Sweeps) -> Measurement:
    """The held-out recovery of the head that recovers most on the other subjects."""
    if obstacle := _no_mover(sweeps):
        return obstacle
    head = sweeps.best_head(sweeps.choosing)
    real = sweeps.of_head(head)
    measured = Measurement(
        {"recovery": sweeps.mean_over(sweeps.scoring, real)},
        n=sweeps.count(sweeps.scoring),
        depth=head.block + 1,
        details={"head": str(head)},
    )
    return _controlled(measured, sweeps, "donor", sweeps.scoring, real, sweeps.donated("head"))


def bottleneck(sweeps: Sweeps) -> Measurement:
    """The share of held-out right answers that survive without that head, which was the first ablated."""
    if obstacle := _no_mover(sweeps):
        return obstacle
    captured, head = sweeps.captured, sweeps.best_head(sweeps.choosing)
    held_out, before, after = (
        captured.held_out.values,
        captured.ranked_first.values,
        captured.ablated_first.values[:, 0],
    )
    scored = held_out & before
    if not scored.any():
        return Measurement(untestable="No held-out subject has its answer ranked first, so none can lose it.")
    # A subject is ranked in one wording, so where wordings were sampled they hold the subjects.
    items = captured.wording.values[scored] if sweeps.reworded else sweeps.entity[scored]
    kept = intervals.proportion(clusters.by_cluster(after[scored], items))
    details = {"head": str(head), "before": before[held_out].mean(), "after": after[held_out].mean()}
    measured = Measurement(
        {"kept": kept}, n=len(set(sweeps.entity[scored])), depth=head.block + 1, details=details
    )
    if "other_first" not in captured:
        return replace(measured, untestable="The model has no other head to ablate as a control.")
    others = [clusters.by_cluster(survived, items).mean() for survived in captured.other_first.values.T]
    return replace(measured, controls={"heads": nulls.against_draws(kept.value, others, smaller=True)})


def _no_mover(sweeps: Sweeps) -> Measurement | None:
    if "head_total" not in sweeps.captured:
        return _NO_HEADS
    return None if sweeps.choosing.any() and sweeps.scoring.any() else _NO_HALVES


def _controlled(
    measured: Measurement,
    sweeps: Sweeps,
    name: str,
    patches: np.ndarray,
    real: np.ndarray,
    donated: np.ndarray,
) -> Measurement:
    """With the control `name`: that over `patches`, the `real` recovery [patch] exceeds the donors'."""
    compared = patches & np.isfinite(real - donated)
    if not compared.any():
        return replace(measured, untestable=_NO_DONORS)
    return replace(
        measured, controls={**measured.controls, name: sweeps.against_donors(compared, real, donated)}
    )
