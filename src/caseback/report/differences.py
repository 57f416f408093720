"""Where the runs of a comparison did not ask the same question."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from caseback.claims.plan import Claim, StudyPlan
from caseback.errors import without_folders
from caseback.hashing import digest_json
from caseback.report.report import Report
from caseback.store.manifest import Manifest

_SHORT = 40  # characters; a longer value, or a path, is shown by its hash


@dataclass(frozen=True)
class Difference:
    """`values` are by run. It is `unlike` if the numbers then mean different things."""

    where: str
    what: str
    values: dict[str, str]
    unlike: bool


def differences(reports: Mapping[str, Report]) -> list[Difference]:
    """Every condition, budget, input and rule on which the runs, named by their labels, disagree."""
    manifests = {run: report.manifest for run, report in reports.items()}
    found = [*_among("all studies", {run: _conditions(m) for run, m in manifests.items()}, unlike=False)]
    for name in dict.fromkeys(name for m in manifests.values() for name in m.plan.studies):
        plans = {run: m.plan.studies[name] for run, m in manifests.items() if name in m.plan.studies}
        keys = budget(name, reports.values())
        budgets = {
            run: {"seed": p.seed} | {key: p.settings.get(key) for key in keys} for run, p in plans.items()
        }
        found += _among(name, budgets, unlike=False)
        found += _among(name, {run: inputs(plan, keys) for run, plan in plans.items()}, unlike=True)
        for id in dict.fromkeys(id for plan in plans.values() for id in plan.claims):
            rules = {run: rule(plan.claims[id]) for run, plan in plans.items() if id in plan.claims}
            found += _among(id, rules, unlike=True)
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


def inputs(plan: StudyPlan, budget: list[str]) -> dict[str, Any]:
    """What a study was given, less the settings that only change how much of it was used."""
    settings = {key: value for key, value in plan.settings.items() if key not in budget}
    stimuli = {f"stimuli ({key})": value for key, value in plan.stimuli.items()}
    return {"ordinary text": plan.text, "code": plan.code and plan.code.digest} | settings | stimuli


def rule(claim: Claim) -> dict[str, Any]:
    """How a claim is judged, whatever its words."""
    bounds = {
        f"the {kind} “{name}”": criterion.requirement
        for kind, criteria in (("threshold", claim.criteria), ("gate", claim.gates))
        for name, criterion in criteria.items()
    }
    return (
        bounds
        | {"controls": sorted(claim.controls), "what must meet a threshold": claim.rule}
        | {f"the parameter “{k}”": v for k, v in claim.parameters.items()}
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
        "precision": model.dtype,
        "starts with BOS": bool(model.bos),
        "chat template": model.chat,
        "chat options": (model.chat_frame.options or None) if model.chat_frame else None,
        "typed control tokens": model.special,
        "version of Caseback": manifest.caseback,
    }


def budget(name: str, reports: Iterable[Report]) -> list[str]:
    """The settings of the study `name` that a quick run lowers."""
    chapters = (report.chapters[name] for report in reports if name in report.chapters)
    return list(dict.fromkeys(key for chapter in chapters for key in chapter.budget))


def _among(where: str, by_run: Mapping[str, Mapping[str, Any]], unlike: bool) -> Iterator[Difference]:
    for what in dict.fromkeys(key for given in by_run.values() for key in given):
        values = {run: given.get(what) for run, given in by_run.items()}
        if len(grouped(values)) > 1:
            shown = {run: _shown(value) for run, value in values.items()}
            yield Difference(where, what.replace("_", " "), shown, unlike)


def _shown(value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _SHORT and text == without_folders(text) else f"hash {digest_json(value)[:8]}"
