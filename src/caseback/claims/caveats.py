"""What a reader must know beside a verdict."""

from collections.abc import Mapping

from caseback.claims.findings import CriterionResult
from caseback.claims.plan import Claim


def caveat(claim: Claim, criteria: Mapping[str, CriterionResult]) -> str | None:
    """Sentences on an untrained twin that meets a threshold too, and on a value that has no interval."""
    return " ".join([*_of_twin(claim, criteria), *_of_unbounded(claim, criteria)]) or None


def _of_twin(claim: Claim, criteria: Mapping[str, CriterionResult]) -> list[str]:
    judged = {name: wanted for name, wanted in claim.criteria.items() if wanted.thresholds}
    shared = [
        f"{wanted.statistic}: {round(twin, 6) + 0.0:.3g}"  # Float32 noise about 0 is not a reading.
        for name, wanted in judged.items()
        if criteria[name].met and (twin := criteria[name].twin) is not None and wanted.met_by(twin)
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
