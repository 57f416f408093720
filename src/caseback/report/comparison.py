"""Several runs on one page."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath

from caseback import formats
from caseback.claims.plan import Claim
from caseback.errors import CasebackError, without_home
from caseback.inputs import arguments
from caseback.report import differences, overlay, privacy, specs
from caseback.report.page import bundle, write_page
from caseback.report.report import Report
from caseback.report.saved import Run
from caseback.report.templating import environment
from caseback.studies.study import Wording

MOST_RUNS = 24
COMPARISON = "comparison.html"
_HOMES = ("home_", "Users_")


@dataclass(frozen=True)
class Overlay:
    """One figure's curves from several runs, on one chart."""

    figure: str
    title: str
    depth: str  # "relative" or "absolute"
    spec: specs.Spec


@dataclass(frozen=True)
class SideBySide:
    """One study in every run that has it. Runs are named by their labels."""

    name: str
    words: Wording
    groups: list[list[str]]  # runs with the same inputs
    claims: dict[str, list[list[str]]]  # for each, the runs with the same inputs and the same rule
    figures: dict[str, list[str]]  # for each, the runs that have it
    overlays: list[Overlay]
    subjects: set[str | None]
    left_out: dict[str, list[str]]  # by figure, the lines that rest on prompts which other runs do not share

    def subject_of(self, figure: str) -> str:
        """The cycle or set that a figure's name holds. On a run's own page, a heading says this."""
        return " ".join(part.replace("_", " ") for part in figure.split(".") if part in self.subjects)

    def by_subject(self) -> dict[str, list[str]]:
        """The figures under their cycles or sets. Those of the whole study are under an empty name."""
        found: dict[str, list[str]] = {"": []}
        for figure in self.figures:
            found.setdefault(self.subject_of(figure), []).append(figure)
        return found


