"""Whether a saved run's claims are as they were registered, worked out again and not taken on its word."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from caseback.claims.plan import Plan, StudyPlan
from caseback.hashing import digest_json
from caseback.inputs.plans import PlanFile
from caseback.planning import catalogue

_Studies = dict[str, StudyPlan]


@dataclass(frozen=True)
class Recheck:
    """`plan` has every mark that could be worked out again. The lists name claims."""

    plan: Plan
    mismarked: list[str] = field(default_factory=list)  # saved as registered and are not, or the reverse
    missing: list[str] = field(default_factory=list)  # built in, and not in the saved plan
    undecided: list[str] = field(default_factory=list)  # whose mark rests on another version's built-in plan


def built_in_digests(plan: Plan) -> dict[str, str]:
    """By study, a hash of the installed built-in plan. A run records these, to tell when that has changed."""
    return {name: _digest(name, built_in) for name, built_in in _built_in_plans(plan).items()}


def recheck(plan: Plan, made_with: Mapping[str, str]) -> Recheck:
    """Compare each claim with the frozen plan or, for a study that has none, with the built-in one.

    `made_with` are the `built_in_digests` of when the plan was made.
    """
    frozen = plan.registration.frozen.studies if plan.registration else {}
    studies: _Studies = {}
    mismarked: list[str] = []
    missing: list[str] = []
    undecided: list[str] = []
    for name, built_in in _built_in_plans(plan).items():
        saved, same_version = plan.studies[name], made_with.get(name) == _digest(name, built_in)
        # Another version's own values are not known, so what the frozen plan does not name is let stand.
        usual = built_in if same_version or name not in frozen else plan.studies
        again = catalogue.compared(name, plan.studies, usual, plan.registration)
        claims = dict(saved.claims)
        for id, claim in again.claims.items():
            certain = same_version or (name in frozen and not claim.registered)
            if claim.registered != claims[id].registered:
                (mismarked if certain else undecided).append(id)
            if certain:
                claims[id] = claim
        if same_version and name not in frozen:  # A user's plan can drop an entry's claims, and no others.
            missing += [id for id, c in built_in[name].claims.items() if not c.subject and id not in claims]
        studies[name] = saved.model_copy(update={"claims": claims})
    return Recheck(plan.model_copy(update={"studies": studies}), mismarked, missing, undecided)


def _built_in_plans(plan: Plan) -> dict[str, _Studies]:
    """For each study, the built-in plans that it would be laid over today: its own, and the others'."""
    names = [catalogue.find(name).name for name in plan.studies]  # A suite's name is no study's.
    by_kind = {
        (format, quick): catalogue.as_written(names, PlanFile(format=format), quick)
        for format, quick in {(study.format, study.quick) for study in plan.studies.values()}
    }
    return {name: by_kind[study.format, study.quick] for name, study in plan.studies.items()}


def _digest(name: str, built_in: _Studies) -> str:
    return digest_json([Plan(studies={n: built_in[n]}).digest for n in (*built_in[name].needs, name)])
