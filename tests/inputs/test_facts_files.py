import csv
import datetime
import io
import json
import os
import unicodedata

import openpyxl
import pytest

from caseback import CasebackError, CasebackWarning, FallbackWarning
from caseback.inputs import workbooks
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


def rewrite(prompt, subject, answer):
    return {"prompt": prompt, "subject": subject, "target_new": {"str": "X"}, "target_true": {"str": answer}}


pytestmark = pytest.mark.filterwarnings("error::caseback.CasebackWarning")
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
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "indented.jsonl": "".join(json.dumps(record, indent=2) for record in RECORDS),
    "list.jsonl": json.dumps(RECORDS, indent=1),
    "rome.json": json.dumps(
        [{"template": "{} is", "prompt": t.format(s), "subject": s, "attribute": a} for t, s, a in ROWS]
    ),
    "rome.csv": written([["prompt", "subject", "attribute"], *([t.format(s), s, a] for t, s, a in ROWS)]),
    "counterfact.json": json.dumps([{"case_id": 1, "requested_rewrite": rewrite(*row)} for row in ROWS]),
    "rewrites.jsonl": "\n".join(json.dumps(rewrite(*row)) for row in ROWS),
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


@pytest.mark.parametrize(("value", "shown"), [(7, "000"), (datetime.date(2020, 3, 1), "d-mmm"), (0, "0%")])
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


@pytest.mark.parametrize(("encoding", "said"), [("cp1252", "Windows-1252.*“São”"), ("utf-16", "UTF-16")])
def test_what_excel_saves_is_read_with_a_warning(tmp_path, encoding, said):
    path = saved(tmp_path, "f.txt", written([HEADER, *ROWS[:3]], delimiter="\t").encode(encoding))
    with pytest.warns(FallbackWarning, match=f"f.txt is not UTF-8, and was read as {said}"):
        assert read_facts(path)[0] == {ROWS[0][0]: EXPECTED[ROWS[0][0]]}


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#DIV/0!", "#NAME?", "#WERT!", "#¡VALOR!", "Err:502"])
def test_a_spreadsheet_s_error_is_left_out(tmp_path, error):
    rows = [
        HEADER,
        *ROWS,
        [ROWS[0][0], "Peru", error],
        [ROWS[0][0], error, "PE"],
        [ROWS[0][0], "#1", "#MeToo"],
    ]
    for path in (book(tmp_path, rows), saved(tmp_path, "f.csv", written(rows))):
        relations, left_out = read_facts(path)
        assert relations[ROWS[0][0]]["facts"][3:] == [["#1", "#MeToo"]]
        assert [row.reason for row in left_out] == [f"It holds a spreadsheet's error, {error}."] * 2


def test_a_comma_that_may_have_split_a_cell_is_warned_of(tmp_path):
    head = "template,subject,answer,notes\n{} has,France,Paris,\n"
    for split in (
        "{} has,Korea, Republic of,Seoul\n",
        "{} has,US,Washington, D.C.\n{} has,Congo, DR,Kinshasa",
    ):
        with pytest.warns(CasebackWarning, match="begins with a space") as said:
            read_facts(saved(tmp_path, "f.csv", head + split))
        assert "row 3" in str(said[0].message)
    for whole in ('{} has,"Korea, Republic of",Seoul,a note', "{} has, Korea,Seoul,"):
        assert read_facts(saved(tmp_path, "f.csv", head + whole))[0]["{} has"]["facts"][1][1] == "Seoul"


@pytest.mark.parametrize("separator", ",\t")
def test_quotation_marks_around_part_of_a_cell_are_text(tmp_path, separator):
    facts = [['"Weird Al" Yankovic', "accordion"], ['Dwayne "The Rock"', '12" drum']]
    text = "\n".join(separator.join(row) for row in [HEADER, *(["{} plays", *fact] for fact in facts)])
    assert read_facts(saved(tmp_path, "f.txt", text))[0]["{} plays"]["facts"] == facts


def test_a_merged_cell_is_in_each_of_its_rows(tmp_path):
    def merge(sheet):
        for cells in ("A1:C1", "A3:A5", "A6:A9"):
            sheet.merge_cells(cells)

    assert read_facts(book(tmp_path, [["My facts"], HEADER, *ROWS], edit=merge)) == (EXPECTED, [])


def test_a_whole_prompt_is_marked_at_its_subject_and_nowhere_else(tmp_path):
    rows = [
        ("Mali", "The Malian state of Mali has"),
        ("Peru", "The Malian state of Peru has"),
        ("Chad", "It has"),
    ]
    records = [{"prompt": prompt, "subject": subject, "attribute": subject[0]} for subject, prompt in rows]
    relations, left_out = read_facts(saved(tmp_path, "f.json", json.dumps(records)))
    assert (list(relations), [row.row for row in left_out]) == (["The Malian state of {} has"], ["item 3"])


