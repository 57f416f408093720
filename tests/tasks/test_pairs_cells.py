"""What the cells of a file of pairs are taken to mean. No model is needed."""

import csv
import io
import json
import random

import numpy as np
import openpyxl
import pytest

from caseback import CasebackError, CasebackWarning
from caseback.studies.trace import reader
from caseback.tasks.files import LAYOUTS, read_task

pytestmark = pytest.mark.filterwarnings("error::caseback.CasebackWarning")
HEADER = "source,target,source_answer,target_answer\n"


@pytest.fixture
def read(tmp_path):
    def reading(content, name="pairs.csv", **columns):
        (tmp_path / name).write_text(content, encoding="utf-8")
        pairs = read_task(tmp_path / name, columns).task.pairs
        return [(p.source, p.target, p.source_answer, p.target_answer, p.verbatim) for p in pairs]

    return reading


def table(*rows, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    ("row", "wanted"),
    [
        ('" Oslo, in"," Rome, in",x,y', (" Oslo, in", " Rome, in", "x", "y", False)),
        ('" Oslo, in", Rome in,x,y', (" Oslo, in", " Rome in", "x", "y", False)),
        (" Oslo in, Rome in,x,y", (" Oslo in", " Rome in", "x", "y", False)),
        ("    if a:,    if b:,x,y", ("    if a:", "    if b:", "x", "y", False)),
        ('" a","b",x,y', (" a", "b", "x", "y", False)),
        ('" a", " b", " x", " y"', (" a", " b", " x", " y", True)),
        ('"a ","b "," x"," y"', ("a ", "b ", " x", " y", True)),
        ('a,b," ","\n"', ("a", "b", " ", "\n", True)),
        ('"if a:\n\t","if b:\n\t",x,y', ("if a:\n\t", "if b:\n\t", "x", "y", False)),
        ("a, b, x, y", ("a", "b", "x", "y", False)),
        (" a , b , x , y ", ("a", "b", "x", "y", False)),
        ("a     ,b  ,x,y", ("a", "b", "x", "y", False)),
        ("a,b,\"['x', ' x']\", y", ("a", "b", ["x", " x"], " y", True)),
    ],
)
def test_quoted_spaces_are_text_and_padding_is_not(read, row, wanted):
    assert read(HEADER + row) == [wanted]


@pytest.mark.parametrize("separator", ",;\t|")
def test_what_csv_quotes_comes_back_whole(read, separator):
    rng = random.Random(0)

    def text(letter):
        around = ["".join(rng.choices(' ",;|\n\\a', k=rng.randrange(5))) for _ in range(2)]
        return letter.join(around)

    rows = [tuple(map(text, "wxyz")) for _ in range(200)]
    content = table(LAYOUTS[0], *rows, delimiter=separator, quoting=csv.QUOTE_ALL)
    assert read(content, verbatim=True) == [(*row, True) for row in rows]


def test_a_padded_header_tells_padding_from_text_and_otherwise_the_doubt_is_named(read):
    header, row = "n,source,target,source_answer,target_answer\n", "1, a, b, x, y"
    assert read(header.replace(",", ", ") + row) == [("a", "b", "x", "y", False)]
    assert read(header.replace(",", ", ") + '1,"a","b", x, y') == [("a", "b", "x", "y", False)]
    with pytest.warns(CasebackWarning, match="row 2: both prompts and both answers begin with a space"):
        assert read(header + row) == [(" a", " b", " x", " y", True)]


def test_one_row_does_not_change_another_and_two_habits_are_named(read):
    content = HEADER + "France:,Japan:,Paris,Tokyo\nSpain:,Italy:,Madrid, Rome\nI,We, am, are\n"
    with pytest.warns(CasebackWarning, match="mixes two habits: an answer in row 3 .* one in row 2"):
        assert [row[-1] for row in read(content)] == [False, False, True]
    assert [row[-1] for row in read(content, verbatim=True)] == [True] * 3


def test_an_answer_that_ends_in_a_space_is_named(read):
    with pytest.warns(CasebackWarning, match="row 2: the answer 'x ' ends in a space"):
        assert read(HEADER + 'a,b,"x ",y')[0][2] == "x "


@pytest.mark.parametrize("layout", [*LAYOUTS[1:3], [name.replace("_", " ").title() for name in LAYOUTS[1]]])
def test_other_tools_answers_are_as_typed(read, layout):
    row = "1652 to 16", "1601 to 16", "53", "40"
    assert read(table(layout, row)) == [(*row, True)]
    assert read(json.dumps({"prompts": [dict(zip(layout, row, strict=True))]}), "p.json") == [(*row, True)]
    words = table(layout, ("He", "We", "is", "are"))
    with pytest.warns(CasebackWarning, match=r"row 2 is taken as typed.*columns=\{'verbatim': False\}"):
        assert read(words)[0][-1]
    assert not read(words, verbatim=False)[0][-1]
    assert read(words.replace(",", ", ")) == [("He", "We", "is", "are", False)]  # Padding hides the spaces.


