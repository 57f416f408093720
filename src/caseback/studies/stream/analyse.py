"""Do the first and last blocks stand apart, is the first token an anchor, and how wide is the stream?"""

import math
from dataclasses import replace

import numpy as np
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.maths import intervals, spectra
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.stream import profile
from caseback.studies.stream.design import Settings
from caseback.studies.stream.tables import Tables
from caseback.studies.study import Analysis


def analyse(setup: Setup) -> Analysis[Tables]:
    """Measures the six claims on ordinary text and, for the editor, on the lens's answered prompts."""
    read, lens, claims = setup.captures["stream"], setup.captures["lens"], setup.claims
    answers = lens[["answer_prob", "entropy"]].isel(prompt=lens.correct.values)
    depths, blocks = profile.by_depth(read), profile.by_block(read)
    anchored = depths.ratio.map(claims["stream.anchor"].criteria["ratio"].met_by).to_numpy()
    measured = {
        "stream.first_block": _first_block(read),
        "stream.last_block": _last_block(read, setup.rng("halves")),
        "stream.editor": _editor(read, answers.answer_prob.values),
        "stream.anchor": _anchor(read, anchored, claims["stream.anchor"].parameters["one_depth_in"]),
        "stream.sink": _sink(read, anchored),
        "stream.width": _width(read),
    }
    replacing = blocks.cosine.map(claims["stream.first_block"].criteria["cosine"].met_by).to_numpy()
    blocks["regime"] = profile.regimes(blocks, replacing, claims["stream.last_block"].parameters["resolving"])
    tables = Tables(
        read=read,
        tokens=int(read.tokens.sum()),
        planned=setup.settings_as(Settings).tokens,
        needed=spectra.TOKENS_PER_DIMENSION * read.sizes["width"],
        held=spectra.HELD,
        depths=depths,
        blocks=blocks,
        regimes=profile.by_regime(blocks),
        anchor=profile.anchor(read, depths, blocks, anchored),
        answered=answers.sizes["prompt"],
        answers=answers.mean("prompt").to_dataframe().reset_index() if answers.sizes["prompt"] else None,
    )
    windows = {"windows": read.sizes["window"]}
    return Analysis({id: replace(m, gates={**m.gates, **windows}) for id, m in measured.items()}, tables)


def _first_block(read: xr.Dataset) -> Measurement:
    return Measurement({"cosine": intervals.mean(read.cosine[:, 0])}, n=read.sizes["window"], depth=1)


def _last_block(read: xr.Dataset, rng: np.random.Generator) -> Measurement:
    last = read.sizes["block"] - 1
    if last < 2:
        return Measurement(untestable="The model has no block between its first and its last.")
    order = rng.permutation(read.sizes["window"])
    choosing, scoring = np.array_split(order, 2) if len(order) > 1 else (order, order)
    rival = 1 + int(read.cosine.values[choosing, 1:-1].mean(0).argmin())
    cosines = read.cosine.values[scoring]
    estimates = {"margin": intervals.mean(cosines[:, rival] - cosines[:, last])}
    details = {"cosine": cosines[:, last].mean(), "rival": rival, "rival_cosine": cosines[:, rival].mean()}
    if "entropy" not in read:
        return Measurement(estimates, untestable="The lens was not read, so there is no entropy to compare.")
    before, after = read.entropy.values[:, -2:].T
    estimates["rise"] = intervals.mean(after - before)
    details |= {"before": before.mean(), "after": after.mean()}
    return Measurement(estimates, n=len(scoring), depth=last + 1, details=details)


def _editor(read: xr.Dataset, probabilities: np.ndarray) -> Measurement:
    """`probabilities` is [answered prompt, depth]."""
    gates = {"answered": len(probabilities)}
    entering, leaving = read.first_norm.values[:, -2:].T
    if not entering.all():
        return Measurement(gates=gates, untestable="The first token's state is zero, so it cannot be halved.")
    estimates, details = {"kept": intervals.mean(leaving / entering)}, {}
    if len(probabilities):
        before, after = probabilities[:, -2:].T
        estimates["change"] = intervals.mean(after - before)
        details = {"before": before.mean(), "after": after.mean()}
    return Measurement(estimates, {}, gates, len(probabilities), read.sizes["block"], details=details)


def _anchor(read: xr.Dataset, anchored: np.ndarray, one_depth_in: int) -> Measurement:
    ratios, needed = profile.first_ratios(read), math.ceil(len(anchored) / one_depth_in)
    reached = intervals.median(np.sort(ratios, axis=1)[:, -needed])
    details = {"needed": needed, "depths": len(anchored), "peak": np.median(ratios, axis=0).max()}
    return Measurement({"ratio": reached}, n=len(ratios), details=details)


def _sink(read: xr.Dataset, anchored: np.ndarray) -> Measurement:
    if "sink" not in read:
        return Measurement(untestable="The model gives no attention weights from position 16 on.")
    attends = read.sink.notnull().all("window").values
    there = attends & anchored[:-1]
    gates = {"anchored": int(there.sum())}
    # With no anchor the gate fails, and the weight over all blocks is what there is to show.
    weights = read.sink.values[:, there if there.any() else attends]
    return Measurement({"weight": intervals.mean(weights.mean(1))}, {}, gates, len(weights), details=gates)


def _width(read: xr.Dataset) -> Measurement:
    depth, width, tokens = read.attrs["narrowest_depth"], read.sizes["width"], int(read.tokens.sum())
    fewest = int(read.directions[depth])
    # A half with fewer tokens than dimensions cannot fill the space, so it could refute nothing.
    if "half_variance" in read and tokens > 2 * width:
        share = spectra.share_needed(read.variance.values[depth], read.half_variance.values)
    else:
        share = Estimate(fewest / width)
    few = tokens < spectra.TOKENS_PER_DIMENSION * width
    details = {"fewest": fewest, "width": width, "held": spectra.HELD, "few": few}
    return Measurement({"share": share}, n=tokens, depth=depth, details=details)
