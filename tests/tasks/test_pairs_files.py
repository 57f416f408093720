"""Files of pairs, in every layout and as people save them."""

import json

import openpyxl
import pandas as pd
import pytest
import tiny

import caseback
from caseback import CasebackError, CasebackWarning, Pair
from caseback.tasks import files

ROWS = [
    ("The capital of France is", "The capital of Japan is", "Paris", "Tokyo"),
    ("The capital of Spain is", "The capital of Japan is", "Madrid", "Tokyo"),
]
PAIRS = [Pair(*row) for row in ROWS]
HEADER = "source,target,source_answer,target_answer\n"


@pytest.fixture
def read(tmp_path):
    def reading(name, content, **options):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return caseback.read_pairs(tmp_path / name, tiny.model("llama"), **options)

    return reading


def lines(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


@pytest.mark.parametrize("layout", files.LAYOUTS[:3])
@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".json", ".jsonl"])
def test_each_layout_is_read_from_each_kind_of_file(read, layout, suffix):
    rows = [(source, target, f" {high}", f" {low}") for source, target, high, low in ROWS]
    table = pd.DataFrame(rows, columns=layout).assign(note="unused")
    content = {
        ".csv": table.to_csv(),
        ".tsv": table.to_csv(sep="\t", index=False),
        ".json": table.to_json(orient="records"),
        ".jsonl": table.to_json(orient="records", lines=True),
    }
    assert read(f"pairs{suffix}", content[suffix]) == [Pair(*row, verbatim=True) for row in rows]


def test_a_workbook_keeps_the_space_before_an_answer(tmp_path):
    book = openpyxl.Workbook()
    for row in (["My pairs"], files.LAYOUTS[0], ["1 and 1 is", "1 and 2 is", " 2", " 3"]):
        book.active.append(list(row))
    book.save(tmp_path / "pairs.xlsx")
    wanted = Pair("1 and 1 is", "1 and 2 is", " 2", " 3", verbatim=True)
    assert caseback.read_pairs(tmp_path / "pairs.xlsx", tiny.model("llama")) == [wanted]


def test_lists_of_answers_are_read_from_json_and_from_a_table(read):
    row = {"clean": "a", "corrupt": "b", "answers": [" x", " y"], "wrong_answers": [" z"]}
    wanted = [Pair("a", "b", [" x", " y"], " z", verbatim=True)]
    assert read("pairs.json", json.dumps({"seq_labels": ["a"], "prompts": [row]})) == wanted
    assert read("pairs.csv", pd.DataFrame([row]).to_csv()) == wanted


def test_a_column_can_make_a_pair_verbatim(read):
    pairs = read("pairs.csv", HEADER.strip() + ",Verbatim\n1741 to 17,1701 to 17,50,32,TRUE\na,b,c,d,\n")
    assert [pair.verbatim for pair in pairs] == [True, False]


@pytest.mark.parametrize("separator", [", ", " , ", " | "])
def test_padding_is_no_part_of_a_pair(read, separator):
    assert read("pairs.csv", lines([files.LAYOUTS[0], *ROWS], separator)) == PAIRS


def test_a_quoted_prompt_does_not_hide_the_padding(read):
    content = 'Source, Target, Source Answer, Target Answer\n"a, b", "a, c", x, y\nd, e, x, y\n'
    assert read("pairs.csv", content) == [Pair("a, b", "a, c", "x", "y"), Pair("d", "e", "x", "y")]


def test_json_keeps_the_ends_of_a_prompt(read):
    row = dict(zip(files.LAYOUTS[0], (" a:\n", " b:\n", "\n", "7"), strict=True))
    assert read("pairs.json", json.dumps(row)) == [Pair(*row.values())]


def test_other_columns_can_be_named(read):
    content = lines([("Clean", "corrupt", "Hard", "answers", "wrong_answers"), ("a", "b", "c", ".", "?")])
    assert read("pairs.csv", content, columns={"target": "HARD"}) == [Pair("a", "c", ".", "?", verbatim=True)]
    with pytest.raises(CasebackError, match=r"no key 'tagret'.*'target'"):
        read("pairs.csv", content, columns={"tagret": "hard"})
    with pytest.raises(CasebackError, match="no column 'topic'"):
        read("pairs.csv", content, columns={"group": "topic"})


def test_a_file_without_answers_is_refused_with_what_it_has_and_needs(read):
    with pytest.raises(CasebackError, match=r"needs the columns source.*has 'clean', 'corrupted', 'label'"):
        read("pairs.csv", "clean,corrupted,label\n1352 to 13,1301 to 13,52\n")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a,b,c,", "no target_answer"),
        ("a,b,[],d", "no source_answer"),
        ("a,a,c,d", "prompts are the same"),
        ("a,b,c,c", "same answer"),
        ("a,b,#N/A,d", "spreadsheet's error"),
        (f'"a{" " * 1000}",b,c,d', "over the limit"),
    ],
)
def test_a_row_that_is_no_pair_is_left_out_and_named(read, row, cause):
    with pytest.warns(CasebackWarning, match=f"1 row left out. Row 4: .*{cause}"):
        assert read("pairs.csv", HEADER + lines(ROWS) + row) == PAIRS
    with pytest.raises(CasebackError, match=f"no usable pair. Row 2: .*{cause}"):
        read("pairs.csv", HEADER + row)


def test_the_limits_of_facts_files_hold(read, monkeypatch):
    with pytest.raises(CasebackError, match="row 2: the source is over the limit of 1,000 characters"):
        read("pairs.csv", HEADER + "a" * 1001 + ",b,c,d")
    row = dict(zip(files.LAYOUTS[0], ("a", "b", list(map(str, range(1001))), "d"), strict=True))
    with pytest.raises(CasebackError, match="limit of 1,000 answers"):
        read("pairs.json", json.dumps(row))
    with pytest.raises(CasebackError, match="not plain text"):
        read("pairs.json", json.dumps(row | {"source_answer": [["c"]]}))
    monkeypatch.setattr(files, "MOST_ROWS", 1)
    with pytest.raises(CasebackError, match="limit of 1 rows"):
        read("pairs.csv", HEADER + lines(ROWS))


def test_token_ids_are_decoded_and_doubted_when_the_model_does_not_prefer_them(gpt2, tmp_path, recwarn):
    def read_ids(*more, reverse=False):
        rows = [(a, b, *(str(gpt2.tokens.encode(f" {x}")[0]) for x in answers)) for a, b, *answers in ROWS]
        rows = [(a, b, y, x) if reverse else (a, b, x, y) for a, b, x, y in rows]
        (tmp_path / "ids.csv").write_text(lines([files.LAYOUTS[3], *rows, *more]), encoding="utf-8")
        return caseback.read_pairs(tmp_path / "ids.csv", gpt2)

    assert read_ids() == [Pair(a, b, f" {x}", f" {y}", verbatim=True) for a, b, x, y in ROWS]
    assert not recwarn
    with pytest.warns(CasebackWarning, match=r"decodes to ' Tokyo' against ' Paris'.*another tokenizer's"):
        read_ids(reverse=True)
    with pytest.warns(CasebackWarning, match="Row 4: This tokenizer has no token with the id 99999"):
        assert len(read_ids(("a", "b", "99999", "5"))) == 2
