"""A user's facts, as the relations of the study `facts`. See docs/your-facts.md."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from caseback.claims.plan import LeftOut
from caseback.errors import CasebackError
from caseback.inputs import tables
from caseback.inputs.checking import read_text
from caseback.inputs.files import FileStimuli

COLUMNS = ("template", "subject", "answer")
MOST_ROWS = 100_000
_ESCAPES = re.compile(r"(\\u[0-9a-fA-F]{4})+")


def read_facts(path: Path) -> FileStimuli:
    """A relation for each template, and the rows that cannot be used, in the file's order."""
    rows = list(islice(_rows(path), MOST_ROWS + 1))
    if len(rows) > MOST_ROWS:
        raise CasebackError(f"{path} is over the limit of {MOST_ROWS:,} rows. Give a part of it.")
    reasons: dict[int, str] = {}
    groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, row in enumerate(rows):
        if fault := _fault(row.cells):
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


def _fault(row: dict[str, str]) -> str | None:
    if empty := [column for column in COLUMNS if not row[column]]:
        return f"It has no {' or '.join(empty)}."
    if (marks := row["template"].count("{}")) != 1:
        return f"Its template has {'more than one' if marks else 'no'} {{}} to mark the subject."
    return None


def _rows(path: Path) -> Iterator[tables.Row]:
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".txt":
            return tables.delimited(path, COLUMNS)
        case ".xlsx":
            return tables.workbook(path, COLUMNS)
        case ".jsonl" | ".ndjson":
            return tables.json_lines(path, COLUMNS)
        case ".json":
            return _json(path)
    raise CasebackError(f"Cannot tell what {path} holds. Save it as .csv, .tsv, .xlsx, .jsonl or .json.")


def _json(path: Path) -> Iterator[tables.Row]:
    """A list of records, or one relation of the data set of Hernandez et al. with its first template."""
    content = tables.parsed(read_text(path, tables.MOST_MEGABYTES), path)
    if isinstance(content, list):
        yield from (tables.record(path, f"item {n}", item, COLUMNS) for n, item in enumerate(content, 1))
        return
    keys = ("prompt_templates", "samples")
    if not isinstance(content, dict) or not all(
        isinstance(content.get(k), list) and content[k] for k in keys
    ):
        raise CasebackError(
            f"{path} is not a relation, with the lists {' and '.join(keys)}. "
            f"Give one, or a list of objects with the keys {', '.join(COLUMNS)}."
        )
    template = tables.cell(path, "prompt_templates", "template", content["prompt_templates"][0])
    for number, sample in enumerate(content["samples"], 1):
        place, row = tables.record(path, f"sample {number}", sample, ("subject", "object"))
        # Some of that data set's accents are escaped twice.
        subject, answer = (
            tables.cell(path, place, key, _ESCAPES.sub(lambda m: tables.parsed(f'"{m[0]}"', path), text))
            for key, text in row.items()
        )
        yield tables.Row(place, {"template": template, "subject": subject, "answer": answer})
