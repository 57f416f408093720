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
from caseback.store.setup import Setup
from caseback.studies.facts import design
from caseback.studies.study import Analysis

ALL = "all relations"
_DRAWN_RELATIONS = 4  # that have figures of their own
_MOST_LISTED = 300  # facts that were not patched
_NO_WRITES = Measurement(
    untestable="This model's blocks do not split into attention and MLP writes that add up."
)
_NO_HEADS = Measurement(untestable="No attention heads could be found in this model.")
_NO_HALVES = Measurement(
    untestable="One half of the subjects has no usable pair, so nothing can be held out."
)
_NO_MOVE = Measurement(untestable="The subject ends each prompt, so the fact has nowhere to move to.")


def analyse(setup: Setup) -> Analysis:
    captured = setup.captures["facts"]
    members = captured.members.values[captured.usable.values]
    gates = {"subjects": len(set(captured.name.values[members].ravel()))}
    tables: dict[str, Any] = {
        "relations": _relations(captured, setup),
        "unused": _unused(captured, setup),
        "most_listed": _MOST_LISTED,
        "rows": {"pair": _pairs(captured)} if captured.sizes["pair"] else {},
    }
    if "state" not in captured:
        unmeasured = Measurement(gates=gates, untestable="No pair could be patched.")
        return Analysis(dict.fromkeys(setup.claims, unmeasured), tables | {"by_relation": []})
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


def _pairs(captured: xr.Dataset) -> xr.Dataset:
    """Each pair with its two prompts, and its recoveries if it was patched."""
    source, target = (captured.isel(subject=captured.members.isel(side=side)) for side in (0, 1))
    pairs = source[["relation", "held_out", "margin", "usable"]]
    for side, own in (("source", source), ("target", target)):
        pairs = pairs.assign(
            {side: own["name"], f"{side}_text": own.subject_text, f"{side}_answer": own.answer}
        )
    if "state" not in captured:
        return pairs
    patched = captured.drop_dims(["subject", "pair"])
    placed = patched.rename(patch="pair").assign_coords(pair=np.flatnonzero(captured.usable))
    return pairs.merge(placed.reindex(pair=range(pairs.sizes["pair"]), fill_value={"dissected": False}))


