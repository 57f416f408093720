"""Does a placeholder precede the answer, and how fast does the answer come?"""

import re
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim
from caseback.maths import clusters, intervals
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.lens.design import Stimuli
from caseback.studies.lens.tables import Tables, describe
from caseback.studies.study import Analysis


@dataclass(frozen=True)
class Leads:
    """Whether a placeholder is the lens's top token."""

    prompts: np.ndarray  # [answered prompt, depth]
    text: np.ndarray  # [position, depth], window after window of ordinary text
    windows: int


def analyse(setup: Setup) -> Analysis[Tables]:
    """Measures both claims on the prompts that the model answers."""
    read, claim = setup.captures["lens"], setup.claims["lens.sudden"]
    right, rng = np.flatnonzero(read.correct.values), setup.rng("halves")
    pattern = re.compile(setup.claims["lens.placeholder"].parameters["placeholder"])
    is_placeholder = np.vectorize(lambda token: bool(pattern.fullmatch(token)))
    blank, ordinary = is_placeholder(read.candidate.values[..., 0]), is_placeholder(read.ordinary_top.values)
    climbs = climb_lengths(read.answer_prob.values[right], claim)
    wordings, windows = read.wording.values[right], read.sizes["window"]
    twins = twins_answers = None
    if (twin := setup.captures.get("lens.twin")) is not None:
        tops = is_placeholder(twin.top_token.values)[right], is_placeholder(twin.ordinary_top.values)
        twins, twins_answers = Leads(*tops, windows), twin.answer_prob.values[right]
    placeholding = placeholder(Leads(blank[right], ordinary, windows), twins, wordings, rng)
    rising = _sudden_beside_baselines(read.isel(prompt=right), twins_answers, claim)
    measurements = {"lens.placeholder": placeholding, "lens.sudden": rising}
    arrived = first_reaching(read.answer_prob.values[right], claim.parameters["to"])
    return Analysis(
        {id: replace(measured, gates={"answered": len(right)}) for id, measured in measurements.items()},
        describe(read, setup.stimuli_as(Stimuli), blank, ordinary, arrived, climbs),
    )


def first_reaching(probabilities: np.ndarray, share: float) -> np.ndarray:
    """For each prompt of [prompt, depth], the first depth at which it has this share of its peak."""
    return (probabilities >= share * probabilities.max(-1, keepdims=True)).argmax(-1)


def climb_lengths(probabilities: np.ndarray, claim: Claim) -> np.ndarray:
    """[prompt]: the blocks that `probabilities` [prompt, depth] take between the claim's two shares."""
    begun = first_reaching(probabilities, claim.parameters["from"])
    return first_reaching(probabilities, claim.parameters["to"]) - begun


def sudden(probabilities: np.ndarray, wordings: np.ndarray, claim: Claim) -> Estimate:
    """The median, over `wordings` [prompt], of each one's median climb in blocks."""
    return clusters.median(climb_lengths(probabilities, claim), wordings)


def held_out(wordings: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[answered prompt]: whether it is in the half of the `wordings` on which the placeholder is scored."""
    return np.isin(wordings, rng.permutation(np.unique(wordings))[::2])


def placeholder(
    leads: Leads, twin: Leads | None, wordings: np.ndarray, rng: np.random.Generator
) -> Measurement:
    """The depth is chosen on half of the `wordings` [answered prompt], and scored on the other half."""
    if len(set(wordings)) < 2:
        return Measurement(
            untestable="Too few wordings were answered to choose a depth on some and score others."
        )
    scoring = held_out(wordings, rng)
    depth = int(leads.prompts[~scoring].mean(0).argmax())

    def estimates(side: Leads) -> dict[str, Estimate]:
        share = clusters.share(side.prompts[scoring, depth], wordings[scoring])
        by_window = [window.mean() for window in np.array_split(side.text[:, depth], side.windows)]
        ratio = intervals.ratio(share, intervals.mean(by_window), least=1 / len(side.text))
        return {"share": share, "ratio": ratio}

    return Measurement(
        estimates(leads),
        n=int(scoring.sum()),
        depth=depth,
        details={
            "most": leads.prompts.mean(0).max(),
            "answered": len(leads.prompts),
            "ordinary": leads.text[:, depth].mean(),
        },
        twin={name: estimate.value for name, estimate in estimates(twin).items()} if twin else {},
    )


def _sudden_beside_baselines(answered: xr.Dataset, twin: np.ndarray | None, claim: Claim) -> Measurement:
    """A softmax makes any steady rise look sudden, so the same is measured of a state that moves steadily."""
    wordings = answered.wording.values
    if not len(wordings):
        return Measurement(n=0)
    steady = sudden(answered.steady_prob.values, wordings, claim).value
    return Measurement(
        {"blocks": sudden(answered.answer_prob.values, wordings, claim)},
        n=len(wordings),
        details={"steady": steady, "steady_is_sudden": claim.criteria["blocks"].met_by(steady)},
        twin={} if twin is None else {"blocks": sudden(twin, wordings, claim).value},
    )
