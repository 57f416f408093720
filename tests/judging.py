"""One study at a time, with no run folder: plan it, capture it or plant its captures, and judge them."""

from dataclasses import replace

from caseback.claims.verdict import judge
from caseback.planning import catalogue
from caseback.report.analysis import Outcome
from caseback.report.chapter import RunRecord
from caseback.report.page import page_of
from caseback.report.report import Report
from caseback.report.writing import chapter_of, words_of
from caseback.store import captures
from caseback.store.setup import Setup


def planned(name, stimuli=None, **settings):
    """The quick plan of a study, with some of its stimuli and settings replaced."""
    plan = catalogue.make_plan(name, quick=True).studies[name]
    changes = {"settings": plan.settings | settings, "stimuli": plan.stimuli | (stimuli or {})}
    return Setup(plan.model_copy(update=changes))


def captured(name, model, setup):
    """`setup`, with this study's captures added as they would come back from disk."""
    models = {"model": lambda: model, "twin": lambda: model.twin_maker()()}
    made = {
        capture: catalogue.find(name).capture(models[role](), replace(setup, role=role))
        for capture, role in setup.plan.captures(name).items()
    }
    return holding(setup, {key: captures.decode(captures.encode(value)) for key, value in made.items()})


def holding(setup, datasets):
    return replace(setup, captures={**setup.captures, **datasets})


def judged(name, setup):
    """An Outcome, whose `findings` are keyed by claim. Unlike a run, it lets errors through."""
    study = catalogue.find(name)
    analysis = study.analyse(setup)
    findings = {
        id: judge(id, name, claim, analysis.measurements[id], [], setup.settings)
        for id, claim in setup.claims.items()
    }
    return Outcome(study, setup.plan, analysis, findings, setup=setup)


def headline(outcome, id):
    return words_of(outcome, id).sentence


def render(manifest, outcomes):
    """The page of studies that are in no run folder. Any fault raises."""
    plan = manifest.plan.model_copy(update={"studies": {o.study.name: o.plan for o in outcomes}})
    manifest = manifest.model_copy(update={"plan": plan})
    chapters = {outcome.study.name: chapter_of(outcome, manifest) for outcome in outcomes}
    assert not [chapter.fault for chapter in chapters.values() if chapter.fault]
    return page_of(Report(manifest, RunRecord(chapters=chapters)))
