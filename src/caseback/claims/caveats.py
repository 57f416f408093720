"""What a reader must know beside a verdict."""

from collections.abc import Mapping

from caseback.claims.findings import CriterionResult
from caseback.claims.plan import Claim
from caseback.claims.retrial import Retrial

_NEGLIGIBLE = 0.01  # a twin's value, as a share of the model's, where a claim asks only for a sign


def caveat(claim: Claim, criteria: Mapping[str, CriterionResult], retrial: Retrial | None) -> str | None:
    """Sentences on a twin that meets a threshold too, a value with no interval, and a fragile refutation."""
    refuting = {
        name: claim.criteria[name] for name, got in criteria.items() if got.refutes(claim.criteria[name])
    }
    flips = retrial.flips(refuting) if retrial and refuting else ()
    return " ".join([*_of_twin(claim, criteria), *_of_unbounded(claim, criteria), *flips]) or None


def _of_twin(claim: Claim, criteria: Mapping[str, CriterionResult]) -> list[str]:
    judged = {name: wanted for name, wanted in claim.criteria.items() if wanted.thresholds}
    shared = [
        f"{wanted.statistic}: {round(twin, 6) + 0.0:.3g}"  # Float32 noise about 0 is not a reading.
        for name, wanted in judged.items()
        if criteria[name].met and (twin := criteria[name].twin) is not None and wanted.met_by(twin)
        if wanted.thresholds != [0] or abs(twin) >= _NEGLIGIBLE * abs(criteria[name].value)
    ]
    if not shared:
        return []
    if len(shared) < len(judged):
        return [f"The untrained twin meets part of the claim too ({'; '.join(shared)})."]
    return [f"The untrained twin meets the threshold too ({'; '.join(shared)}), so this takes no training."]


def _of_unbounded(claim: Claim, criteria: Mapping[str, CriterionResult]) -> list[str]:
    return [
        f"The study gives no interval for “{wanted.statistic}”, so its value alone met the threshold."
        for name, wanted in claim.criteria.items()
        if wanted.thresholds and criteria[name].cleared and criteria[name].bounds is None
    ]
