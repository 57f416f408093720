"""Where the fact is handed from the subject to the last token, and by what."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.maths import intervals
from caseback.maths.intervals import Estimate
from caseback.studies.facts import design
from caseback.studies.study import Analysis, Setup

_NO_WRITES = Measurement(
    untestable="This model's blocks do not split into attention and MLP writes that add up."
)
_NO_HEADS = Measurement(untestable="No attention heads could be found in this model.")
_NO_HALVES = Measurement(
    untestable="One half of the subjects has no usable pair, so nothing can be held out."
)


def analyse(setup: Setup) -> Analysis:
    captured = setup.captures["facts"]
    gates = {"subjects": len(np.unique(captured.members.values[captured.usable.values]))}
    tables: dict[str, Any] = {"relations": _relations(captured), "patches": int(captured.usable.sum())}
    if "state" not in captured:
        unmeasured = Measurement(gates=gates, untestable="No pair could be patched.")
        return Analysis(dict.fromkeys(setup.claims, unmeasured), tables)
    sweeps = _Sweeps(captured, setup)
    measured = {
        "facts.handoff": sweeps.handoff(),
        "facts.attention_moves": sweeps.attention_moves(),
        "facts.mlp_computes": sweeps.mlp_computes(),
        "facts.first_block": sweeps.first_block(),
        "facts.mover_head": sweeps.mover_head(),
        "facts.bottleneck": sweeps.bottleneck(),
    }
    return Analysis({id: replace(m, gates=gates) for id, m in measured.items()}, tables | sweeps.tables())


class _Sweeps:
    def __init__(self, captured: xr.Dataset, setup: Setup) -> None:
        self.captured, self.setup = captured, setup
        self.rule = setup.claims["facts.handoff"].parameters
        self.members = captured.members.values[captured.usable.values]
        self.held_out = captured.held_out.values[self.members[:, 0]]
        self.has_halves = 0 < self.held_out.sum() < len(self.held_out)
        self.subjects = len(np.unique(self.members))
        self.last = self.at("state", "last")
        self.block = int(self.handoff_of(np.full((1, len(self.members)), 1 / len(self.members)))[0])

    def at(self, sweep: str, role: str) -> np.ndarray:
        """[patch, block]. A subject that ends its prompt has the role "last"."""
        values = self.captured[sweep].astype(float)
        return values.sel(role=role, drop=True).fillna(values.sel(role="last", drop=True)).values

    def handoff_of(self, weights: np.ndarray) -> np.ndarray:
        # The final block's state decides the output, so some block always crosses.
        return (weights @ self.last >= self.rule["recovery"]).argmax(-1)

    def resampled(self, statistic: Callable[[np.ndarray], np.ndarray]) -> Estimate:
        return intervals.pair_bootstrap(statistic, self.members, self.setup.rng("bootstrap"))

    def peak_delay(self, sweep: str) -> Callable[[np.ndarray], np.ndarray]:
        return lambda weights: np.nanargmax(weights @ self.at(sweep, "last"), -1) - self.handoff_of(weights)

    def on_held_out(self, values: np.ndarray) -> tuple[Estimate, int]:
        members = self.members[self.held_out]
        return intervals.pair_mean(values[self.held_out], members), len(np.unique(members))

    def handoff(self) -> Measurement:
        blocks, subject = self.last.shape[1], self.at("state", "subject end")

        def held(weights: np.ndarray) -> np.ndarray:
            earlier = self.handoff_of(weights)[:, None] - np.arange(1, self.rule["lookback"] + 1)
            return np.take_along_axis(weights @ subject, earlier.clip(0), -1).max(-1)

        after = self.resampled(lambda weights: blocks - 1 - self.handoff_of(weights))
        estimates = {"blocks_after": after, "held": self.resampled(held)}
        details = {"block": self.block, "last": self.last[:, self.block].mean()}
        return Measurement(estimates, n=self.subjects, depth=self.block + 1, details=details)

    def attention_moves(self) -> Measurement:
        if "attention" not in self.captured:
            return _NO_WRITES
        delay = self.peak_delay("attention")
        peak = int(np.nanargmax(self.at("attention", "last").mean(0)))
        estimates = {"distance": self.resampled(lambda weights: np.abs(delay(weights)))}
        return Measurement(
            estimates, n=self.subjects, depth=peak + 1, details={"peak": peak, "block": self.block}
        )

    def mlp_computes(self) -> Measurement:
        if "mlp_window" not in self.captured or not self.has_halves:
            return _NO_HALVES if "mlp_window" in self.captured else _NO_WRITES
        windows = self.at("mlp_window", "last")
        peak = int(np.nanargmax(windows[~self.held_out].mean(0)))
        recovery, count = self.on_held_out(windows[:, peak])
        delay = self.resampled(self.peak_delay("mlp_window"))
        details = {"peak": peak, "block": self.block}
        return Measurement({"recovery": recovery, "delay": delay}, n=count, depth=peak + 1, details=details)

    def first_block(self) -> Measurement:
        if "first_writes" not in self.captured:
            return _NO_WRITES
        recovery = intervals.pair_mean(self.captured.first_writes.values, self.members)
        return Measurement({"recovery": recovery}, n=self.subjects, depth=1)

    def mover_head(self) -> Measurement:
        if "head_total" not in self.captured or not self.has_halves:
            return _NO_HALVES if "head_total" in self.captured else _NO_HEADS
        block, head = design.ranked_heads(self.captured.head_total, self.held_out)[0]
        recovery, count = self.on_held_out(self.captured.head_total.sel(head_block=block, head=head).values)
        return Measurement(
            {"recovery": recovery}, n=count, depth=block + 1, details={"head": f"{block}.{head}"}
        )

    def bottleneck(self) -> Measurement:
        mover, captured = self.mover_head(), self.captured
        if mover.untestable:
            return mover
        scored = captured.held_out.values
        before, after = captured.ranked_first.values[scored], captured.ablated_first.values[scored, 0]
        if not before.any():
            return Measurement(
                untestable="No held-out subject has its answer ranked first, so none can lose it."
            )
        details = {**mover.details, "before": before.mean(), "after": after.mean()}
        kept = intervals.proportion(after[before])
        return Measurement({"kept": kept}, n=int(before.sum()), depth=mover.depth, details=details)

    def tables(self) -> dict[str, Any]:
        captured = self.captured
        relations = captured.relation.values[self.members[:, 0]]
        groups = {"all": np.ones(len(relations), dtype=bool)} | {
            n: relations == n for n in dict.fromkeys(relations)
        }

        def means(*names: str) -> pd.DataFrame | None:
            if not (present := [name for name in names if name in captured]):
                return None
            by_relation = {
                name: captured[present].isel(patch=own).mean("patch") for name, own in groups.items()
            }
            frames = [
                mean.to_dataframe().reset_index().assign(relation=name) for name, mean in by_relation.items()
            ]
            return pd.concat(frames).dropna(subset=present, how="all")

        return {
            "handoff": self.block,
            "threshold": self.rule["recovery"],
            "sweeps": means("state", "attention", "mlp", "attention_window", "mlp_window"),
            "heads": means("head_total", "head_direct"),
            "ablations": _ablations(captured) if "ablated_first" in captured else None,
            "by_relation": [self.summary(name, own) for name, own in groups.items() if name != "all"],
        }

    def summary(self, relation: str, own: np.ndarray) -> dict[str, Any]:
        row = {"relation": relation, "handoff": int(self.handoff_of(own[None] / own.sum())[0]), "head": None}
        if "head_total" in self.captured:
            block, head = design.ranked_heads(self.captured.head_total, ~own)[0]
            recovery = self.captured.head_total.sel(head_block=block, head=head).values[own].mean()
            row |= {"head": f"{block}.{head}", "recovery": float(recovery)}
        return row


def _relations(captured: xr.Dataset) -> list[list]:
    """For each relation: subjects, how many rank their answer first, pairs, and how many were patched."""
    of_pair = captured.relation.values[captured.members.values[:, 0]]
    return [
        [
            name,
            own.sum(),
            captured.ranked_first.values[own].sum(),
            pairs.sum() // 2,
            captured.usable.values[pairs].sum() // 2,
        ]
        for name in dict.fromkeys(captured.relation.values)
        for own, pairs in [(captured.relation.values == name, of_pair == name)]
    ]


def _ablations(captured: xr.Dataset) -> pd.DataFrame:
    heads = [f"{block}.{head}" for block, head in captured.ablated_head.values]
    accuracy = [captured.ranked_first.values.mean(), *captured.ablated_first.values.mean(0)]
    return pd.DataFrame({"head": ["none", *heads], "accuracy": accuracy})
