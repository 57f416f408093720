"""A study's own capture and analysis, with no run folder or page."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import xarray as xr

import caseback
from caseback.claims.findings import Finding
from caseback.claims.plan import Plan
from caseback.claims.verdict import judge
from caseback.inputs.plans import read_plan
from caseback.model.model import Model
from caseback.planning import catalogue
from caseback.store import captures
from caseback.store.setup import Setup

real_model = cache(caseback.load)


def quick_plan(studies: str | list[str], seed: int, changes: Mapping[str, Any] | None = None) -> Plan:
    """The quick plan of these studies and those that they need, with a user's `changes`."""
    return catalogue.make_plan(studies, quick=True, seed=seed, plan=read_plan(changes))


def analysed(name: str, plan: Plan, held: Mapping[str, xr.Dataset]) -> dict[str, Finding]:
    """By claim, what the study `name` makes of these captures. The gates count, as in a run."""
    setup = Setup(plan.studies[name], held)
    measured = catalogue.find(name).analyse(setup).measurements
    return {
        id: judge(id, name, claim, measured[id], [], setup.settings) for id, claim in setup.claims.items()
    }


def ran(model: Model, plan: Plan) -> dict[str, Finding]:
    """By claim, the findings of every study in `plan`, captured from `model`."""
    held: dict[str, xr.Dataset] = {}
    found: dict[str, Finding] = {}
    twin = cache(lambda seed: model.twin_maker(seed)())
    for name, study in plan.studies.items():
        setup = Setup(study, held)
        for capture, role in study.captures(name).items():
            subject = twin(study.seed) if role == "twin" else model
            made = catalogue.find(name).capture(subject, replace(setup, role=role))
            held[capture] = captures.decode(captures.encode(made))
        found |= analysed(name, plan, held)
    return found
