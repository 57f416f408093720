"""Several runs on one page."""

import os
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PureWindowsPath

from caseback import formats
from caseback.errors import CasebackError, without_home
from caseback.inputs import arguments
from caseback.report import differences, overlay, privacy
from caseback.report.compared_claims import OUTCOMES, ComparedClaim, Outcome, tested
from caseback.report.compared_study import ComparedStudy
from caseback.report.page import bundle, write_page
from caseback.report.report import Report
from caseback.report.saved import Run
from caseback.report.templating import environment

MOST_RUNS = 24
COMPARISON = "comparison.html"
_HOMES = ("home_", "Users_")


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
    def studies(self) -> list[ComparedStudy]:
        """Every study that any of the runs has, in the order of the page."""
        order = {name: plan.order for report in self.reports.values() for name, plan in report.plans.items()}
        return [ComparedStudy(name, self.reports) for name in sorted(order, key=lambda name: order[name])]

    @cached_property
    def claims(self) -> list[ComparedClaim]:
        """Every claim, once for each way in which it was planned, with the tests of its differences."""
        return tested([claim for study in self.studies for claim in study.compared_claims()])

    @property
    def leading(self) -> list[ComparedClaim]:
        """The claims in which a test shows a difference. Those with opposite verdicts come first."""
        shown = (claim for claim in self.claims if claim.outcome == "differs")
        return sorted(shown, key=lambda c: (not {"supported", "refuted"} <= c.verdicts, c.gaps[0].p))

    @property
    def other_verdicts(self) -> list[ComparedClaim]:
        """The claims whose verdicts differ, although no test shows that their estimates do."""
        return [claim for claim in self.claims if len(claim.verdicts) > 1 and claim.outcome != "differs"]

    @property
    def outcomes(self) -> Counter[Outcome]:
        """How many claims have each. One that was planned in several ways counts once."""
        least_first = sorted(self.claims, key=lambda claim: -OUTCOMES.index(claim.outcome))
        return Counter({claim.id: claim.outcome for claim in least_first}.values())

    @property
    def headline(self) -> str:
        """The answer that the page opens with."""
        shown = self.outcomes["differs"]
        if not (count := shown + self.outcomes["not shown"]):
            return "No claim could be tested for a difference between these runs."
        among = f"the {formats.counted(count, 'claim')} that could be compared"
        if not shown:
            return f"No difference is shown in {among}."
        return f"A test shows a difference in {f'{shown} of ' * (count > 1)}{among}."

    @cached_property
    def hues(self) -> dict[str, str]:
        """A colour for each landmark, by its label, which it has in every run's stack."""
        return overlay.colours(mark.landmark.label for r in self.reports.values() for mark in r.marks)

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
