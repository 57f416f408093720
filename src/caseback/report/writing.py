"""Writing a study's chapter. This is the last that a run needs of the study's own code."""

import base64
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any

from markupsafe import Markup

from caseback.claims.findings import Finding
from caseback.claims.plan import StudyPlan
from caseback.errors import describe_failure
from caseback.planning.code import analysis_digest
from caseback.report import privacy, specs, stack, traces
from caseback.report.analysis import Outcome
from caseback.report.chapter import Chapter, Said, StoredCurves, StoredFile, StoredTable, plain
from caseback.report.default_figure import against_its_marks
from caseback.report.rows import further_rows
from caseback.report.templating import environment
from caseback.report.wording import Words
from caseback.store.manifest import Manifest
from caseback.studies.exports import File
from caseback.studies.study import Study, Wording

MOST_FILE_BYTES = 8 << 20  # A larger export is made when it is asked for, which takes the study's code.


@dataclass
class _Section:
    """What the macros of parts.html know of the section that is being written, and note down."""

    study: str
    figures: dict[str, specs.Spec]
    captions: dict[str, Markup] = field(default_factory=dict)
    folded: list[str] = field(default_factory=list)


def chapter_of(outcome: Outcome, manifest: Manifest) -> Chapter:
    """A study whose words or figures raise keeps its findings, and the error is the chapter's `fault`."""
    study = outcome.study
    bare = bare_chapter(study.name, study, outcome.plan, outcome.findings, outcome.error).model_copy(
        update={"code": analysis_digest(study), "is_analysed": outcome.analysis is not None}
    )
    written: dict[str, Any] = {}
    try:
        written["said"] = {id: traces.said(words_of(outcome, id)) for id in outcome.findings}
        if outcome.analysis:
            written["heading"] = outcome.analysis.heading
            written |= _exports(outcome, manifest)
            written |= _figures(outcome)
            written |= _notes(outcome, manifest)
            written |= _section(outcome, manifest, written["figures"], written["said"])
    except Exception as error:  # Another package's code can raise anything.
        why = privacy.shown_error(manifest.plan, study.name, describe_failure(error))
        written["fault"] = f"Its section could not be made. {why}"
    return Chapter(**dict(bare) | written)


def bare_chapter(
    name: str, study: Study | None, plan: StudyPlan, findings: dict[str, Finding], error: str | None
) -> Chapter:
    """Findings in words that suit any claim, under the study's title if its code is at hand."""
    wording = study.wording if study else Wording()
    title = wording.title or name.replace("_", " ").capitalize()
    claims = {id: plan.claims[id].with_controls(finding.controls) for id, finding in findings.items()}
    return Chapter(
        wording=wording.model_copy(update={"title": title, "claims": {}, "gates": {}}),
        budget=list(study.quick if study else ()),
        error=error,
        findings=findings,
        said={id: traces.said(Words(claims[id], finding)) for id, finding in findings.items()},
    )


def words_of(outcome: Outcome, id: str) -> Words:
    """The words for the finding `id` of a study's outcome."""
    finding, measured = outcome.findings[id], outcome.analysis and outcome.analysis.measurements.get(id)
    claim = outcome.plan.claims[id].with_controls(finding.controls)
    return Words(claim, finding, outcome.study.wording, measured.readings if measured else {})


def figures_of(outcome: Outcome) -> dict[str, Any]:
    """A study's Altair charts, by name. One that presents nothing itself gets a figure for each claim."""
    if outcome.analysis is None:
        return {}
    drawn = outcome.study.figures(outcome.analysis)
    if not drawn and outcome.study.section is None:
        drawn = default_figures(outcome.plan, outcome.findings)
    return {id: specs.finished(chart) for id, chart in drawn.items()}


def default_figures(plan: StudyPlan, findings: dict[str, Finding]) -> dict[str, Any]:
    """Each estimate against its thresholds and controls, under the name of its claim."""
    judged = {id: finding for id, finding in findings.items() if finding.verdict != "untestable"}
    return {id: against_its_marks(plan.claims[id], finding) for id, finding in judged.items()}


