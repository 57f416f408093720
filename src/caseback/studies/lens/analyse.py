"""Does a placeholder precede the answer, and how fast does the answer come?"""

import re
from dataclasses import replace

import numpy as np
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim
from caseback.claims.retrial import Retrial
from caseback.maths import clusters, intervals
from caseback.maths.intervals import Estimate
from caseback.maths.signflip import against_paired
from caseback.store.setup import Setup
from caseback.studies.lens import placeholders
from caseback.studies.lens.design import Stimuli
from caseback.studies.lens.tables import Tables, describe
from caseback.studies.study import Analysis

BLANK = "____"  # stands for every spelling of a blank


def analyse(setup: Setup) -> Analysis[Tables]:
    """Measures every claim on the prompts that the model answers."""
    read, twin, rising = setup.captures["lens"], setup.captures.get("lens.twin"), setup.claims["lens.sudden"]
    measurements, found = {}, {}
    for id, claim in setup.claims.items():
        if claim.subject is not None:
            tops = tops_of(read, claim)
            best = placeholders.search(tops, claim.parameters["endings"], setup.rng(claim.subject))
            measured = replace(placeholders.measured(tops, best), gates={"answered": len(tops.prompts)})
            measurements[id] = replace(measured, twin=_in_twin(twin, claim, best))
            found[claim.subject] = id, best
    answered = read[["answer_prob", "steady_prob", "wording", "kind"]].isel(prompt=read.correct.values)
    measurements["lens.sudden"] = replace(
        sudden(answered, rising, setup.rng("flips")),
        gates={"answered": answered.sizes["prompt"]},
        twin={} if twin is None else {"blocks": np.median(climb_lengths(twin.answer_prob.values, rising))},
    )
    arrived = first_reaching(answered.answer_prob.values, rising.parameters["to"])
    climbs = climb_lengths(answered.answer_prob.values, rising)
    return Analysis(measurements, describe(read, setup.stimuli_as(Stimuli), found, arrived, climbs))


def tops_of(read: xr.Dataset, claim: Claim) -> placeholders.Tops:
    """The top tokens of the kind that `claim` is about."""
    in_kind = read.kind.values == claim.subject
    rows = in_kind & read.correct.values
    tokens, probabilities = (read[name].values[rows, :, 0] for name in ("candidate", "candidate_prob"))
    answers = [answer.strip().casefold() for answer in read.answer.values[in_kind]]
    beginnings = {answer[:end] for answer in answers for end in range(1, len(answer) + 1)}
    barred = probabilities < claim.parameters["probability"]
    for row, leading, text in zip(barred, tokens, read.prompt_text.values[rows], strict=True):
        known = beginnings | set(re.findall(r"[^\W_]+", text.casefold()))
        row |= [token.strip().casefold() in known for token in leading]
    return placeholders.Tops(
        prompts=_blanks_as_one(tokens, claim),
        probabilities=probabilities,
        barred=barred,
        wordings=read.wording.values[rows],
        endings=_blanks_as_one(read.ending_top.values[in_kind], claim),
        text=_blanks_as_one(read.ordinary_top.values, claim),
        windows=read.sizes["window"],
    )


def _blanks_as_one(tokens: np.ndarray, claim: Claim) -> np.ndarray:
    pattern = re.compile(claim.parameters["placeholder"])
    names = {token: BLANK if pattern.fullmatch(token) else str(token) for token in set(tokens.flat)}
    return np.array([names[token] for token in tokens.flat], dtype=object).reshape(tokens.shape)


def _in_twin(
    twin: xr.Dataset | None, claim: Claim, best: placeholders.Placeholder | None
) -> dict[str, float]:
    if twin is None or best is None:
        return {}
    tokens = twin.top_token.values[twin.kind.values == claim.subject, best.depth]
    return {"share": float((_blanks_as_one(tokens, claim) == best.token).mean())}


def first_reaching(probabilities: np.ndarray, share: float) -> np.ndarray:
    """For each prompt of [prompt, depth], the first depth at which it has this share of its peak."""
    return (probabilities >= share * probabilities.max(-1, keepdims=True)).argmax(-1)


def climb_lengths(probabilities: np.ndarray, claim: Claim) -> np.ndarray:
    """[prompt]: the blocks that `probabilities` [prompt, depth] take between the claim's two shares."""
    begun = first_reaching(probabilities, claim.parameters["from"])
    return first_reaching(probabilities, claim.parameters["to"]) - begun


def sudden(answered: xr.Dataset, claim: Claim, rng: np.random.Generator) -> Measurement:
    """The median, over the wordings, of each one's median climb in blocks.

    A softmax makes any steady rise look sudden, so the climbs must be shorter than those of steady states.
    """
    if not answered.sizes["prompt"]:
        return Measurement(n=0)
    wordings = answered.wording.values
    climbs, steady = (
        clusters.by_cluster(climb_lengths(answered[name].values, claim), wordings, np.median)
        for name in ("answer_prob", "steady_prob")
    )
    labels, first = np.unique(wordings, return_index=True)

    def estimates(kept: np.ndarray) -> dict[str, Estimate]:
        return {"blocks": intervals.median(climbs[kept]), "lead": intervals.mean((steady - climbs)[kept])}

    control = replace(against_paired(climbs, steady, rng, smaller=True), null=float(np.median(steady)))
    return Measurement(
        estimates(np.ones(len(labels), dtype=bool)),
        {"steady": control},
        n=len(wordings),
        details={"steady": control.null},
        retrial=Retrial(estimates, labels, answered.kind.values[first]),
    )