def _mean(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """[..., block], from `weights` [..., patch] and `values` [patch, block]. What has no value is −∞."""
    total = weights @ np.isfinite(values).astype(float)
    sums = weights @ np.nan_to_num(values)
    return np.divide(sums, total, out=np.full_like(sums, -np.inf), where=total > 0)


class _Sweeps:
    def __init__(self, captured: xr.Dataset, setup: Setup) -> None:
        self.captured, self.setup = captured, setup
        self.rule = setup.claims["facts.handoff"].parameters
        rows = captured.members.values[captured.usable.values]
        # A subject that is in several relations counts once.
        self.entity = pd.factorize(captured.name.values)[0]
        self.members, self.relations = self.entity[rows], captured.relation.values[rows[:, 0]]
        self.dissected, held_out = captured.dissected.values, captured.held_out.values[rows[:, 0]]
        self.choosing, self.scoring = self.dissected & ~held_out, self.dissected & held_out
        self.moving = captured.state.sel(role="subject end").notnull().any("block").values
        self.last, self.subject = self.at("state"), self.at("state", "subject end")
        self.block = int(self.handoff_of(self.moving))

    def at(self, sweep: str, role: str = "last") -> np.ndarray:
        """[patch, block]. NaN where the subject ends its prompt: nothing moves there."""
        return np.where(self.moving[:, None], self.captured[sweep].sel(role=role).astype(float), np.nan)

    def count(self, patches: np.ndarray) -> int:
        return len(np.unique(self.members[patches]))

    def handoff_of(self, weights: np.ndarray) -> np.ndarray:
        crossed = _mean(weights, self.last) >= self.rule["recovery"]
        crossed[..., -1] = True  # The final block's state decides the output.
        return crossed.argmax(-1)

    def resampled(self, statistic: Callable[[np.ndarray], np.ndarray]) -> Estimate:
        """`statistic` takes weights [draw, patch]."""

        def on_moving(weights: np.ndarray) -> np.ndarray:
            spread = np.zeros((len(weights), len(self.moving)))
            spread[:, self.moving] = weights
            return statistic(spread)

        return intervals.pair_bootstrap(on_moving, self.members[self.moving], self.setup.rng("bootstrap"))

    def peak(self, sweep: str, weights: np.ndarray) -> np.ndarray:
        return _mean(weights, self.at(sweep)).argmax(-1)

    def delay(self, sweep: str, weights: np.ndarray) -> np.ndarray:
        return self.peak(sweep, weights) - self.handoff_of(weights)

    def mean_over(self, patches: np.ndarray, values: np.ndarray) -> Estimate:
        return intervals.pair_mean(values[patches], self.members[patches])

    def handoff(self) -> Measurement:
        if not self.moving.any():
            return _NO_MOVE

        def held(weights: np.ndarray) -> np.ndarray:
            earlier = self.handoff_of(weights)[:, None] - np.arange(1, self.rule["lookback"] + 1)
            return np.take_along_axis(_mean(weights, self.subject), earlier.clip(0), -1).max(-1)

        after = self.resampled(lambda weights: self.last.shape[1] - 1 - self.handoff_of(weights))
        estimates = {"blocks_after": after, "held": self.resampled(held)}
        earlier = (self.block - np.arange(1, self.rule["lookback"] + 1)).clip(0)
        details = {
            "block": self.block,
            "last": _mean(self.moving, self.last)[self.block],
            "held_at": earlier[_mean(self.moving, self.subject)[earlier].argmax()],
        }
        return Measurement(estimates, n=self.count(self.moving), depth=self.block + 1, details=details)

    def attention_moves(self) -> Measurement:
        used = self.dissected & self.moving
        if "attention" not in self.captured or not used.any():
            return _NO_MOVE if "attention" in self.captured else _NO_WRITES
        peak = int(self.peak("attention", used))
        distance = self.resampled(lambda weights: np.abs(self.delay("attention", weights)))
        details = {"peak": peak, "block": self.block, "height": _mean(used, self.at("attention"))[peak]}
        return Measurement({"distance": distance}, n=self.count(used), depth=peak + 1, details=details)

    def mlp_computes(self) -> Measurement:
        if "mlp_window" not in self.captured or not self.moving.any():
            return _NO_MOVE if "mlp_window" in self.captured else _NO_WRITES
        choosing, scoring = self.choosing & self.moving, self.scoring & self.moving
        if not (choosing.any() and scoring.any()):
            return _NO_HALVES
        peak = int(self.peak("mlp_window", choosing))
        estimates = {
            "recovery": self.mean_over(scoring, self.at("mlp_window")[:, peak]),
            "delay": self.resampled(
                lambda weights: self.peak("mlp_window", weights * choosing) - self.handoff_of(weights)
            ),
        }
        details = {"peak": peak, "block": self.block}
        return Measurement(estimates, n=self.count(scoring), depth=peak + 1, details=details)

    def first_block(self) -> Measurement:
        if "first_writes" not in self.captured:
            return _NO_WRITES
        recovery = self.mean_over(self.dissected, self.captured.first_writes.values)
        return Measurement({"recovery": recovery}, n=self.count(self.dissected), depth=1)

    def best_head(self, among: np.ndarray) -> tuple[tuple[int, int], np.ndarray]:
        """Its place, and its recovery [patch]."""
        block, head = design.ranked_heads(self.captured.head_total, among)[0]
        return (block, head), self.captured.head_total.sel(head_block=block, head=head).values

    def mover_head(self) -> Measurement:
        if "head_total" not in self.captured:
            return _NO_HEADS
        if not (self.choosing.any() and self.scoring.any()):
            return _NO_HALVES
        (block, head), recovery = self.best_head(self.choosing)
        return Measurement(
            {"recovery": self.mean_over(self.scoring, recovery)},
            n=self.count(self.scoring),
            depth=block + 1,
            details={"head": f"{block}.{head}"},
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
        kept = pd.Series(after[before]).groupby(self.entity[scored][before]).mean()
        details = {**mover.details, "before": before.mean(), "after": after.mean()}
        return Measurement(
            {"kept": intervals.proportion(kept)}, n=len(kept), depth=mover.depth, details=details
        )

    def tables(self) -> dict[str, Any]:
        captured = self.captured
        names = list(dict.fromkeys(self.relations))
        drawn = pd.Series(self.relations).value_counts(sort=False).nlargest(_DRAWN_RELATIONS).index
        groups = {name: self.relations == name for name in names if name in drawn}
        if len(names) > 1:
            groups = {ALL: np.ones(len(self.relations), dtype=bool)} | groups

        def means(*sweeps: str) -> pd.DataFrame | None:
            if not (present := [sweep for sweep in sweeps if sweep in captured]):
                return None
            frames = [
                captured[present]
                .isel(patch=own)
                .mean("patch")
                .to_dataframe()
                .reset_index()
                .assign(relation=name)
                for name, own in groups.items()
            ]
            return pd.concat(frames).dropna(subset=present, how="all")

        return {
            "handoff": self.block if self.moving.any() else None,
            "threshold": self.rule["recovery"],
            "sweeps": means("state", "attention", "mlp", "attention_window", "mlp_window"),
            "heads": means("head_total", "head_direct"),
            "ablations": _ablations(captured, list(groups)) if "ablated_first" in captured else None,
            "by_relation": [self.summary(name) for name in names],
        }

    def summary(self, relation: str) -> dict[str, Any]:
        """One relation alone. Its peaks are chosen and scored on the same pairs."""
        captured, own = self.captured, self.relations == relation
        row: dict[str, Any] = {"relation": relation}
        if (own & self.moving).any():
            row["handoff"] = block = int(self.handoff_of(own))
            for name, values in (("subject", self.subject), ("last", self.last)):
                row[name] = _mean(own, values)[max(block - 1, 0) : block + 1].tolist()
        own &= self.dissected
        for sweep in ("attention", "mlp_window"):
            if sweep in captured and (own & self.moving).any():
                row[sweep] = int(self.peak(sweep, own)), float(_mean(own, self.at(sweep)).max())
        if "head_total" in captured and own.any():
            place, recovery = self.best_head(own)
            row["head"] = f"{place[0]}.{place[1]}", float(recovery[own].mean())
            if "ablated_first" in captured:
                asked = captured.relation.values == relation
                after = captured.ablated_first.values[
                    asked, captured.ablated_head.values.tolist().index([*place])
                ]
                row["accuracy"] = [float(captured.ranked_first.values[asked].mean()), float(after.mean())]
        return row


def _relations(captured: xr.Dataset, setup: Setup) -> list[list]:
    """For each relation: its facts, those sampled, those ranked first, its pairs, and those patched."""
    of_pair = captured.relation.values[captured.members.values[::2, 0]]
    return [
        [
            name,
            len(setup.stimuli["relations"][name]["facts"]),
            own.sum(),
            captured.ranked_first.values[own].sum(),
            (of_pair == name).sum(),
            captured.usable.values[::2][of_pair == name].sum(),
        ]
        for name in dict.fromkeys(captured.relation.values)
        for own in [captured.relation.values == name]
    ]


def _unused(captured: xr.Dataset, setup: Setup) -> list[list[str]]:
    """Relation, subject, answer and reason, for each fact that was not patched. The model's misses first."""
    members, margins, answers = captured.members.values, captured.margin.values, captured.answer.values
    sampled = list(zip(captured.relation.values, captured.name.values, answers, strict=True))
    rows = []
    for row in np.setdiff1d(np.arange(len(sampled)), members[captured.usable.values]):
        own = members[:, 0] == row
        if not own.any():
            reason = "It has no partner with another answer in its half of the sample, within the budget."
        elif margins[own].min() <= 0:
            reason = (
                f"The model finds “{answers[members[own, 1][margins[own].argmin()]]}” at least as likely."
            )
        else:
            reason = "The model got each of its partners wrong."
        rows.append([*sampled[row], reason])
    drawn = set(sampled)
    return rows + [
        [name, subject, answer, "It was not drawn: the budget of subjects was spent."]
        for name, relation in setup.stimuli["relations"].items()
        for subject, answer in relation["facts"]
        if (name, subject, answer) not in drawn
    ]


def _ablations(captured: xr.Dataset, relations: list[str]) -> pd.DataFrame:
    heads = ["none", *(f"{block}.{head}" for block, head in captured.ablated_head.values)]
    right = np.column_stack([captured.ranked_first.values, captured.ablated_first.values])
    frames = [
        pd.DataFrame({"relation": name, "head": heads, "accuracy": right[own].mean(0)})
        for name in relations
        for own in [(captured.relation.values == name) | (name == ALL)]
    ]
    return pd.concat(frames)
