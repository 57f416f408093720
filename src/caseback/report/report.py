"""One run, set in words and figures. Its own page and a comparison are both made of these parts."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from types import CodeType
from typing import Any, ClassVar, NamedTuple

from jinja2 import BytecodeCache, Environment, FileSystemLoader, PrefixLoader, StrictUndefined
from jinja2.bccache import Bucket
from markupsafe import Markup, escape

from caseback import formats
from caseback.charts.curves import Curves
from caseback.claims.findings import Finding
from caseback.errors import describe_failure
from caseback.hashing import PACKAGE
from caseback.report import anchors, opening, plugin_curves, privacy, quoting, specs, stack, traces, wording
from caseback.report.analysis import Outcome, collected
from caseback.report.rows import Rows, claim_rows
from caseback.store.manifest import Findings, Manifest
from caseback.studies.notes import Example, Landmark
from caseback.studies.remarks import Remark, remarks

TEMPLATES = PACKAGE / "report" / "templates"


class Drawn(NamedTuple):
    """A study's figures, and any curves that it hands to a comparison, each by the figure's name."""

    figures: dict[str, specs.Spec]
    curves: dict[str, Curves] | None

    @classmethod
    def of(cls, outcome: Outcome) -> "Drawn":
        """Draw them."""
        figures = {id: specs.spec_of(chart) for id, chart in specs.figures_of(outcome).items()}
        hand_over = getattr(outcome.study.module("figures"), "curves", None) if outcome.analysis else None
        return cls(figures, hand_over(outcome.analysis) if hand_over else None)


class _Compiled(BytecodeCache):
    """Each report has its own environment, and a run makes a report after every study."""

    codes: ClassVar[dict[tuple[str, str], CodeType | None]] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.code = self.codes.get((bucket.key, bucket.checksum))

    def dump_bytecode(self, bucket: Bucket) -> None:
        self.codes[bucket.key, bucket.checksum] = bucket.code


def environment(outcomes: Sequence[Outcome] = ()) -> Environment:
    """Templates come from the installed studies, never from a run folder."""
    folders = {"page": TEMPLATES} | {f"study.{o.study.name}": o.study.folder for o in outcomes}
    made = Environment(
        loader=PrefixLoader({name: FileSystemLoader(folder) for name, folder in folders.items()}),
        autoescape=True,
        undefined=StrictUndefined,
        bytecode_cache=_Compiled(),
    )
    made.filters.update(quoting.FILTERS, around_numbers=wording.around_numbers, with_code=_with_code)
    made.filters.update(packed=specs.packed, short_name=formats.short_name)
    made.filters.update(study_anchor=anchors.study_anchor, claim_anchor=anchors.claim_anchor)
    made.globals.update(traced_words=traces.traced_words, inabilities=opening.inabilities)
    made.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return made


def _with_code(text: str) -> Markup:
    """Text as HTML, with what stands between backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


