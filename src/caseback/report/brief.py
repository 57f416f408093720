"""What a page opens with, as plain sentences for a terminal."""

from caseback import formats
from caseback.report import opening
from caseback.report.chapter import RunRecord
from caseback.report.quoting import Piece
from caseback.report.report import Report
from caseback.store.manifest import Manifest


def in_brief(manifest: Manifest, record: RunRecord) -> list[str]:
    """A line for each of the page's main findings, with its caveat, and then what the model cannot do.

    A run that answers one question of the user's gives its claims in order, decided or not, with numbers.
    """
    report = Report(manifest, record)
    if len(report.findings) == 1 or [bool(chapter.heading) for chapter in record.chapters.values()] == [True]:
        judged = [id for id, finding in report.findings.items() if finding.verdict != "untestable"]
        lines = [_in_full(report, id) for id in judged[: opening.MOST_FINDINGS] or list(report.findings)[:1]]
    else:
        lines = [_in_short(report, finding.id) for finding in report.chosen]
    answers = [words for chapter in record.chapters.values() for words in chapter.opening.values()]
    lines = [*answers, *(lines or ["No claim was supported or refuted."])]
    if report.cannot:
        tasks = ", or ".join(map(str, opening.inabilities(report.cannot)))
        lines.append(f"{formats.short_name(report.manifest.model.title)} cannot {tasks}.")
    return [formats.printable(" ".join(line.split())) for line in lines]


def _in_short(report: Report, id: str) -> str:
    words = report.words[id]
    return f"{_text(words.plain)} {opening.tally(report.family(id))} {words.caveat}"


def _in_full(report: Report, id: str) -> str:
    words = report.words[id]
    heading = _text(words.plain) if words.evidence == words.pieces else ""  # Otherwise the sentence holds it.
    obstacle = words.obstacle if report.findings[id].verdict == "untestable" else ""
    return f"{heading} {words.sentence} {obstacle} {words.caveat}"


def _text(pieces: list[Piece]) -> str:
    return "".join(piece.text for piece in pieces)
