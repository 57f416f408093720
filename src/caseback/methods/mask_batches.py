"""The small batches of pairs on which a mask is trained. One that is split to fit gives the same update."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from caseback.engine.batching import batch_tokens, batches
from caseback.engine.edges import Edges
from caseback.engine.rows import PairRows, TokenPair, Values
from caseback.model.model import Model

BATCH_SHARE = 0.3  # of a full batch. Many small updates do more than a few large ones.
KEPT_BYTES = 1 << 29  # of baselines. Those of further batches are made anew at each visit.

Batch = dict[int, TokenPair]


class _Baseline(NamedTuple):
    rows: PairRows
    values: Values  # of the targets
    source: Tensor  # [pair]: the scores to match
    gaps: Tensor  # [pair]: the distances of the targets' scores from those


class MaskBatches:
    """Runs batches of `pairs` under a mask [edge], and says how far the scores are from the sources' own."""

    def __init__(self, model: Model, edges: Edges, pairs: list[TokenPair]) -> None:
        self._edges, self._room = edges, model.gradients.room("edges")
        self._room.require(pairs)
        small = batches(model.network, pairs, round(BATCH_SHARE * batch_tokens(model.network)))
        self._batches = [dict(zip(rows.indices, rows.pairs, strict=True)) for rows in small]
        self._gaps: dict[tuple[int, ...], float] = {}
        self._kept: dict[tuple[int, ...], _Baseline] = {}

    def shuffled(self, rng: np.random.Generator) -> list[Batch]:
        """Every batch, in a new order."""
        return [self._batches[number] for number in rng.permutation(len(self._batches))]

    def gradient(self, batch: Batch, mask: Tensor) -> Tensor:
        """[edge]: of the batch's mean error, which is squared while it is under an eighth of the gap."""
        rows = PairRows(self._edges.network, batch)
        if (key := tuple(batch)) not in self._gaps:
            gaps = [gaps for _, gaps in self._room.results(lambda part: self._baseline(part).gaps, rows)]
            self._gaps[key] = float(torch.cat(gaps).mean())

        def of_part(part: PairRows) -> Tensor:
            baseline = self._baseline(part)
            loss = partial(smooth_l1_loss, target=baseline.source, beta=self._gaps[key] / 8)
            share = len(part.pairs) / len(batch)
            return share * self._edges.gradient(baseline.rows, baseline.values, mask, loss)

        return torch.stack([found for _, found in self._room.results(of_part, rows)]).sum(0)

    def errors(self, batch: Batch, mask: Tensor) -> Tensor:
        """[pair]: each score less the source's own."""

        def of_part(part: PairRows) -> Tensor:
            baseline = self._baseline(part)
            return self._edges.scores(baseline.rows, baseline.values, mask) - baseline.source

        return torch.cat(
            [found for _, found in self._room.results(of_part, PairRows(self._edges.network, batch))]
        )

    def _baseline(self, rows: PairRows) -> _Baseline:
        """The earliest are kept while there is room for them, and so is the latest."""
        if (key := tuple(rows.indices)) not in self._kept:
            while sum(map(_bytes, self._kept.values())) > min(KEPT_BYTES, self._room.bytes / 4):
                self._kept.popitem()
            (source, _), (target, values) = (
                rows.record("source", []),
                rows.record("target", self._edges.sites),
            )
            self._kept[key] = _Baseline(rows, values, source, (source - target).abs())
        return self._kept[key]


def _bytes(baseline: _Baseline) -> int:
    return sum(values.nbytes for values in baseline.values.values()) + baseline.rows.prefix_bytes