def _figures(outcome: Outcome) -> dict[str, Any]:
    assert outcome.analysis
    figures = {id: plain(specs.packed(specs.spec_of(chart))) for id, chart in figures_of(outcome).items()}
    curves = {id: StoredCurves.of(curves) for id, curves in outcome.study.curves(outcome.analysis).items()}
    return {"figures": figures, "curves": curves, "captions": dict.fromkeys(figures, "")}


def _notes(outcome: Outcome, manifest: Manifest) -> dict[str, Any]:
    assert outcome.setup and outcome.analysis
    notes = outcome.study.notes(outcome.setup, outcome.analysis, outcome.findings)
    if unknown := {*notes.opening, *notes.cannot, *notes.examples, *notes.prompts} - outcome.findings.keys():
        raise ValueError(f"Its notes name {sorted(unknown)}, which are not among its claims.")
    for landmark in notes.landmarks:
        stack.check(landmark, outcome.findings, manifest.model.blocks, manifest.model.heads)
    stand_ins = _stand_ins(outcome, manifest)
    items = {id: privacy.shown_table(frame, stand_ins) for id, frame in notes.prompts.items() if len(frame)}
    return {
        "landmarks": plain([_listed(asdict(landmark)) for landmark in notes.landmarks]),
        "opening": dict(notes.opening),
        "cannot": dict(notes.cannot),
        "examples": {
            id: example for id, example in notes.examples.items() if example.prompt not in stand_ins
        },
        "items": {
            id: StoredTable.of(rows[["text", *rows.columns.drop("text")]]) for id, rows in items.items()
        },
    }


def _listed(landmark: dict[str, Any]) -> dict[str, Any]:
    return landmark | {key: list(landmark[key]) for key in ("at", "heads", "mlps")}


def _section(
    outcome: Outcome, manifest: Manifest, figures: dict[str, specs.Spec], said: dict[str, Said]
) -> dict[str, Any]:
    assert outcome.analysis
    if outcome.study.section is None:
        return {}
    section, made = _Section(outcome.study.name, figures), environment()
    made.globals.update(
        section=section,
        model=privacy.shown_manifest(manifest).model,
        findings=outcome.findings,
        claims=outcome.plan.claims,
        headlines={id: words.sentence for id, words in said.items()},
        figures=figures,
    )
    template = made.template_class.from_code(made, _compiled(outcome.study.section), made.globals)
    html = template.render(tables=outcome.analysis.tables, plan=outcome.plan, outcome=outcome)
    return {"section": html, "captions": plain(section.captions), "folded": section.folded}


@cache
def _compiled(section: str) -> Any:
    return environment().compile(section, "section.html", "section.html")


def _exports(outcome: Outcome, manifest: Manifest) -> dict[str, Any]:
    assert outcome.analysis
    stand_ins, offered = _stand_ins(outcome, manifest), outcome.study.exports(outcome.analysis)
    tables = {name: privacy.shown_table(rows, stand_ins) for name, rows in further_rows(outcome).items()}
    return {
        "tables": {name: StoredTable.of(rows) for name, rows in tables.items()},
        "files": {name: _stored(file) for name, file in offered.items()},
    }


def _stored(file: File) -> StoredFile:
    if file.refusal:
        return StoredFile(suffix=file.suffix, refusal=file.refusal)
    content, kept = file.content(), bytearray()
    pieces: Iterable[bytes] = [content] if isinstance(content, bytes) else content
    for piece in pieces:
        kept += piece
        if len(kept) > MOST_FILE_BYTES:
            return StoredFile(suffix=file.suffix, controls=list(file.controls))
    return StoredFile(
        suffix=file.suffix, content=base64.b64encode(kept).decode(), controls=list(file.controls)
    )


def _stand_ins(outcome: Outcome, manifest: Manifest) -> dict[str, str]:
    assert outcome.setup
    return privacy.stand_ins(manifest.plan, outcome.setup.captures, outcome.study.name, outcome.study.wording)