class Report:
    """`key` starts the ids of this run's traces, so that several runs can share a page. `drawn` keeps each
    study's figures from one report to the next.

    A study whose words or figures raise keeps its findings. The error goes in `faults`, and on the page.
    """

    def __init__(
        self,
        manifest: Manifest,
        outcomes: list[Outcome],
        rows: Sequence[Rows] = (),
        key: str = "",
        drawn: dict[str, Drawn] | None = None,
    ) -> None:
        manifest = privacy.shown_manifest(manifest)
        self._drawn = {} if drawn is None else drawn
        self.manifest, self.outcomes, self.key = manifest, {o.study.name: o for o in outcomes}, key
        self.findings = {id: f for outcome in outcomes for id, f in outcome.findings.items()}
        self.claims = {id: claim for outcome in outcomes for id, claim in outcome.plan.claims.items()}
        self.words = {id: wording.Words(self.claims[id], f) for id, f in self.findings.items()}
        self.headlines = {id: words.sentence for id, words in self.words.items()}
        self.statements = {id: claim.statement for id, claim in self.claims.items()}
        self.quantities = {id: traces.quantities(words) for id, words in self.words.items()}
        self.figures: dict[str, specs.Spec] = {}
        self.study_of: dict[str, str] = {}  # by figure
        self.captions: dict[str, Markup] = {}  # filled by the figure macro, in the order of the page
        self.folded: set[str] = set()  # the figures that a first reading leaves out
        self.landmarks: list[Landmark] = []
        self.cannot: dict[str, str] = {}  # this and the next two are by claim
        self.examples: dict[str, Example] = {}
        self.own_rows: dict[str, Rows] = {}
        self.sections: dict[str, Markup] = {}
        self.faults: dict[str, str] = {}
        self.writing: str | None = None  # the study whose section is being written
        self._ids: set[str] = set()  # those in the sections so far
        self._environment = environment(outcomes)
        self._environment.globals.update(
            report=self,
            manifest=manifest,
            model=manifest.model,
            findings=self.findings,
            claims=self.claims,
            headlines=self.headlines,
            figures=self.figures,
            rows=rows,
            wordings={name: wording.wording_of(o.study) for name, o in self.outcomes.items()},
        )
        for name, outcome in self.outcomes.items():
            self.writing = name
            with self._noting_fault(name):
                self._write(name, outcome)
        self.writing = None

    @property
    def results(self) -> Findings:
        """The findings, with the studies whose analysis or section failed."""
        judged = collected(list(self.outcomes.values()))
        return judged.model_copy(update={"failed": judged.failed | self.faults})

    @property
    def chosen(self) -> list[Finding]:
        """The findings that the page opens with."""
        return opening.chosen_findings(self.findings.values())

    @property
    def marks(self) -> list[stack.Mark]:
        """The landmarks on the picture of the stack."""
        return stack.marks(self.landmarks, self.findings)

    @property
    def remarks(self) -> list[Remark]:
        """What several studies say together."""
        tables = {name: own.analysis.tables for name, own in self.outcomes.items() if own.analysis}
        return remarks(tables, self.manifest.model.blocks)

    @cached_property
    def curves(self) -> dict[str, list[Curves]]:
        """By figure on the page, the curves that a comparison overlays."""
        found = {}
        for id in self.captions:
            handed = self._drawn[self.study_of[id]].curves
            if handed is None:
                found[id] = plugin_curves.curves_in(self.figures[id])
            else:
                found[id] = [handed[id]] if id in handed else []
        return found

    def lead(self, study: str) -> Finding | None:
        """The first judged finding, whatever its verdict. The wording's `lead` may put some claims first."""
        outcome = self.outcomes[study]
        preferred = wording.wording_of(outcome.study).get("lead", "")
        judged = (finding for finding in outcome.findings.values() if finding.verdict != "untestable")
        return min(judged, key=lambda finding: not finding.id.startswith(preferred), default=None)

    def is_first_example(self, id: str) -> bool:
        """Whether the claim `id` has an example, which no earlier claim of its study shares."""
        own = (other for other in self.outcomes[self.findings[id].study].findings if other in self.examples)
        return id in self.examples and id == next(o for o in own if self.examples[o] == self.examples[id])

    def id_once(self, id: str, study: str) -> Markup:
        """The attribute for a claim or figure of `study`. A section may show one twice, or another's."""
        if self.writing:
            if self.writing != study or id in self._ids:
                return Markup()
            self._ids.add(id)
        return Markup(' id="{}"').format(id)

    def render(self, template: str, **values: Any) -> Markup:
        """A template as HTML. It sees this run's findings and figures, and the `values`."""
        return Markup(self._environment.get_template(template).render(values))

    def _write(self, name: str, outcome: Outcome) -> None:
        self._word(outcome)
        if name not in self._drawn:
            self._drawn[name] = Drawn.of(outcome)
        self.figures.update(self._drawn[name].figures)
        self.study_of.update(dict.fromkeys(self._drawn[name].figures, name))
        if outcome.analysis:
            self._take_notes(outcome)
            values = {"tables": outcome.analysis.tables, "plan": outcome.plan, "outcome": outcome}
            self.sections[name] = self.render(f"study.{name}/section.html", **values)

    def _word(self, outcome: Outcome) -> None:
        for id in outcome.findings:
            words = wording.words_of(outcome, id)
            # Every template is rendered here, where a fault in one costs only this study's words.
            headline, statement, quantities = words.sentence, words.statement, traces.quantities(words)
            self.words[id], self.quantities[id] = words, quantities
            self.headlines[id], self.statements[id] = headline, statement

    def _take_notes(self, outcome: Outcome) -> None:
        notes, model = outcome.notes, self.manifest.model
        if unknown := {*notes.cannot, *notes.examples, *notes.prompts} - outcome.findings.keys():
            raise ValueError(f"Its notes name {sorted(unknown)}, which are not among its claims.")
        for landmark in notes.landmarks:
            stack.check(landmark, outcome.findings, model.blocks, model.heads)
        stand_ins = privacy.stand_ins(self.manifest.plan, outcome.setup.captures if outcome.setup else {})
        self.own_rows |= claim_rows(notes, stand_ins)
        self.landmarks += notes.landmarks
        self.cannot |= notes.cannot
        self.examples |= {id: one for id, one in notes.examples.items() if one.prompt not in stand_ins}

    @contextmanager
    def _noting_fault(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            why = privacy.shown_error(self.manifest.plan, name, describe_failure(error))
            self.faults[name] = f"Its section could not be made. {why}"