@pytest.mark.parametrize(
    ("cell", "wanted"),
    [
        (str(np.array(["is", "was"])), ["is", "was"]),
        (str(np.array([f"word{n}" for n in range(40)])), [f"word{n}" for n in range(40)]),
        (str(list(np.array(["is", "it's"]))), ["is", "it's"]),
        (str(list(np.array([7, 12]))), ["7", "12"]),
        (str(np.array([7, 12])), ["7", "12"]),
        ("[00, 01]", ["00", "01"]),
        ("('is', 'was')", ["is", "was"]),
        ("{'is', 'was'}", ["is", "was"]),
        (json.dumps(["😀", "a, b", '"]']), ["😀", "a, b", '"]']),
        (json.dumps([f"word{n}" for n in range(1000)]), [f"word{n}" for n in range(1000)]),
        ('["[sic]"]', "[sic]"),
        *((text, text) for text in ("[MASK]", "(a)", "(1, 2)", "[", '("', "{}")),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_list_is_read_however_it_was_printed(read, cell, wanted):
    assert read(table(LAYOUTS[0], ("a", "b", cell, "z")))[0][2] == wanted


@pytest.mark.parametrize(
    "cell",
    [
        "[is, was]",
        "[is]",
        "[“is”, “was”]",
        "['a' ... 'z']",
        '["is", "was"',
        "['is'; 'was']",
        "array(['a', 'b'])",
    ],
)
def test_what_may_be_a_list_is_refused_with_its_cell(read, cell):
    with pytest.raises(CasebackError, match=r"row 2: the target_answer, .*may be a list"):
        read(table(LAYOUTS[0], ("a", "b", "z", cell)))


def test_json_does_not_hide_a_list_in_a_text(read):
    row = dict(zip(LAYOUTS[0], ("a", "b", "[1]", "[2]"), strict=True))
    assert read(json.dumps(row), "p.json") == [(*row.values(), False)]
    with pytest.raises(CasebackError, match=r"line 1: the source_answer, .*may be a list"):
        read(json.dumps(row | {"source_answer": "['is', 'was']"}), "p.json")


@pytest.mark.parametrize(
    ("names", "row"),
    [
        (("a_idx", "b_idx"), "In 1990 she,In 1990 he,12,40"),
        (("good", "bad"), "The queen said,The king said,673,339"),
        (("good", "bad"), "Roses and other,Dogs and other,[673 9],[339 8]"),
    ],
)
def test_numbers_that_may_be_token_ids_are_refused_until_that_is_said(tmp_path, names, row):
    (path := tmp_path / "pairs.csv").write_text(f"clean,corrupted,{','.join(names)}\n{row}")
    columns = dict(zip(("source_answer", "target_answer"), names, strict=True))
    with pytest.raises(CasebackError, match=r"columns=\{'token_ids': True\}"):
        read_task(path, columns)
    with pytest.raises(CasebackError, match=r"`token_ids = true` under \[trace.columns\]"):
        reader.read_pairs(path, columns)
    for said in (True, False):
        assert read_task(path, columns | {"token_ids": said}).task.token_ids is said


def test_sums_and_years_are_numerals(read):
    for row in ("600 + 73 =,300 + 39 =,673,339", "Bach was born in,Liszt was born in,1685,1811"):
        assert read(f"source,target,good,bad\n{row}", source_answer="good", target_answer="bad")
    with pytest.warns(CasebackWarning, match="may be token ids.*read as text"):
        read(HEADER + "The queen said,The king said,673,339")


@pytest.mark.parametrize("title", [[], [["My pairs"], ["Exported", "today"], []]])
@pytest.mark.parametrize("separator", [",", ";", None])
def test_a_refusal_lists_the_columns_and_not_the_data(tmp_path, title, separator):
    rows = [*title, ["", "first", "second", "kind"], *([n, "Yes, a", "No, b", "c"] for n in range(3))]
    if separator:
        (path := tmp_path / "pairs.csv").write_text(table(*rows, delimiter=separator))
    else:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path := tmp_path / "pairs.xlsx")
    with pytest.raises(CasebackError, match=r"has 'first', 'second', 'kind'\..*columns=\{'source'"):
        read_task(path)
    with pytest.raises(CasebackError, match=r"\[trace.columns\]"):
        reader.read_pairs(path)


def test_a_quotation_mark_that_swallows_a_long_file_is_refused(read):
    with pytest.raises(CasebackError, match="row 2: a quotation mark is not closed"):
        read(HEADER + '"a,b,c,d\n' + "a,b,c,d\n" * 20_000)
