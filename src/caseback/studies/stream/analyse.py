"""Do the first and last blocks stand apart, is the first token an anchor, and how wide is the stream?"""

import math
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.maths import clusters, spectra
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.stream import profile
from caseback.studies.stream.design import Settings
from caseback.studies.stream.tables import Tables
from caseback.studies.study import Analysis

LONGEST_STRETCH, FEWEST_STRETCHES = 10, 12  # in windows, and in stretches where there are as many windows


@dataclass(frozen=True)
class Readings:
    """What the model, or its twin, gave. Intervals count the distinct `stretches` and `wordings`."""

    read: xr.Dataset  # the capture of ordinary text
    stretches: np.ndarray  # [window]
    answers: np.ndarray  # [answered prompt, depth]: the answer's probability
    wordings: np.ndarray  # [answered prompt]

    def mean(self, values: np.ndarray) -> Estimate:
        """The mean of `values` [window]."""
        return clusters.mean(values, self.stretches)


def stretches(windows: int) -> np.ndarray:
    """[window]: its stretch of consecutive windows. Neighbours share a passage, so they count as one."""
    count = max(windows // LONGEST_STRETCH, min(windows, FEWEST_STRETCHES))
    return np.arange(windows) * count // windows


def analyse(setup: Setup) -> Analysis[Tables]:
    """Measures the six claims on ordinary text and, for the editor, on the lens's answered prompts."""
    read, lens, claims = setup.captures["stream"], setup.captures["lens"], setup.claims
    right, windows = lens.correct.values, read.sizes["window"]
    answers = lens[["prompt_text", "answer_prob", "entropy"]].isel(prompt=right)
    depths, blocks = profile.by_depth(read), profile.by_block(read)
    anchored = depths.ratio.map(claims["stream.anchor"].criteria["ratio"].met_by).to_numpy()
    model = Readings(read, stretches(windows), answers.answer_prob.values, lens.wording.values[right])
    measured = _measured(model, anchored, setup)
    if setup.captures.keys() >= {"lens.twin", "stream.twin"}:
        twin_answers = setup.captures["lens.twin"].answer_prob.values[right]
        twin = replace(model, read=setup.captures["stream.twin"], answers=twin_answers)
        for id, in_twin in _measured(twin, anchored, setup).items():
            values = {name: estimate.value for name, estimate in in_twin.estimates.items()}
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
        anchor=profile.anchor(read, depths, blocks, anchored),
        answered=answers.sizes["prompt"],
        answers=answers,
        wordings=model.wordings,
    )
    gated = {
        id: replace(measurement, gates={**measurement.gates, "windows": windows})
        for id, measurement in measured.items()
    }
    return Analysis(gated, tables)


def _measured(side: Readings, anchored: np.ndarray, setup: Setup) -> dict[str, Measurement]:
    """`anchored` [depth] is always the model's, so that the twin's sink is read in the same blocks."""
    return {
        "stream.first_block": first_block(side),
        "stream.last_block": last_block(side, setup.rng("halves")),
        "stream.editor": editor(side),
        "stream.anchor": anchor(side, setup.claims["stream.anchor"].parameters["one_depth_in"]),
        "stream.sink": sink(side, anchored),
        "stream.width": replace(width(side.read), readings={"outliers": _has_outliers(side.read)}),
    }


def first_block(side: Readings) -> Measurement:
    """The cosine of the embedding with block 0's output."""
    return Measurement({"cosine": side.mean(side.read.cosine.values[:, 0])}, n=len(side.stretches), depth=1)


