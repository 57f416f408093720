"""A user's facts, as the relations of the study `facts`. See docs/your-facts.md."""

import json
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, count, islice
from pathlib import Path

from caseback.claims.plan import LeftOut, entry_id
from caseback.errors import CasebackError, CasebackWarning
from caseback.inputs import lists, objects, tables
from caseback.inputs.cells import JSON_SUFFIXES, PADDING, Quoted, Row, row_of, visible
from caseback.inputs.files import FileStimuli
from caseback.network.spacing import goes_without_saying, is_supplied

COLUMNS = ("template", "subject", "answer")
# The names that those three have in published data sets. ROME's own `template` may stop short of its prompt.
LAYOUTS = (
    COLUMNS,
    ("prompt", "subject", "answer"),
    ("prompt", "subject", "attribute"),  # ROME's known facts
    *(  # CounterFact, whole or in part
        (f"{within}prompt", f"{within}subject", f"{within}{answer}")
        for within in ("requested_rewrite.", "")
        for answer in ("target_true.str", "target_true")
    ),
)
MOST_ROWS = 100_000
MOST_RELATIONS = 100  # Each has claims of its own.
_ESCAPES = re.compile(r"(\\u[0-9a-fA-F]{4})+")


def read_facts(path: Path) -> FileStimuli:
    """A relation for each template, and the rows that cannot be used, in the file's order."""
    rows = [_in_our_columns(row) for row in islice(_rows(path), MOST_ROWS + 1)]
    if len(rows) > MOST_ROWS:
        raise CasebackError(f"{path} is over the limit of {MOST_ROWS:,} rows. Give a part of it.")
    reasons: dict[int, str] = {}
    groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, row in enumerate(rows):
        if fault := _fault(row):
            reasons[index] = fault
        else:
            groups[row.cells["template"]][row.cells["subject"]].append(index)
    usable: dict[str, dict[int, list[str]]] = {}
    for template, subjects in groups.items():
        kept = {}
        for subject, (first, *again) in subjects.items():
            if any(rows[index].cells != rows[first].cells for index in again):
                reasons |= dict.fromkeys((first, *again), "Its subject has more than one answer.")
            else:
                reasons |= dict.fromkeys(again, f"It repeats {rows[first].place}.")
                kept[first] = [subject, rows[first].cells["answer"]]
        if len({answer for _, answer in kept.values()}) > 1:
            usable[template] = kept
            _warn_of_two_habits(path, [rows[index] for index in kept])
        else:
            reasons |= dict.fromkeys(kept, "No usable row has the same template and another answer.")
    for template in sorted(usable, key=lambda template: -len(usable[template]))[MOST_RELATIONS:]:
        reason = f"Only the {MOST_RELATIONS} templates with the most facts are kept."
        reasons |= dict.fromkeys(usable.pop(template), reason)
    relations = {
        name: {"template": template, "facts": list(usable[template].values())}
        for name, template in _named(usable).items()
    }
    left_out = [
        LeftOut(row=row.place, content=" | ".join(row.cells.values()), reason=reasons[index])
        for index, row in enumerate(rows)
        if index in reasons
    ]
    if not relations:
        first_fault = f" {left_out[0].row.capitalize()}: {left_out[0].reason}" if left_out else ""
        raise CasebackError(
            f"{path} has no two facts that make a pair.{first_fault} "
            "Give rows that share a template, such as `The capital of {} is`."
        )
    return FileStimuli({"relations": relations}, left_out)


def _named(templates: Iterable[str]) -> dict[str, str]:
    """Each template under its own text, with a number if that would give its claims another's id."""
    named: dict[str, str] = {}
    for template in templates:
        taken = set(map(entry_id, named))
        names = chain([template], (f"{template} ({number})" for number in count(2)))
        named[next(name for name in names if entry_id(name) not in taken)] = template
    return named


