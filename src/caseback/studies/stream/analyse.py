"""Do the first and last blocks stand apart, is the first token an anchor, and how wide is the stream?"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.claims.retrial import Retrial
from caseback.maths import clusters, intervals, spectra
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.stream import profile
from caseback.studies.stream.design import Settings
from caseback.studies.stream.tables import Tables
from caseback.studies.study import Analysis

LONGEST_STRETCH, FEWEST_STRETCHES = 10, 12  # in windows, and in stretches where there are as many windows


@dataclass(frozen=True)
class Readings:
    """What the model, or its twin, gave on ordinary text. Intervals count the distinct `stretches`."""

    read: xr.Dataset  # the capture
    stretches: np.ndarray  # [window]

    def mean(self, values: np.ndarray) -> Estimate:
        """The mean of `values` [window]."""
        return clusters.mean(values, self.stretches)

    def measured(
        self, estimate: Callable[..., Estimate] = clusters.mean, **values: np.ndarray
    ) -> Measurement:
        """The `estimate` of each criterion's `values` [window]."""

        def estimates(kept: np.ndarray) -> dict[str, Estimate]:
            return {name: estimate(each[kept], self.stretches[kept]) for name, each in values.items()}

        every = np.ones(len(self.stretches), dtype=bool)
        return Measurement(estimates(every), n=len(every), retrial=Retrial(estimates, self.stretches))