class Comparison:
    """Runs side by side, each under a label that tells it from the others."""

    def __init__(self, runs: Iterable[Run | str | os.PathLike]) -> None:
        given = arguments.several(runs, "runs", "a list of runs or of their folders")
        opened = [run if isinstance(run, Run) else Run(arguments.path(run, "runs")) for run in given]
        if not 2 <= len(opened) <= MOST_RUNS:
            raise CasebackError(f"A comparison takes 2 to {MOST_RUNS} runs, not {len(opened)}.")
        ((path, times),) = Counter(run.folder.path.resolve() for run in opened).most_common(1)
        if times > 1:
            raise CasebackError(f"{path} was given {times} times. Give each run once.")
        self.runs = dict(zip(_labels(opened), opened, strict=True))
        manifests = {label: run.manifest for label, run in self.runs.items()}
        self.differences = differences.differences(self.reports)
        self.same_weights = differences.same_weights(manifests)

    @cached_property
    def reports(self) -> dict[str, Report]:
        """Each run's words and figures, by its label."""
        return {label: run.parts(f"run{index}-") for index, (label, run) in enumerate(self.runs.items())}

    @cached_property
    def studies(self) -> list[SideBySide]:
        """Every study that any of the runs has, in the order of the page."""
        order = {name: plan.order for report in self.reports.values() for name, plan in report.plans.items()}
        return [self._study(name) for name in sorted(order, key=lambda name: order[name])]

    @cached_property
    def disagreements(self) -> dict[str, list[tuple[SideBySide, str]]]:
        """The claims whose verdict differs between runs, each with its study, by how much it differs."""
        found: dict[str, list[tuple[SideBySide, str]]] = {"opposite": [], "unsettled": [], "untestable": []}
        for study in self.studies:
            for id in study.claims:
                verdicts = set(self.verdicts(id))
                if {"supported", "refuted"} <= verdicts:
                    found["opposite"].append((study, id))
                elif len(verdicts) > 1:
                    found["unsettled" if len(verdicts - {"untestable"}) > 1 else "untestable"].append(
                        (study, id)
                    )
        return found

    @property
    def shared_claims(self) -> int:
        """How many claims have a verdict in two runs or more."""
        return sum(len(self.verdicts(id)) > 1 for study in self.studies for id in study.claims)

    def verdicts(self, id: str) -> list[str]:
        """The verdict of the claim `id` in each run that has one."""
        return [report.findings[id].verdict for report in self.reports.values() if id in report.findings]

    def deciding(self, claim: Claim, id: str) -> str:
        """The criterion that the tables show: the first that any run misses, or else leaves in doubt."""
        judged = [report.findings[id] for report in self.reports.values() if id in report.findings]
        results = [pair for f in judged if f.verdict != "untestable" for pair in f.criteria.items()]
        missed = {name for name, got in results if not got.met}
        unsure = {name for name, got in results if got.cleared is False}
        return min(claim.criteria, key=lambda name: (name not in missed, name not in unsure))

    def is_folded(self, figure: str) -> bool:
        """Whether every run that has the figure folds it away on its own page."""
        return all(figure in report.folded for report in self.reports.values() if figure in report.captions)

    @property
    def failed(self) -> dict[str, str]:
        """The error of each study that failed, under "STUDY in RUN"."""
        return {
            f"{study} in {label}": error
            for label, report in self.reports.items()
            for study, error in report.results.failed.items()
        }

    def write(self, out: str | os.PathLike) -> Path:
        """Write the page to `out`, and return that path."""
        template = environment().get_template("page/comparison.html")
        return write_page(arguments.path(out, "out"), lambda: template.render(compared=self, bundle=bundle()))

    def _study(self, name: str) -> SideBySide:
        reports = {label: report for label, report in self.reports.items() if name in report.plans}
        plans = {label: report.plans[name] for label, report in reports.items()}
        budget = differences.budget(name, reports.values())
        inputs = {label: differences.inputs(plan, budget) for label, plan in plans.items()}
        claims = {
            id: differences.grouped(
                {
                    run: (inputs[run], differences.rule(p.claims[id]))
                    for run, p in plans.items()
                    if id in p.claims
                }
            )
            for id in dict.fromkeys(id for plan in plans.values() for id in plan.claims)
        }
        figures: dict[str, list[str]] = {}
        # The run with the most figures sets their order.
        drawn = {label: list(report.study_of.values()).count(name) for label, report in reports.items()}
        for fullest in sorted(reports, key=lambda label: -drawn[label]):
            report = reports[fullest]
            for id in report.captions:
                if report.study_of[id] == name:
                    figures[id] = [label for label, other in reports.items() if id in other.captions]
        groups = differences.grouped(inputs)
        words = next(iter(reports.values())).chapters[name].wording
        overlays, left_out = self._overlays(figures, groups)
        subjects = {claim.subject for plan in plans.values() for claim in plan.claims.values()}
        return SideBySide(name, words, groups, claims, figures, overlays, subjects, left_out)

    def _overlays(
        self, figures: dict[str, list[str]], groups: list[list[str]]
    ) -> tuple[list[Overlay], dict[str, list[str]]]:
        blocks = {label: run.manifest.model.blocks for label, run in self.runs.items()}
        drawn: list[Overlay] = []
        left_out: dict[str, list[str]] = {}
        for id, having in figures.items():
            for group in groups:
                curves = {label: self.reports[label].curves for label in group if label in having}
                versions = {label: by_figure[id] for label, by_figure in curves.items() if id in by_figure}
                drawn += [Overlay(id, *made) for made in overlay.overlays(versions, blocks, list(self.runs))]
                if unlike := overlay.left_out(versions, blocks):
                    left_out.setdefault(id, []).extend(unlike)
        return drawn, left_out


def compare(runs: Iterable[Run | str | os.PathLike], out: str | os.PathLike) -> Path:
    """Write a page that sets several runs side by side. It needs no model, and changes no run."""
    return Comparison(runs).write(out)


def _labels(runs: list[Run]) -> list[str]:
    """The shortest names that tell the runs apart."""
    titles = [privacy.shown_manifest(run.manifest).model.title for run in runs]
    short = [formats.short_name(title) for title in titles]
    folders = [run.folder.path.resolve().name for run in runs]
    # The folders of a series are named for the model and its revision.
    revised = [f if f.startswith(f"{title}@") else title for title, f in zip(short, folders, strict=True)]
    # Models in folders of one name differ in the folders above those.
    paths = [PureWindowsPath(without_home(run.manifest.model.title)) for run in runs]
    parts = [path.parts[bool(path.anchor) :] for path in paths]
    tails = (["/".join(each[-count:]) for each in parts] for count in range(2, max(map(len, parts)) + 1))
    for labels in (revised, titles, *tails):
        if len(set(labels)) == len(runs):
            return labels
    placed = [  # A series may name a folder for a model's whole path.
        f"{title} ({folder})" if short.count(title) > 1 and not folder.startswith(_HOMES) else title
        for title, folder in zip(short, folders, strict=True)
    ]
    return placed if len(set(placed)) == len(runs) else [f"{i}. {title}" for i, title in enumerate(short, 1)]