def _fault(row: Row) -> str | None:
    if empty := [column for column in COLUMNS if not row.cells[column]]:
        return f"It has no {' or '.join(empty)}."
    if row.errors:
        return f"It holds a spreadsheet's error, {row.errors[0]}."
    if (marks := row.cells["template"].count("{}")) != 1:
        return f"Its template has {'more than one' if marks else 'no'} {{}} to mark the subject."
    if lists.holds_strings(row.cells["answer"]):
        return "Its answer is a list, and a fact has one answer."
    return None


def _in_our_columns(row: Row) -> Row:
    """The row with the spaces that were meant. None is doubled, and one before the answer goes to it."""
    template, subject, answer = _unpadded(row)
    is_spaced = template.endswith(" ") or answer.startswith(" ")
    template, answer = template.rstrip(" "), answer.strip(" ")
    before, _, after = template.partition("{}")
    subject = subject.lstrip(" ") if before.endswith(" ") else subject
    subject = subject.rstrip(" ") if after[:1] in ("", " ") else subject
    # Where the space makes no difference, " Paris" and "Paris" must count as one answer.
    if is_spaced and subject and answer and not goes_without_saying(before + subject + after, answer):
        answer = f" {answer}"
    return Row(row.place, {"template": template, "subject": subject, "answer": answer})


def _unpadded(row: Row) -> tuple[str, str, str]:
    """The template, the subject and the answer. What was inside quotation marks is kept whole."""
    typed = [visible(row.typed.get(column)) for column in row.cells]
    template, subject, answer = (text if text.strip() else "" for text in typed)
    is_template_bare, is_subject_bare, is_answer_bare = (not isinstance(text, Quoted) for text in typed)
    is_padded = row.is_padded or (is_subject_bare and subject != subject.strip(PADDING))
    if is_subject_bare:
        subject = subject.strip()
    if "template" not in row.cells and subject and "{}" not in template:
        subject = subject.strip()
        template = _marked(template, subject)
    if is_template_bare:
        # A space is typed before a first subject to change its tokens. Before other text it is padding.
        is_padded = is_padded or (template.startswith(" ") and not template.startswith(" {}"))
        template = template.strip(None if is_padded else "\t\n")
    if is_answer_bare:
        answer = answer.strip(None if is_padded else "\t\n")
    return template, subject, answer


def _warn_of_two_habits(path: Path, relation: list[Row]) -> None:
    """Some answers follow a space that was typed, and others like them follow none."""
    places: dict[bool, str] = {}
    for row in relation:
        template, subject, answer = row.cells.values()
        if not is_supplied(template.replace("{}", subject), answer.lstrip(" ")):
            places.setdefault(answer.startswith(" "), row.place)
    if len(places) == 2:
        warnings.warn(
            f"{path}: a space comes before the answer in {places[True]}, and none before that in "
            f"{places[False]}. Each is read as typed. If that was not meant, write them alike.",
            CasebackWarning,
            stacklevel=2,
        )


def _marked(prompt: str, subject: str) -> str:
    """A whole prompt, with `{}` where it first has the subject, and not as a part of a longer word."""
    return re.sub(rf"(?<![a-zA-Z0-9]){re.escape(subject)}(?![a-zA-Z0-9])", "{}", prompt, count=1)


def _rows(path: Path) -> Iterator[Row]:
    if path.suffix.lower() not in JSON_SUFFIXES:
        return tables.read_table(path, LAYOUTS)
    values = objects.json_values(path)
    match list(values.values()):
        case [{"prompt_templates": [template, *_], "samples": list() as samples}]:
            return _relation(path, Quoted(template) if isinstance(template, str) else template, samples)
    return objects.rows_of(path, values, LAYOUTS)


def _relation(path: Path, template: object, samples: list[object]) -> Iterator[Row]:
    """One relation of the data set of Hernandez et al., some of whose accents are escaped twice."""
    placed = {f"sample {number}": sample for number, sample in enumerate(samples, 1)}
    for row in objects.rows_of(path, placed, [("subject", "object")]):
        subject, answer = (
            Quoted(_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), visible(row.typed.get(key))))
            for key in row.cells
        )
        yield row_of(path, row.place, {"template": template, "subject": subject, "answer": answer}, COLUMNS)