def halves(stretches: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """The windows on which the last block's rival is chosen, and those on which the two are compared."""
    order = rng.permutation(stretches.max() + 1)
    parts = np.array_split(order, 2) if len(order) > 1 else [order, order]
    return [np.nonzero(part[:, None] == stretches)[1] for part in parts]


def last_block(side: Readings, rng: np.random.Generator) -> Measurement:
    """How far the last block's cosine is below the lowest middle block's, and the rise in entropy (nats)."""
    read, last = side.read, side.read.sizes["block"] - 1
    if last < 2:
        return Measurement(untestable="The model has no block between its first and its last.")
    choosing, scoring = halves(side.stretches, rng)
    rival = 1 + int(read.cosine.values[choosing, 1:-1].mean(0).argmin())
    cosines = read.cosine.values[scoring]
    estimates = {"margin": clusters.mean(cosines[:, rival] - cosines[:, last], side.stretches[scoring])}
    details = {"cosine": cosines[:, last].mean(), "rival": rival, "rival_cosine": cosines[:, rival].mean()}
    if "entropy" not in read:
        return Measurement(estimates, untestable="The lens was not read, so there is no entropy to compare.")
    before, after = read.entropy.values[:, -2:].T
    estimates["rise"] = side.mean(after - before)
    details |= {"before": before.mean(), "after": after.mean()}
    readings = {
        "cosine": clusters.pooled(cosines[:, last], side.stretches[scoring]),
        "rival_cosine": clusters.pooled(cosines[:, rival], side.stretches[scoring]),
        "before": clusters.pooled(before, side.stretches),
        "after": clusters.pooled(after, side.stretches),
    }
    return Measurement(estimates, n=len(cosines), depth=last + 1, details=details, readings=readings)


def editor(side: Readings) -> Measurement:
    """The share of the first token's norm that the last block keeps, and its change to the answers."""
    gates = {"answered": len(side.answers)}
    entering, leaving = side.read.first_norm.values[:, -2:].T
    if not entering.all():
        return Measurement(gates=gates, untestable="The first token's state is zero, so it cannot be halved.")
    estimates, details, readings = {"kept": side.mean(leaving / entering)}, {}, {}
    if len(side.answers):
        before, after = side.answers[:, -2:].T
        estimates["change"] = clusters.mean(after - before, side.wordings)
        details = {"before": before.mean(), "after": after.mean()}
        readings = {
            "before": clusters.pooled(before, side.wordings, clusters.share),
            "after": clusters.pooled(after, side.wordings, clusters.share),
        }
    depth = side.read.sizes["block"]
    return Measurement(estimates, {}, gates, len(side.answers), depth, details=details, readings=readings)


def anchor(side: Readings, one_depth_in: int) -> Measurement:
    """The first token's norm over the others', as reached at one depth in so many."""
    ratios = profile.first_ratios(side.read)
    windows, depths = ratios.shape
    needed = math.ceil(depths / one_depth_in)
    reached = clusters.median(np.sort(ratios, axis=1)[:, -needed], side.stretches)
    details = {"needed": needed, "depths": depths, "peak": np.median(ratios, axis=0).max()}
    return Measurement({"ratio": reached}, n=windows, details=details)


def sink(side: Readings, anchored: np.ndarray) -> Measurement:
    """The mean weight on the first token, in the blocks whose input is `anchored` [depth]."""
    if "sink" not in side.read:
        return Measurement(untestable="The model gives no attention weights from position 16 on.")
    attends = side.read.sink.notnull().all("window").values
    there = attends & anchored[:-1]
    gates = {"anchored": int(there.sum())}
    # With no anchor the gate fails, and the weight over all blocks is what there is to show.
    weights = side.read.sink.values[:, there if there.any() else attends]
    return Measurement({"weight": side.mean(weights.mean(1))}, {}, gates, len(weights), details=gates)


def width(read: xr.Dataset) -> Measurement:
    """The share of the directions that 99% of the variance needs, at the narrowest depth."""
    depth, size, tokens = read.attrs["narrowest_depth"], read.sizes["width"], int(read.tokens.sum())
    fewest = int(read.directions[depth])
    # A half with fewer tokens than dimensions cannot fill the space, so it could decide nothing.
    if "half_variance" in read and tokens > 2 * size:
        share = spectra.share_needed(read.variance.values[depth], read.half_variance.values)
    else:
        share = Estimate(fewest / size)
    few = tokens < spectra.TOKENS_PER_DIMENSION * size
    details = {"fewest": fewest, "width": size, "held": spectra.HELD, "few": few}
    return Measurement({"share": replace(share, items=tokens)}, n=tokens, depth=depth, details=details)


def _has_outliers(read: xr.Dataset) -> bool:
    """Whether, at the narrowest depth, states stray further from their mean than typical ones could."""
    depth = read.attrs["narrowest_depth"]
    return bool(read.variance[depth].sum() > (3 * read.norm[:, depth].median()) ** 2)
