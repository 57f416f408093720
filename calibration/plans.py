"""The built-in plans, from which the simulations take their claims and their sample sizes."""

from dataclasses import replace
from functools import cache

from caseback.claims.findings import Finding, Measurement
from caseback.claims.plan import Claim
from caseback.claims.verdict import judge
from caseback.planning import catalogue
from caseback.store.setup import Setup


@cache
def planned(study: str, quick: bool = False) -> Setup:
    """The built-in plan of a study, with no captures."""
    return Setup(catalogue.make_plan(study, quick=quick).studies[study])


@cache
def claim(id: str) -> Claim:
    """Without its gates: a simulated model can do the task, so that every run is judged."""
    return planned(id.partition(".")[0]).claims[id].model_copy(update={"gates": {}})


def judged(id: str, measured: Measurement) -> Finding:
    """The finding that the built-in claim `id` gives this measurement. A retrial changes no verdict."""
    return judge(id, id.partition(".")[0], claim(id), replace(measured, retrial=None), [])
