"""A user's facts, as the relations of the study `facts`. See docs/your-facts.md."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from caseback.claims.plan import LeftOut
from caseback.errors import CasebackError
from caseback.inputs import objects, tables
from caseback.inputs.cells import Row, cell
from caseback.inputs.files import FileStimuli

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
    relations = {}
    for template, subjects in groups.items():
        kept = {}
        for subject, (first, *again) in subjects.items():
            if any(rows[index].cells != rows[first].cells for index in again):
                reasons |= dict.fromkeys((first, *again), "Its subject has more than one answer.")
            else:
                reasons |= dict.fromkeys(again, f"It repeats {rows[first].place}.")
                kept[first] = [subject, rows[first].cells["answer"]]
        if len({answer for _, answer in kept.values()}) > 1:
            relations[template] = {"template": template, "facts": list(kept.values())}
        else:
            reasons |= dict.fromkeys(kept, "No usable row has the same template and another answer.")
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


def _fault(row: Row) -> str | None:
    if empty := [column for column in COLUMNS if not row.cells[column]]:
        return f"It has no {' or '.join(empty)}."
    if row.errors:
        return f"It holds a spreadsheet's error, {row.errors[0]}."
    if (marks := row.cells["template"].count("{}")) != 1:
        return f"Its template has {'more than one' if marks else 'no'} {{}} to mark the subject."
    return None


def _in_our_columns(row: Row) -> Row:
    template, subject, answer = row.cells.values()
    if "template" not in row.cells and subject and "{}" not in template:
        template = _marked(template, subject)
    return Row(row.place, {"template": template, "subject": subject, "answer": answer})


def _marked(prompt: str, subject: str) -> str:
    """A whole prompt, with `{}` where it first has the subject, and not as a part of a longer word."""
    return re.sub(rf"(?<![a-zA-Z0-9]){re.escape(subject)}(?![a-zA-Z0-9])", "{}", prompt, count=1)


def _rows(path: Path) -> Iterator[Row]:
    if path.suffix.lower() not in tables.JSON_SUFFIXES:
        return tables.read_table(path, LAYOUTS)
    values = objects.json_values(path)
    match list(values.values()):
        case [{"prompt_templates": [template, *_], "samples": list() as samples}]:
            return _relation(path, cell(path, "prompt_templates", "template", template), samples)
    return objects.rows_of(path, values, LAYOUTS)


def _relation(path: Path, template: str, samples: list[object]) -> Iterator[Row]:
    """One relation of the data set of Hernandez et al., some of whose accents are escaped twice."""
    placed = {f"sample {number}": sample for number, sample in enumerate(samples, 1)}
    for row in objects.rows_of(path, placed, [("subject", "object")]):
        subject, answer = (
            cell(path, row.place, key, _ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text))
            for key, text in row.cells.items()
        )
        yield Row(row.place, {"template": template, "subject": subject, "answer": answer})
