"""What the section, the figures and the export show beside the claims."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from caseback.charts import bands
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.circuit.design import CMD_SHARES, Sizes
from caseback.tasks.judging import among, first_apart, judged, share_of_gap
from caseback.tasks.overview import Overview, overview
from caseback.trials.graph import Graph


@dataclass(frozen=True)
class Curve:
    """Faithfulness against size, for one ranking of the edges."""

    points: pd.DataFrame  # size; the faithfulness `value`, with `low` and `high`; and the pair `error`
    cmd: float


@dataclass(frozen=True)
class Ablated:
    """The circuit alone, under one kind of ablation."""

    faithfulness: Estimate
    error: Estimate


@dataclass(frozen=True)
class Circuit:
    """What was found for one task."""

    captured: xr.Dataset  # the task's part of the capture
    edges: pd.DataFrame  # those that can be drawn, best first: rank, sender, receiver (Nodes), attribution
    alone: Ablated  # the judged circuit, on every held-out pair
    learned: Curve  # this and the next are from a few of the held-out pairs
    attributed: Curve  # for the ranking by attribution alone
    under_means: Ablated | None  # None if the means do not lower the score, and so leave no gap

    def strongest(self, size: int, count: int = 20) -> pd.DataFrame:
        """Of the first `size` edges, the `count` with the largest absolute attribution."""
        return self.edges.head(size).sort_values("attribution", key=abs, ascending=False).head(count)


@dataclass(frozen=True)
class Tables:
    """`circuits` lacks the tasks for which none was sought."""

    graph: Graph
    sizes: Sizes
    circuits: dict[str, Circuit]
    pairs: dict[str, Overview]

    @property
    def unlike_mib(self) -> str | None:
        """How this model's graph differs from any that the MIB benchmark can load, if it does."""
        for level, block in enumerate(self.graph.blocks):
            if not (block.heads_read and block.heads_write):
                side = "writes" if block.heads_read else "reads"
                return (
                    f"block {level} {side} as one node, a{level}, that does not divide by head, "
                    "and that layout has a node for each head"
                )
        if len(set(self.graph.blocks)) > 1:
            return "its blocks differ in their heads or their wiring, and that layout has one kind of block"
        return None


def describe(graph: Graph, sizes: Sizes, parts: Mapping[str, xr.Dataset], setup: Setup) -> Tables:
    """`parts` has each task's part of the capture."""
    circuits = {
        task: _circuit(graph, sizes, captured) for task, captured in parts.items() if "ranking" in captured
    }
    return Tables(graph, sizes, circuits, {task: overview(part, setup, task) for task, part in parts.items()})


def rows_of(parts: Mapping[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    """For export: each held-out pair's scores, with every circuit alone and cut."""
    rows = {}
    for task, captured in parts.items():
        if "ranking" in captured:
            pairs = judged(captured)[["pair_text", "source", "target"]].rename(pair="judged")
            scores = captured[["alone", "without", "mean_alone", "mean_empty"]]
            rows[f"{task}.pair"] = pairs.assign(scores).rename(judged=f"{task}.pair")
    return rows


def cmd(faithfulness: Sequence[float] | np.ndarray) -> float:
    """MIB's circuit–model distance: the area between 1 and the `faithfulness` at each of CMD_SHARES."""
    return float(np.trapezoid(np.abs(1 - np.asarray(faithfulness)), CMD_SHARES))


def _circuit(graph: Graph, sizes: Sizes, captured: xr.Dataset) -> Circuit:
    best = captured.ranking.values[: max(sizes.slider[-1], sizes.judged)]
    edges = pd.DataFrame(
        {
            "rank": range(len(best)),
            "sender": [graph.senders[index] for index in graph.sender_of[best]],
            "receiver": [graph.receivers[index] for index in graph.receiver_of[best]],
            "attribution": captured.attribution.values[best].astype(float),
        }
    )
    # The same pairs, with the gap that the means leave.
    floor = captured.target.values.copy()
    floor[captured.held_out.values] = captured.mean_empty.values
    averaged = captured.assign(target=("pair", floor))
    has_gap = judged(captured).source.values.sum() > captured.mean_empty.values.sum()
    few = among(captured, first_apart(captured, captured.sizes["curve_pair"]))
    return Circuit(
        captured,
        edges,
        alone=ablated(captured.alone.values[0], captured),
        learned=_curve(dict(zip(sizes.every, captured.learned.values, strict=True)), few, sizes),
        attributed=_curve(dict(zip(sizes.cmd, captured.attributed.values, strict=True)), few, sizes),
        under_means=ablated(captured.mean_alone.values, averaged) if has_gap else None,
    )


def ablated(scores: np.ndarray, captured: xr.Dataset) -> Ablated:
    """From a circuit's `scores` [held-out pair], in nats."""
    held = judged(captured)
    return Ablated(
        faithfulness=share_of_gap(scores - held.target.values, captured),
        error=share_of_gap(np.abs(scores - held.source.values), captured),
    )


def _curve(scores: Mapping[int, np.ndarray], captured: xr.Dataset, sizes: Sizes) -> Curve:
    at = {size: ablated(row, captured) for size, row in scores.items()}
    points = bands.of_estimates({size: one.faithfulness for size, one in at.items()}, "size")
    points["error"] = [one.error.value for one in at.values()]
    return Curve(points, cmd([at[size].faithfulness.value for size in sizes.cmd]))