def stretches(windows: int) -> np.ndarray:
    """[window]: its stretch of consecutive windows. Neighbours share a passage, so they count as one."""
    count = max(windows // LONGEST_STRETCH, min(windows, FEWEST_STRETCHES))
    return np.arange(windows) * count // windows


def analyse(setup: Setup) -> Analysis[Tables]:
    """Measures the claims on ordinary text and, for the editor's answers, on the lens's answered prompts."""
    read, lens, claims = setup.captures["stream"], setup.captures["lens"], setup.claims
    answers = lens[["prompt_text", "answer_prob", "entropy", "wording", "kind"]].isel(
        prompt=lens.correct.values
    )
    depths, blocks = profile.by_depth(read), profile.by_block(read)
    anchored = depths.ratio.map(claims["stream.anchor"].criteria["ratio"].met_by).to_numpy()
    model = Readings(read, stretches(read.sizes["window"]))
    measured = {
        id: replace(measurement, gates={**measurement.gates, "windows": read.sizes["window"]})
        for id, measurement in (_on_text(model, anchored, setup) | {"stream.width": width(read)}).items()
    }
    measured["stream.editor.answers"] = edited_answers(answers)
    for id, values in _in_twin(anchored, setup).items():
        measured[id] = replace(measured[id], twin=values)
    replacing = blocks.cosine.map(claims["stream.first_block"].criteria["cosine"].met_by).to_numpy()
    blocks["regime"] = profile.regimes(blocks, replacing, claims["stream.last_block"].parameters["resolving"])
    tables = Tables(
        read=read,
        stretches=model.stretches,
        tokens=int(read.tokens.sum()),
        planned=setup.settings_as(Settings).tokens,
        needed=spectra.TOKENS_PER_DIMENSION * read.sizes["width"],
        held=spectra.HELD,
        depths=depths,
        blocks=blocks,
        regimes=profile.by_regime(blocks),
        anchored=anchored,
        anchor=profile.anchor(read, depths, blocks, anchored),
        other_anchors=profile.other_anchors(read),
        anchor_ratio=spectra.ANCHOR_RATIO,
        answered=answers.sizes["prompt"],
        answers=answers,
        wordings=answers.wording.values,
    )
    return Analysis(measured, tables)


def _on_text(side: Readings, anchored: np.ndarray, setup: Setup) -> dict[str, Measurement]:
    """`anchored` [depth] is always the model's, so that the twin's sink is read in the same blocks."""
    return {
        "stream.first_block": first_block(side),
        "stream.last_block": last_block(side, setup.rng("halves")),
        "stream.editor.norm": edited_norm(side),
        "stream.anchor": anchor(side, anchored, setup.claims["stream.anchor"].parameters["one_depth_in"]),
        "stream.sink": sink(side, anchored),
    }


def _in_twin(anchored: np.ndarray, setup: Setup) -> dict[str, dict[str, float]]:
    if not setup.captures.keys() >= {"lens.twin", "stream.twin"}:
        return {}
    read, answers = setup.captures["stream.twin"], setup.captures["lens.twin"].answer_prob.values
    measured = _on_text(Readings(read, stretches(read.sizes["window"])), anchored, setup)
    values = {id: {name: got.value for name, got in one.estimates.items()} for id, one in measured.items()}
    return values | {"stream.editor.answers": {"change": float(np.diff(answers)[:, -1].mean())}}


def first_block(side: Readings) -> Measurement:
    """The cosine of the embedding with block 0's output."""
    return replace(side.measured(cosine=side.read.cosine.values[:, 0]), depth=1)


def margins(side: Readings, rng: np.random.Generator) -> np.ndarray:
    """[window]: the cosine of the middle block that turns most in the other half, less the last block's."""
    cosines = side.read.cosine.values
    is_first = rng.permutation(side.stretches.max() + 1)[side.stretches] % 2 == 0
    by_first, by_second = (1 + cosines[half, 1:-1].sum(0).argmin() for half in (is_first, ~is_first))
    return np.where(is_first, cosines[:, by_second], cosines[:, by_first]) - cosines[:, -1]


def last_block(side: Readings, rng: np.random.Generator) -> Measurement:
    """How far the last block's cosine is below the lowest middle block's, and the rise in entropy (nats)."""
    read, last = side.read, side.read.sizes["block"] - 1
    if last < 2:
        return Measurement(untestable="The model has no block between its first and its last.")
    if "entropy" not in read:
        reason = "The lens was not read, so there is no entropy to compare."
        return replace(side.measured(margin=margins(side, rng)), untestable=reason)
    cosines, (before, after) = read.cosine.values, read.entropy.values[:, -2:].T
    rival = 1 + int(cosines[:, 1:-1].mean(0).argmin())
    shown = {"cosine": cosines[:, last], "rival_cosine": cosines[:, rival], "before": before, "after": after}
    readings = {name: side.mean(values) for name, values in shown.items()}
    details = {"rival": rival} | {name: got.value for name, got in readings.items()}
    measured = side.measured(margin=margins(side, rng), rise=after - before)
    return replace(measured, depth=last + 1, details=details, readings=readings)


def edited_norm(side: Readings) -> Measurement:
    """The share of the first token's norm that the last block keeps."""
    entering, leaving = side.read.first_norm.values[:, -2:].T
    if not entering.all():
        return Measurement(untestable="The first token's state is zero, so it cannot be halved.")
    return replace(side.measured(kept=leaving / entering), depth=side.read.sizes["block"])


def edited_answers(answers: xr.Dataset) -> Measurement:
    """The last block's change to the answers' probability, and its fall from its peak, over wordings."""
    gates = {"answered": answers.sizes["prompt"]}
    if not answers.sizes["prompt"]:
        return Measurement(gates=gates, n=0)
    labels, first = np.unique(answers.wording.values, return_index=True)
    members = labels[:, None] == answers.wording.values
    curves = members @ answers.answer_prob.values / members.sum(1, keepdims=True)  # [wording, depth]
    peak, last = int(curves.mean(0).argmax()), curves.shape[1] - 1
    shown = {
        "two_before": curves[:, max(last - 2, 0)],
        "before": curves[:, -2],
        "after": curves[:, -1],
        "peak": curves[:, peak],
        "fall": curves[:, peak] - curves[:, -1],
    }
    readings = {name: intervals.mean(values) for name, values in shown.items()}

    def estimates(kept: np.ndarray) -> dict[str, Estimate]:
        return {"change": intervals.mean(curves[kept, -1] - curves[kept, -2])}

    return Measurement(
        estimates(np.ones(len(labels), dtype=bool)),
        gates=gates,
        n=answers.sizes["prompt"],
        depth=last,
        details={name: got.value for name, got in readings.items()} | {"blocks_early": last - peak},
        readings=readings,
        retrial=Retrial(estimates, labels, answers.kind.values[first]),
    )


def anchor(side: Readings, anchored: np.ndarray, one_depth_in: int) -> Measurement:
    """The first token's norm over the others', as reached at one depth in so many."""
    ratios = profile.first_ratios(side.read)
    needed = math.ceil(len(anchored) / one_depth_in)
    details = {
        "needed": needed,
        "depths": len(anchored),
        "anchored": int(anchored.sum()),
        "peak": np.median(ratios, axis=0).max(),
    }
    return replace(side.measured(clusters.median, ratio=np.sort(ratios, axis=1)[:, -needed]), details=details)


def sink(side: Readings, anchored: np.ndarray) -> Measurement:
    """The mean weight on the first token, in the blocks whose input is `anchored` [depth]."""
    if "sink" not in side.read:
        return Measurement(untestable="The model gives no attention weights from position 16 on.")
    attends = side.read.sink.notnull().all("window").values
    there = attends & anchored[:-1]
    gates = {"anchored": int(there.sum())}
    # With no anchor the gate fails, and the weight over all blocks is what there is to show.
    weights = side.read.sink.values[:, there if there.any() else attends]
    return replace(side.measured(weight=weights.mean(1)), gates=gates, details=gates)


def width(read: xr.Dataset) -> Measurement:
    """The share of the directions that 99% of the variance needs, at the narrowest depth, without anchors."""
    depth, size, tokens = read.attrs["narrowest_depth"], read.sizes["width"], int(read.tokens.sum())
    fewest = int(read.directions[depth])
    if "half_variance" in read:
        share = spectra.share_needed(read.variance.values[depth], read.half_variance.values, tokens)
    else:
        share = Estimate(fewest / size, items=1)
    details = {
        "fewest": fewest,
        "width": size,
        "held": spectra.HELD,
        "few": tokens < spectra.TOKENS_PER_DIMENSION * size,
        "anchors": int(read.anchors[:, depth].sum()),
    }
    return Measurement({"share": share}, n=tokens, depth=depth, details=details)
