"""One study across the runs of a comparison: its claims, its figures, and which figure shows which claim."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase

from caseback.claims.plan import Claim, entry_id
from caseback.report import differences, overlay
from caseback.report.compared_claims import ComparedClaim
from caseback.report.report import Report
from caseback.studies.study import Wording


@dataclass(frozen=True)
class ComparedStudy:
    """`every` has all the reports of the page, by the labels of their runs."""

    name: str
    every: Mapping[str, Report]

    @cached_property
    def reports(self) -> dict[str, Report]:
        """Those of the runs that have this study."""
        return {run: report for run, report in self.every.items() if self.name in report.plans}

    @property
    def words(self) -> Wording:
        """As the first of those runs has them."""
        return next(iter(self.reports.values())).chapters[self.name].wording

    @cached_property
    def claims(self) -> dict[str, Claim]:
        """Every claim that any run planned, by its id."""
        plans = (report.plans[self.name] for report in self.reports.values())
        return {id: claim for plan in plans for id, claim in plan.claims.items()}

    @cached_property
    def groups(self) -> list[list[str]]:
        """The runs with the same inputs."""
        return differences.grouped(differences.inputs(self.name, self.reports))

    def compared_claims(self) -> Iterator[ComparedClaim]:
        """Each claim once for each way in which it was planned."""
        group_of = {run: index for index, group in enumerate(self.groups) for run in group}
        for id in self.claims:
            groups = differences.grouped(
                {
                    run: (group_of[run], differences.rule(report.plans[self.name].claims[id]))
                    for run, report in self.reports.items()
                    if id in report.plans[self.name].claims
                }
            )
            for letter, runs in zip(ascii_uppercase, groups, strict=False):
                first, plan = self.reports[runs[0]], letter if len(groups) > 1 else ""
                findings = {run: found for run in runs if (found := self.reports[run].findings.get(id))}
                yield ComparedClaim(id, first.claims[id], first.statements[id], runs, findings, plan)

    @cached_property
    def figures(self) -> dict[str, list[str]]:
        """For each, the runs that have it. The run with the most sets their order."""
        drawn = {run: report.chapters[self.name].captions for run, report in self.reports.items()}
        ids = (id for of_run in sorted(drawn.values(), key=len, reverse=True) for id in of_run)
        return {id: [run for run in drawn if id in drawn[run]] for id in ids}

    def is_folded(self, figure: str) -> bool:
        """Whether every run that has the figure folds it away on its own page."""
        return all(figure in self.reports[run].folded for run in self.figures[figure])

    @cached_property
    def by_subject(self) -> dict[str | None, list[str]]:
        """The figures under their cycles or sets. Those of the whole study are under None."""
        found: dict[str | None, list[str]] = {None: []}
        for figure in self.figures:
            found.setdefault(self._subject_of(figure), []).append(figure)
        return found

    def title(self, subject: str) -> str:
        """A subject in words: the `name` that its entry in the stimuli has, if it has one."""
        tables = (t for r in self.reports.values() for t in r.plans[self.name].stimuli.values())
        entries = (table.get(subject) for table in tables if isinstance(table, dict))
        names = (entry["name"] for entry in entries if isinstance(entry, dict) and "name" in entry)
        return str(next(names, subject)).replace("_", " ")

    def claims_at(self, subject: str | None = None, figure: str | None = None) -> list[str]:
        """The claims whose links lead to a subject's figures, to one figure or, with neither, the study."""
        return [id for id in self.claims if self._place(id) == (subject, figure)]

    def is_unjudged(self, run: str, figure: str) -> bool:
        """Whether the run could test none of the claims that the figure bears on."""
        report, subject = self.reports[run], self._subject_of(figure)
        findings = report.chapters[self.name].findings
        about = [id for id in findings if subject in (None, report.claims[id].subject)]
        named = [id for id in about if figure in _figure_names(id, report.claims[id])]
        return all(findings[id].verdict == "untestable" for id in named or about)

    @cached_property
    def overlays(self) -> dict[str, list[overlay.Overlay]]:
        """By figure, the charts on which runs with the same inputs share their curves."""
        blocks = {run: report.manifest.model.blocks for run, report in self.every.items()}
        found: dict[str, list[overlay.Overlay]] = {id: [] for id in self.figures}
        for id, having in self.figures.items():
            unjudged = [run for run in having if self.is_unjudged(run, id)]
            for group in self.groups:
                by_run = {run: curves for run in group if (curves := self.reports[run].curves.get(id))}
                found[id] += overlay.overlays(by_run, blocks, unjudged)
        return found

    def _subject_of(self, figure: str) -> str | None:
        parts = figure.split(".")[1:]
        subjects = filter(None, (claim.subject for claim in self.claims.values()))
        return next((subject for subject in subjects if {subject, entry_id(subject)} & set(parts)), None)

    def _place(self, id: str) -> tuple[str | None, str | None]:
        """Its own figure, if that is about its subject or else no figure is. Failing that, its subject."""
        claim = self.claims[id]
        subject = claim.subject if claim.subject in self.by_subject else None
        figure = next((name for name in _figure_names(id, claim) if name in self.by_subject[subject]), None)
        return (None, figure) if figure else (subject, None)


def _figure_names(id: str, claim: Claim) -> list[str]:
    """What a figure of this very claim is called: "facts.handoff" shows "facts.handoff.capitals" too."""
    return [id, claim.general(id).removesuffix(".{}")]
