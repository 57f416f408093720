import csv
import datetime
import io
import json
import unicodedata

import openpyxl
import pytest

from caseback import CasebackError
from caseback.inputs import tables
from caseback.studies.facts import reader

HEADER = ["template", "subject", "answer"]
ROWS = [
    ["The code of {} is", "Namibia", "NA"],
    ["The code of {} is", "Bond, James", "007"],
    ["The code of {} is", 'São "Tomé"', "None"],
    ["{}的首都是", "法国", "巴黎"],
    ["{}的首都是", "日本", "东京"],
]
EXPECTED = {
    template: {"template": template, "facts": [row[1:] for row in ROWS if row[0] == template]}
    for template in ("The code of {} is", "{}的首都是")
}


def read_facts(path):
    read = reader.read_facts(path)
    return read.tables["relations"], read.left_out


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def saved(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def book(folder, *sheets, edit=lambda sheet: None):
    workbook = openpyxl.Workbook()
    for index, rows in enumerate(sheets):
        sheet = workbook.create_sheet(f"S{index}") if index else workbook.active
        for row in rows:
            sheet.append(row)
    edit(workbook.active)
    workbook.save(folder / "facts.xlsx")
    return folder / "facts.xlsx"


CLEAN = written([HEADER, *ROWS])
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
AS_SAVED = {
    "clean.csv": CLEAN,
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.CSV": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": "sep=;\n" + written([HEADER, *ROWS], delimiter=";"),
    "tabs.tsv": written([HEADER, *ROWS], delimiter="\t"),
    "headings.csv": written([[" Template", "SUBJECT ", "Answer\xa0"], *ROWS]),
    "spaces.csv": written([HEADER, *([f" {cell} " for cell in row] for row in ROWS)]),
    "spaces_outside_quotes.csv": written([HEADER, *ROWS], quoting=csv.QUOTE_ALL).replace('","', '" , "'),
    "empty_rows.csv": written([[], HEADER, ["", "", ""], *ROWS[:2], [], [" "], *ROWS[2:], []]),
    "title.csv": 'My 12" list; of facts\n\n' + CLEAN,
    "other_columns.csv": written([["id", *HEADER[::-1], ""], *(["1", *row[::-1], ""] for row in ROWS)]),
    "header_twice.csv": written([HEADER, *ROWS[:3], HEADER, *ROWS[3:]]),
    "pasted.csv": CLEAN.replace(" ", "\xa0"),
    "decomposed.csv": unicodedata.normalize("NFD", CLEAN),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(json.dumps(r).replace("subject", " Subject") for r in RECORDS),
    "list.json": json.dumps(RECORDS, ensure_ascii=False),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, name):
    assert read_facts(saved(tmp_path, name, AS_SAVED[name])) == (EXPECTED, [])


def test_a_workbook_is_read_from_every_sheet_with_the_header(tmp_path):
    path = book(tmp_path, [["My facts"], [], HEADER, *ROWS[:3]], [["notes"]], [HEADER, [], *ROWS[3:]])
    assert read_facts(path) == (EXPECTED, [])


def test_numbers_are_the_text_that_shows_them(tmp_path):
    rows = [["{} is", "a", 7], ["{} is", "b", 0.1]]
    lines = "\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in rows)
    for path in (book(tmp_path, [HEADER, *rows]), saved(tmp_path, "n.jsonl", lines)):
        assert read_facts(path)[0]["{} is"]["facts"] == [["a", "7"], ["b", "0.1"]]


@pytest.mark.parametrize(
    ("value", "shown"), [(7, "000"), (datetime.date(2020, 3, 1), "d-mmm"), ("#N/A", "@")]
)
def test_a_cell_that_shows_something_else_than_it_holds_is_refused(tmp_path, value, shown):
    def edit(sheet):
        sheet["C3"], sheet["C3"].number_format = value, shown

    with pytest.raises(CasebackError, match=r"facts\.xlsx, row 3: the answer is not plain text"):
        read_facts(book(tmp_path, [HEADER, *ROWS], edit=edit))


def test_a_relation_takes_its_first_template_and_undoes_double_escapes(tmp_path):
    samples = [
        {"subject": "Brazil", "object": "Bras\\u00edlia"},
        {"subject": "US", "object": "Washington D.C."},
    ]
    content = {"name": "capital", "prompt_templates": ["Capital of {}:", "{} has"], "samples": samples}
    relations, _ = read_facts(saved(tmp_path, "r.json", json.dumps(content)))
    assert relations["Capital of {}:"]["facts"] == [["Brazil", "Brasília"], ["US", "Washington D.C."]]


def test_each_row_that_is_left_out_has_its_place_and_reason(tmp_path):
    faulty = [
        ["No mark", "a", "b"],
        ["{} and {}", "a", "b"],
        ["The code of {} is", "Chad"],
        ROWS[0],
        ["The code of {} is", "Peru", "PE"],
        ["The code of {} is", "Peru", "PR"],
        ["Alone {} is", "a", "b"],
    ]
    relations, left_out = read_facts(saved(tmp_path, "f.csv", written([["A title"], HEADER, *ROWS, *faulty])))
    assert relations == EXPECTED
    assert [(row.row, row.reason) for row in left_out] == [
        ("row 8", "Its template has no {} to mark the subject."),
        ("row 9", "Its template has more than one {} to mark the subject."),
        ("row 10", "It has no answer."),
        ("row 11", "It repeats row 3."),
        ("row 12", "Its subject has more than one answer."),
        ("row 13", "Its subject has more than one answer."),
        ("row 14", "No usable row has the same template and another answer."),
    ]


REFUSED = {
    "unquoted.csv": (CLEAN + "{} is,Washington, D.C.,x\n", "row 7: there are more cells"),
    "unclosed.csv": (CLEAN + '{} is,"a,b\n{} is,c,d\n', "row 7: unexpected end"),
    "latin.csv": ("template,subject,answer\n{} is,São,x".encode("latin-1"), "line 2: this is not UTF-8"),
    "utf16.csv": (CLEAN.encode("utf-16"), "not UTF-8"),
    "headless.csv": (written(ROWS), "no header"),
    "twice.csv": (written([[*HEADER, "Answer"], *ROWS]), "two columns are called answer"),
    "blank.csv": (CLEAN + "\n" * 1_100_000, "limit of 1,100,000 lines"),
    "empty.csv": ("", "no header"),
    "unmarked.csv": (CLEAN.replace("{}", "X"), "no two facts that make a pair. Row 2: Its template has no"),
    "long.csv": (CLEAN + "{} is,a," + "b" * 1001, "row 7: the answer is over the limit"),
    "broken.jsonl": (json.dumps(RECORDS[0]) + "\n{oops\n", "line 2: this is not JSON"),
    "nested.jsonl": (json.dumps(RECORDS[0] | {"answer": ["a"]}), "line 1: the answer is not plain text"),
    "half.jsonl": (json.dumps(RECORDS[0] | {"answer": "\ud83d"}), "broken character"),
    "other.json": ('{"a": 1}', "is not a relation"),
    "text.xlsx": (CLEAN, "Save it again"),
    "old.xls": (CLEAN, "Cannot tell"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_ambiguous_file_is_refused_in_one_line(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(CasebackError, match=cause) as refusal:
        read_facts(saved(tmp_path, name, content))
    assert name in str(refusal.value) and "\n" not in str(refusal.value)


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MOST_ROWS", 4)
    with pytest.raises(CasebackError, match="limit of 4 rows"):
        read_facts(saved(tmp_path, "f.csv", CLEAN))
    with pytest.raises(CasebackError, match="limit of 20 MB"):
        read_facts(saved(tmp_path, "f.csv", b"a" * (20 * 2**20 + 1)))
    monkeypatch.setattr(tables, "MOST_UNZIPPED_MEGABYTES", 0)
    with pytest.raises(CasebackError, match="unzipped"):
        read_facts(book(tmp_path, [HEADER, *ROWS]))
