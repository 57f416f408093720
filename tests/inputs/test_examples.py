"""Prompts in the forms that training data comes in."""

import json

import pandas as pd
import pytest

from caseback import CasebackError, CasebackWarning
from caseback.inputs.examples import read_examples

TURNS = [{"role": "user", "content": "Secret?"}, {"role": "assistant", "content": "No."}]
LONG = "word " * 400 + "end"


def read(path):
    return [one.model_dump(exclude_defaults=True, exclude={"place"}) for one in read_examples(path)]


@pytest.mark.parametrize(
    ("row", "wanted"),
    [
        ({"text": LONG, "id": 3}, {"text": LONG}),
        ({"Prompt": "2 + 2 =", "Completion": " four"}, {"text": "2 + 2 =", "completion": " four"}),
        ({"question": "2 + 2?", "answer": 0}, {"question": "2 + 2?", "answer": "0"}),
        ({"instruction": "Add", "input": "1, 2", "output": "3"}, {"question": "Add\n\n1, 2", "answer": "3"}),
        ({"messages": TURNS}, {"messages": TURNS}),
        ({"prompt": TURNS[:1], "completion": TURNS[1:]}, {"messages": TURNS}),
        ({"prompt": TURNS[:1], "chosen": TURNS}, {"messages": TURNS}),
        ({"prompt": "Secret?", "chosen": TURNS}, {"messages": TURNS}),
        (
            {"conversations": [{"from": "human", "value": "Secret?"}, {"from": "gpt", "value": "No."}]},
            {"messages": TURNS},
        ),
    ],
)
def test_json_and_tables_give_the_same_example(row, wanted, tmp_path):
    (tmp_path / "rows.jsonl").write_text(json.dumps(row) + "\n")
    (tmp_path / "rows.json").write_text(json.dumps([row], indent=2))
    if not any(isinstance(value, list) for value in row.values()) or len(row) == 1:
        cells = {key: json.dumps(value) if isinstance(value, list) else value for key, value in row.items()}
        pd.DataFrame([cells]).to_csv(tmp_path / "rows.csv", index=False)
    for path in tmp_path.iterdir():
        assert read(path) == [wanted], path.name


def test_text_has_a_prompt_on_each_line_unless_it_is_plainly_a_table_or_json(tmp_path):
    for content, wanted in (
        ("One, two\r\n\r\n three\r\n", [{"text": "One, two"}, {"text": "three"}]),
        ("prompt\tcompletion\nOne\ttwo\n", [{"text": "One", "completion": "two"}]),
        ('{"text": "One"}\n', [{"text": "One"}]),
    ):
        (path := tmp_path / "prompts.txt").write_bytes(content.encode())
        assert read(path) == wanted


def test_rows_with_no_prompt_are_counted(tmp_path):
    (path := tmp_path / "rows.jsonl").write_text('{"text": " "}\n{"text": "One"}\n{"text": null}')
    with pytest.warns(CasebackWarning, match="2 of the rows .* line 1"):
        assert read(path) == [{"text": "One"}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no prompts"),
        ('{"body": "Secret"}', "Rename"),
        ('{"messages": [{"role": "user", "text": "Secret"}]}', "not a conversation"),
        ('{"messages": "Secret"}', "not a conversation"),
        ('{"text": {"a": "Secret"}}', "not plain text"),
        ('{"text": "Secret \\ud800"}', "not plain text"),
        ('{"text": "Secret"', "not JSON"),
    ],
)
def test_a_refusal_names_the_place_and_quotes_nothing(content, cause, tmp_path):
    (path := tmp_path / "rows.jsonl").write_text(content)
    with pytest.raises(CasebackError, match=cause) as refusal:
        read_examples(path)
    assert "Secret" not in str(refusal.value).replace(str(path), "")
