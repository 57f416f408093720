"""One run, from its record. Its own page and a comparison are both made of these parts."""

import difflib
import html
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import nh3
import pandas as pd
from markupsafe import Markup

from caseback.charts.curves import Curves
from caseback.claims.findings import Finding
from caseback.claims.verdict import adjusted
from caseback.hashing import digest_python
from caseback.migration import RULES
from caseback.report import opening, privacy, stack
from caseback.report.chapter import RunRecord
from caseback.report.rows import Rows
from caseback.report.templating import environment
from caseback.store.manifest import Findings, Manifest

_SLOT = re.compile(r'<div data-slot="(claim|figure):([^"<>]*)"></div>')
# A record may come from anyone, so its HTML loses whatever could run or fetch.
_CLEANER = nh3.Cleaner(
    tags=nh3.ALLOWED_TAGS | {"button"},
    attributes=nh3.ALLOWED_ATTRIBUTES | {"*": {"class", "id", "tabindex", "title", "type", "open", "scope"}},
    generic_attribute_prefixes={"data-", "aria-"},
)


def results_of(manifest: Manifest, record: RunRecord) -> Findings:
    """What findings.json holds: each finding with the plan's mark, and p adjusted over the whole run."""
    findings = [
        finding.model_copy(update={"registered": manifest.plan.studies[name].claims[id].registered})
        for name, chapter in record.chapters.items()
        for id, finding in chapter.findings.items()
    ]
    failed = {
        name: why for name, chapter in record.chapters.items() if (why := chapter.error or chapter.fault)
    }
    return Findings(findings=adjusted(findings), failed=failed)


