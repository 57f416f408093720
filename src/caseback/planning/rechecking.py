"""Whether a saved run's claims are as they were registered, worked out again and not taken on its word."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from caseback.claims.plan import Plan, StudyPlan
from caseback.hashing import digest_json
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
    """By study, a hash of today's built-in plan. A run records these, to tell when that has changed."""
    return {name: _digest(name, usual) for name, usual in _usual_plans(plan).items() if name in usual}


def recheck(plan: Plan, made_with: Mapping[str, str]) -> Recheck:
    """Compare each claim with the frozen plan or, for a study that has none, with the built-in one.

    `made_with` are the `built_in_digests` of when the plan was made. No other package is needed.
    """
    frozen = plan.registration.fixed.studies if plan.registration else {}
    todays = built_in_digests(plan)
    studies, found = dict(plan.studies), Recheck(plan)
    for name, usual in _usual_plans(plan).items():
        saved, claims = plan.studies[name], dict(plan.studies[name].claims)
        same_version = all(made_with.get(n) == todays[n] for n in (*saved.needs, name) if n in todays)
        if name in frozen and not same_version:
            # Another version's own values are not known, so what the frozen plan does not name is let stand.
            usual = {other: plan.studies[other] for other in usual}
        for id, claim in catalogue.compared(name, plan.studies, usual, plan.registration).claims.items():
            certain = same_version or (not claim.registered and (name in frozen or name not in usual))
            if claim.registered != claims[id].registered:
                (found.mismarked if certain else found.undecided).append(id)
            if certain:
                claims[id] = claim
        if same_version and name in usual and name not in frozen:
            # A user's plan can drop an entry's claims, and no others.
            found.missing.extend(
                id for id, c in usual[name].claims.items() if not c.subject and id not in claims
            )
        studies[name] = saved.model_copy(update={"claims": claims})
    return Recheck(
        plan.model_copy(update={"studies": studies}), found.mismarked, found.missing, found.undecided
    )


def _usual_plans(plan: Plan) -> dict[str, _Studies]:
    """For each study, today's built-in plans of all the run's studies, at that study's budget."""
    names = [name for name, study in catalogue.installed().items() if study.ships and name in plan.studies]
    studies = catalogue.select(names) if names else {}
    budgets = {study.quick for study in plan.studies.values()}
    by_budget = {quick: catalogue.usual_plans(studies, quick) for quick in budgets}
    return {
        name: {other: usual for other, usual in by_budget[study.quick].items() if other in plan.studies}
        for name, study in plan.studies.items()
    }


def _digest(name: str, usual: _Studies) -> str:
    read = [other for other in (*usual[name].needs, name) if other in usual]
    return digest_json([Plan(studies={other: usual[other]}).digest for other in read])
