"""Where the runs of a comparison did not ask the same question."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from caseback import formats
from caseback.claims.plan import Claim
from caseback.errors import without_folders
from caseback.report.report import Report
from caseback.store.manifest import Manifest

_SHORT = 40  # characters; a longer value, or a path, is only numbered


@dataclass(frozen=True)
class Difference:
    """`values` are by run. It is `unlike` if the numbers then mean different things.

    `where` is a study's name or a claim's id, and `title` is the same in words.
    """

    where: str
    title: str
    what: str
    values: dict[str, str]
    unlike: bool


def differences(reports: Mapping[str, Report]) -> list[Difference]:
    """Every condition, budget, input and rule on which the runs, named by their labels, disagree."""
    conditions = {run: _conditions(report.manifest) for run, report in reports.items()}
    found = [*_among("all studies", "All studies", conditions, unlike=False)]
    for name in dict.fromkeys(name for report in reports.values() for name in report.plans):
        having = {run: report for run, report in reports.items() if name in report.plans}
        plans = {run: report.plans[name] for run, report in having.items()}
        title, keys = next(iter(having.values())).chapters[name].wording.title, _budget(name, having.values())
        budgets = {
            run: {"the seed": plan.seed} | {_named("setting", key): plan.settings.get(key) for key in keys}
            for run, plan in plans.items()
        }
        found += _among(name, title, budgets, unlike=False)
        found += _among(name, title, inputs(name, having), unlike=True)
        for id in dict.fromkeys(id for plan in plans.values() for id in plan.claims):
            rules = {run: rule(plan.claims[id]) for run, plan in plans.items() if id in plan.claims}
            found += _among(id, having[next(iter(rules))].statements[id], rules, unlike=True)
    return found


def same_weights(manifests: Mapping[str, Manifest]) -> list[str]:
    """A notice for each set of runs that measured one set of weights, as copies of a checkpoint do."""
    notices = []
    for runs in grouped({run: manifest.model.weights for run, manifest in manifests.items()}):
        if len(runs) > 1:
            is_one_model = len({manifests[run].model.config for run in runs}) == 1
            meaning = "so they are the same model" if is_one_model else "under different configs"
            notices.append(f"{', '.join(runs[:-1])} and {runs[-1]} have identical weights, {meaning}.")
    return notices


def inputs(name: str, reports: Mapping[str, Report]) -> dict[str, dict[str, Any]]:
    """By run, what a study was given and what analysed it, less the settings that only set its budget."""

    def settings(study: str, report: Report) -> dict[str, Any]:
        budget, suffix = _budget(study, reports.values()), f" of {study}" * (study != name)
        given = report.plans[study].settings
        return {_named("setting", key) + suffix: given[key] for key in given if key not in budget}

    def of(report: Report) -> dict[str, Any]:
        plan = report.plans[name]
        # A built-in study is analysed afresh whenever today's code repeats its findings. So if this digest
        # differs, one run keeps numbers that today's code does not give, even if the plans read alike.
        code = plan.code.digest if plan.code else report.chapters[name].code
        given = {
            key: value for study in (name, *plan.needs) for key, value in settings(study, report).items()
        }
        stimuli = {_named("stimuli", key): value for key, value in plan.stimuli.items()}
        return {"the ordinary text": plan.text, "the code": code} | given | stimuli

    return {run: of(report) for run, report in reports.items()}


def rule(claim: Claim) -> dict[str, Any]:
    """What a claim measures and how it is judged, whatever its statement."""
    bounds = {
        f"the {kind} for {criterion.statistic}": criterion.requirement
        for kind, criteria in (("threshold", claim.criteria), ("gate", claim.gates))
        for criterion in criteria.values()
    }
    return (
        {
            "what is measured": {name: criterion.statistic for name, criterion in claim.criteria.items()},
            "what counts as an item": claim.unit,
            "how the depth is chosen": claim.depth,
            "the controls": claim.controls,
            "what must meet a threshold": claim.rule,
        }
        | bounds
        | {_named("parameter", key): value for key, value in claim.parameters.items()}
    )


def grouped(values: Mapping[str, Any]) -> list[list[str]]:
    """The runs whose values are equal, the largest group first."""
    groups: list[list[str]] = []
    for value in values.values():
        equal = [run for run, other in values.items() if other == value]
        if equal not in groups:
            groups.append(equal)
    return sorted(groups, key=len, reverse=True)


def _conditions(manifest: Manifest) -> dict[str, Any]:
    model = manifest.model
    return {
        "base model": manifest.base and manifest.base.title,
        "precision": model.dtype,
        "starts with BOS": bool(model.bos),
        "chat template": model.chat,
        "chat options": (model.chat_frame.options or None) if model.chat_frame else None,
        "typed control tokens": model.special,
        "version of Caseback": manifest.caseback,
    }


def _budget(name: str, reports: Iterable[Report]) -> list[str]:
    """The settings of the study `name` that a quick run lowers."""
    chapters = (report.chapters[name] for report in reports if name in report.chapters)
    return list(dict.fromkeys(key for chapter in chapters for key in chapter.budget))


def _named(kind: str, key: str) -> str:
    return f"the {kind} “{key.replace('_', ' ')}”"


def _among(
    where: str, title: str, by_run: Mapping[str, Mapping[str, Any]], unlike: bool
) -> Iterator[Difference]:
    for what in dict.fromkeys(key for given in by_run.values() for key in given):
        values = {run: given.get(what) for run, given in by_run.items()}
        if len(groups := grouped(values)) > 1:
            number = {run: index for index, group in enumerate(groups, 1) for run in group}
            shown = {run: _shown(value) or f"version {number[run]}" for run, value in values.items()}
            yield Difference(where, title, what, shown, unlike)


def _shown(value: Any) -> str | None:
    """None for a value that is too long, or too much like code, to be read in a table."""
    if value is None:
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    parts = value if isinstance(value, list) else [value]
    if not all(isinstance(part, str | int | float) for part in parts):
        return None
    text = formats.printable(", ".join(map(str, parts)))
    return text if len(text) <= _SHORT and text == without_folders(text) else None
