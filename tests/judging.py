"""One study at a time, with no run folder: plan it, capture it or plant its captures, and judge them."""

from dataclasses import replace

from caseback.claims.verdict import judge
from caseback.planning import catalogue
from caseback.report.analysis import Outcome
from caseback.store import captures
from caseback.store.setup import Setup


def planned(name, stimuli=None, **settings):
    """The quick plan of a study, with some of its stimuli and settings replaced."""
    plan = catalogue.make_plan(name, quick=True).studies[name]
    changes = {"settings": plan.settings | settings, "stimuli": plan.stimuli | (stimuli or {})}
    return Setup(plan.model_copy(update=changes))


def captured(name, model, setup):
    """`setup`, with this study's captures added as they would come back from disk."""
    module = catalogue.find(name).module("capture")
    made = {name: module.capture(model, setup)}
    if setup.plan.twin:
        made[f"{name}.twin"] = getattr(module, "capture_twin", module.capture)(model.twin_maker()(), setup)
    return holding(setup, {key: captures.decode(captures.encode(value)) for key, value in made.items()})


def holding(setup, datasets):
    return replace(setup, captures={**setup.captures, **datasets})


def judged(name, setup):
    """An Outcome, whose `findings` are keyed by claim. Unlike a run, it lets errors through."""
    study = catalogue.find(name)
    analysis = study.module("analyse").analyse(setup)
    findings = {
        id: judge(id, name, claim, analysis.measurements[id], [], setup.settings)
        for id, claim in setup.claims.items()
    }
    return Outcome(study, setup.plan, analysis, findings, setup=setup)