class Report:
    """`key` starts the ids of this run's traces, so that several runs can share a page."""

    def __init__(
        self, manifest: Manifest, record: RunRecord, rows: Sequence[Rows] = (), key: str = ""
    ) -> None:
        self.manifest, self.rows, self.key = privacy.shown_manifest(manifest), rows, key
        self.chapters, self.remarks = record.chapters, record.remarks
        self.plans = {name: manifest.plan.studies[name] for name in self.chapters}
        self.results = results_of(manifest, record)
        self.findings = {finding.id: finding for finding in self.results.findings}
        self.claims = {
            id: claim.with_controls(self.findings[id].controls if id in self.findings else ())
            for plan in self.plans.values()
            for id, claim in plan.claims.items()
        }
        self.words, self.figures = self._joined("said"), self._joined("figures")
        self.cannot, self.examples = self._joined("cannot"), self._joined("examples")
        self.headlines = {id: said.sentence for id, said in self.words.items()}
        self.statements = {
            id: self.words[id].statement if id in self.words else claim.statement
            for id, claim in self.claims.items()
        }
        self.captions = {id: self._cleaned(caption) for id, caption in self._joined("captions").items()}
        self.study_of = {id: name for name, chapter in self.chapters.items() for id in chapter.figures}
        self.folded = {id for chapter in self.chapters.values() for id in chapter.folded}
        self.items = {
            id: Rows(id, "item", table.frame(), pd.DataFrame()) for id, table in self._joined("items").items()
        }
        self._environment = environment()
        self._environment.globals.update(
            report=self,
            manifest=self.manifest,
            model=self.manifest.model,
            findings=self.findings,
            claims=self.claims,
            headlines=self.headlines,
            figures=self.figures,
            rows=rows,
            wordings={name: chapter.wording for name, chapter in self.chapters.items()},
            earlier_rules=RULES,
        )

    @property
    def has_built_in_studies(self) -> bool:
        """A page of the user's own claims says nothing of the others."""
        return any(plan.code is None for plan in self.manifest.plan.studies.values())

    @property
    def has_built_in_claims(self) -> bool:
        """Unlike a run whose every claim was made for one of the user's own tasks or cycles."""
        built_in = (plan for plan in self.plans.values() if plan.code is None)
        return any(c.registered or not c.subject for plan in built_in for c in plan.claims.values())

    @property
    def has_stack(self) -> bool:
        """Whether to draw the model's stack: some study marks it, or might have."""
        has_sections = any(chapter.section for chapter in self.chapters.values())
        return bool(self.marks) or (self.has_built_in_studies and has_sections)

    @property
    def chosen(self) -> list[Finding]:
        """The findings that the page opens with."""
        return opening.chosen_findings(self._families.values())

    @property
    def marks(self) -> list[stack.Mark]:
        """The landmarks on the picture of the stack."""
        return stack.marks(
            (mark for chapter in self.chapters.values() for mark in chapter.landmarks), self.findings
        )

    @cached_property
    def entry_names(self) -> set[str]:
        """Of the tasks, sets and other entries of the plan's tables, those that have an underscore."""
        tables = (table for plan in self.plans.values() for table in plan.stimuli.values())
        return {name for table in tables if isinstance(table, dict) for name in table if "_" in name}

    @cached_property
    def curves(self) -> dict[str, Curves]:
        """By figure, the curves that a comparison overlays."""
        return {id: stored.curves() for id, stored in self._joined("curves").items()}

    def lead(self, study: str) -> Finding | None:
        """The typical finding of the first judged family. The wording's `lead` may put some claims first."""
        chapter = self.chapters[study]
        judged = [id for id in chapter.findings if self.findings[id].verdict != "untestable"]
        if not judged:
            return None
        first = min(judged, key=lambda id: not id.startswith(chapter.wording.lead))
        return opening.typical([finding for finding in self.family(first) if finding.id in judged])

    def family(self, id: str) -> list[Finding]:
        """The findings that ask what `id` asks, of each cycle, kind or relation. It is among them."""
        return self._families[self._family_name(id)]

    def is_first_example(self, id: str) -> bool:
        """Whether the claim `id` has an example, which no earlier claim of its study shares."""
        chapter = self.chapters[self.findings[id].study]
        same = (other for other in chapter.findings if chapter.examples.get(other) == self.examples[id])
        return id in self.examples and id == next(same)

    def section(self, study: str, claim: Callable[..., Markup], figure: Callable[..., Markup]) -> Markup:
        """The study's section, whose slots these macros fill. Only a study's own first slot gets the id."""
        chapter, filled = self.chapters[study], set()

        def fill(kind: str, id: str) -> Markup:
            is_first = (kind, id) not in filled
            filled.add((kind, id))
            if kind == "figure":
                return figure(id, is_first) if id in chapter.captions else Markup()
            return claim(id, is_first and id in chapter.findings) if id in self.findings else Markup()

        if chapter.section is None:
            slots = [
                *(("claim", id) for id in chapter.findings),
                *(("figure", id) for id in chapter.captions),
            ]
            return Markup("").join(fill(*slot) for slot in slots)
        cleaned = str(self._cleaned(chapter.section))
        return Markup(_SLOT.sub(lambda slot: str(fill(slot[1], html.unescape(slot[2]))), cleaned))

    def code_changes(self, study: str) -> list[str]:
        """The lines of a diff from the study's registered code to the code that ran."""
        registration, ran = self.manifest.plan.registration, self.plans[study].code
        frozen = registration.fixed.studies.get(study) if registration else None
        if not (ran and frozen and frozen.code):
            return []
        lines: list[str] = []
        for name in frozen.code.sources | ran.sources:
            then, now = (code.sources.get(name, "") for code in (frozen.code, ran))
            if digest_python(then) != digest_python(now):
                labels = f"{name}, as registered", f"{name}, as run"
                lines += difflib.unified_diff(then.splitlines(), now.splitlines(), *labels, lineterm="")
        return lines

    def render(self, template: str, **values: Any) -> Markup:
        """A template as HTML. It sees this run's findings and figures, and the `values`."""
        return Markup(self._environment.get_template(template).render(values))

    @cached_property
    def _families(self) -> dict[tuple[str, bool], list[Finding]]:
        families: dict[tuple[str, bool], list[Finding]] = {}
        for id, finding in self.findings.items():
            families.setdefault(self._family_name(id), []).append(finding)
        return families

    def _family_name(self, id: str) -> tuple[str, bool]:
        """A claim that the user changed no longer asks what the registered ones ask."""
        return self.claims[id].general(id), self.claims[id].registered

    def _joined(self, field: str) -> dict[str, Any]:
        return {
            id: value for chapter in self.chapters.values() for id, value in getattr(chapter, field).items()
        }

    def _cleaned(self, stored: str) -> Markup:
        return Markup(_CLEANER.clean(stored).replace(' data-trace="', f' data-trace="{self.key}'))