@pytest.mark.parametrize(
    ("rows", "template", "facts"),
    [
        ('" {}, in",Rome,Italy\n" {}, in",Oslo,Norway', " {}, in", [["Rome", "Italy"], ["Oslo", "Norway"]]),
        (
            " {} is in,Rome,Italy\n {} is in,Oslo, Norway",
            " {} is in",
            [["Rome", "Italy"], ["Oslo", "Norway"]],
        ),
        (
            '{} is in," Rome",Italy\n{} is in," Oslo",Norway',
            "{} is in",
            [[" Rome", "Italy"], [" Oslo", "Norway"]],
        ),
        ('In {} is," Rome ","a "\nIn {} is,Oslo," b"', "In {} is", [["Rome", "a"], ["Oslo", "b"]]),
        ('{} costs,tea, $5\n"{} costs ",gin,$7', "{} costs", [["tea", " $5"], ["gin", " $7"]]),
        ("{} costs, tea, $5\n{} costs, gin, $7", "{} costs", [["tea", "$5"], ["gin", "$7"]]),
        ('"{}?\n",Rome,a\n"{}?\n",Oslo,b', "{}?\n", [["Rome", "a"], ["Oslo", "b"]]),
    ],
)
def test_a_space_that_changes_the_tokens_is_kept(tmp_path, rows, template, facts):
    expected = {template: {"template": template, "facts": facts}}
    assert read_facts(saved(tmp_path, "f.csv", written([HEADER]) + rows)) == (expected, [])
    records = [dict(zip(HEADER, [template, *fact], strict=True)) for fact in facts]
    samples = [{"subject": subject, "object": answer} for subject, answer in facts]
    for content in (records, {"prompt_templates": [template], "samples": samples}):
        assert read_facts(saved(tmp_path, "f.json", json.dumps(content))) == (expected, [])


def test_answers_that_are_spaced_in_two_ways_are_named(tmp_path):
    rows = [HEADER, ROWS[3], [*ROWS[4][:2], " 东京"]]
    with pytest.warns(CasebackWarning, match="answer in row 3, and none before that in row 2"):
        read_facts(saved(tmp_path, "f.csv", written(rows)))


@pytest.mark.parametrize("answer", ["['PE', 'PER']", "['PE' 'PER']", '["PE"]'])
def test_a_list_is_not_scored_as_one_answer(tmp_path, answer):
    relations, left_out = read_facts(
        saved(tmp_path, "f.csv", CLEAN + written([[ROWS[0][0], "Peru", answer]]))
    )
    assert relations == EXPECTED and "is a list" in left_out[0].reason


def test_a_vast_merged_range_is_not_built(tmp_path):
    path = book(tmp_path, [HEADER, *ROWS], edit=lambda sheet: sheet.merged_cells.add("E1:XFD1048576"))
    assert read_facts(path) == (EXPECTED, [])


def test_a_pipe_is_refused_at_once(tmp_path):
    os.mkfifo(tmp_path / "f.csv")
    with pytest.raises(CasebackError, match="is a pipe"):
        read_facts(tmp_path / "f.csv")


REFUSED = {
    "unquoted.csv": (CLEAN + "{} is,Washington, D.C.,x\n", "row 7: there are more cells"),
    "unclosed.csv": (CLEAN + '{} is,"a,b\n{} is,c,d\n', "row 7: a quotation mark"),
    "escaped.csv": (CLEAN + '{} is,"a \\"b\\"",c\n', "row 7: a quotation mark"),
    "swallowed.tsv": ('template\tsubject\tanswer\n{} is\t"Tis\ta\n{} is\t12"\tb', "row 2: a quotation mark"),
    "cyrillic.csv": (written([HEADER, ["Столица {} это", "Франция", "Париж"]]).encode("cp1251"), "as UTF-8"),
    "unmarked_utf16.csv": (written([HEADER]).encode("utf-16-le"), "null bytes"),
    "other.csv": ("A title\ninput;output\na;b", "template, subject, answer, and has 'input', 'output'"),
    "other.jsonl": ('{"input": "a", "output": "b"}', "template, subject, answer, and has 'input', 'output'"),
    "twice.jsonl": (json.dumps(RECORDS[0])[:-1] + ', "Answer": "b"}', "the key answer is there twice"),
    "deep.json": ("[" * 100_000, "nested too deeply"),
    "headless.csv": (written(ROWS), "no header"),
    "twice.csv": (written([[*HEADER, "Answer"], *ROWS]), "two columns are called answer"),
    "blank.csv": (CLEAN + "\n" * 1_100_000, "limit of 1,100,000 lines"),
    "empty.csv": ("", "no header"),
    "unmarked.csv": (CLEAN.replace("{}", "X"), "no two facts that make a pair. Row 2: Its template has no"),
    "long.csv": (CLEAN + "{} is,a," + "b" * 1001, "row 7: the answer is over the limit"),
    "broken.jsonl": (json.dumps(RECORDS[0]) + "\n{oops\n", "line 2: this is not JSON"),
    "nested.jsonl": (json.dumps(RECORDS[0] | {"answer": ["a"]}), "line 1: the answer is not plain text"),
    "half.jsonl": (json.dumps(RECORDS[0] | {"answer": "\ud83d"}), "broken character"),
    "other.json": ('{"a": 1}', "and has 'a'"),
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
    monkeypatch.setattr(workbooks, "MOST_UNZIPPED_MEGABYTES", 0)
    with pytest.raises(CasebackError, match="unzipped"):
        read_facts(book(tmp_path, [HEADER, *ROWS]))
