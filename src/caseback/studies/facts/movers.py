"""Each relation's mover head: how much it carries, and whether the model can do without it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from caseback.claims.findings import Measurement
from caseback.claims.retrial import Retrial
from caseback.maths import clusters, intervals, nulls
from caseback.maths.intervals import Estimate
from caseback.studies.facts.measuring import NO_HALVES, controlled, measured
from caseback.studies.facts.sweeps import Sweeps
from caseback.studies.heads import Head

_NO_HEADS = Measurement(untestable="No attention heads could be found in this model.")


def heads_of(sweeps: Sweeps, relation: str) -> list[Head]:
    """The relation's mover, or two if its halves choose differently."""
    return sorted({head for (name, _), head in sweeps.movers.items() if name == relation})


def named(heads: list[Head]) -> str:
    """As in "19.27", or "19.27 or 20.3"."""
    return " or ".join(map(str, heads))


def mover_head(sweeps: Sweeps, relation: str) -> Measurement:
    """The recovery, on each half of the relation's subjects, of the head that recovers most on the other."""
    if "head_total" not in sweeps.captured:
        return _NO_HEADS
    real, heads = sweeps.of_movers(), heads_of(sweeps, relation)
    if not (scored := (sweeps.relations == relation) & np.isfinite(real)).any():
        return NO_HALVES
    found = measured(sweeps, scored, lambda among: {"recovery": sweeps.mean_over(among, real)})
    found = replace(found, depth=heads[0].block + 1, details={"head": named(heads)})
    return controlled(found, sweeps, "donor", scored, real, sweeps.captured.donor_head.values)


def ablations(sweeps: Sweeps, kind: str) -> pd.DataFrame:
    """A row for each ablation of that kind: its `subject`, `relation`, `head`, `item` and `first`."""
    captured = sweeps.captured
    chosen = captured.ablation_kind.values == kind
    rows = captured.ablation_subject.values[chosen]
    return pd.DataFrame(
        {
            "subject": rows,
            "relation": captured.relation.values[rows],
            "head": [str(Head(*place)) for place in captured.ablation_head.values[chosen].tolist()],
            # A subject is ranked in one wording, so where wordings were sampled they hold the subjects.
            "item": captured.wording.values[rows] if sweeps.reworded else sweeps.entity[rows],
            "first": captured.ablation_first.values[chosen],
        }
    )


def bottleneck(sweeps: Sweeps) -> Measurement:
    """The share of right answers that survive without their relation's mover, chosen on the other half."""
    if "head_total" not in sweeps.captured:
        return _NO_HEADS
    if (asked := ablations(sweeps, "mover")).empty:
        return Measurement(untestable="No held-out subject has its answer ranked first, so none can lose it.")

    def estimate(among: np.ndarray) -> dict[str, Estimate]:
        return {
            "kept": intervals.proportion(clusters.by_cluster(asked["first"][among], asked["item"][among]))
        }

    found = Measurement(
        estimate(np.ones(len(asked), dtype=bool)),
        n=len(set(sweeps.entity[asked.subject])),
        retrial=Retrial(estimate, asked["item"].to_numpy(), asked.relation.to_numpy()),
    )
    if (others := ablations(sweeps, "other")).empty:
        reason = "There is no other head to ablate as a control, or no held-out answer to try it on."
        return replace(found, untestable=reason)
    by_head = others.groupby(["head", "item"])["first"].mean().groupby("head").mean()
    kept = estimate(asked.subject.isin(others.subject).to_numpy())["kept"].value
    return replace(found, controls={"heads": nulls.against_draws(kept, by_head, smaller=True)})
