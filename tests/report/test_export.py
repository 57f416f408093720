import csv
import json
import re
import xml.etree.ElementTree as ET
from unittest.mock import Mock

import pages
import pandas as pd
import pytest
import xarray as xr

from caseback import CasebackError, formats
from caseback.charts import charts
from caseback.planning import catalogue
from caseback.report import controls, specs
from caseback.report.export import _stems, as_csv, export
from caseback.report.rows import further_rows
from caseback.studies.study import Analysis
from caseback.studies.use import analyse as use


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def labels(path):
    return [text.text for text in ET.parse(path).iterfind(".//{*}text")]


@pytest.mark.slow
def test_every_figure_and_table_is_written(run, tmp_path):
    paths = export(run, tmp_path)
    assert sorted(paths) == sorted(tmp_path.iterdir())
    assert {path.stem for path in paths if path.suffix == ".svg"} == set(run.figures)
    for path in paths:
        assert labels(path) if path.suffix == ".svg" else read(path), path.name


@pytest.mark.parametrize(("name", "start"), [("a.svg", b"<svg"), ("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF")])
def test_a_file_s_name_decides_its_format(pair, tmp_path, command, name, start):
    assert command("export", pair[0].folder.path, "lens.entropy", "--out", tmp_path / name).exit_code == 0
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_figure_is_drawn_as_its_controls_are_set(pair, tmp_path, command):
    out = tmp_path / "table.svg"
    command("export", pair[0].folder.path, "lens.table", "--choose", "prompt=40", "--out", out)
    tokens = [formats.token(token) for token in pair[0].capture("lens").candidate.values[40].flat]
    assert " ".join(tokens) in " ".join(filter(None, labels(out)))


def test_an_exported_figure_says_what_it_shows_and_takes_choices_as_they_are_shown(run, tmp_path):
    out = tmp_path / "face.svg"
    export(run, out, "faces.days", choose={"Depth": "2"})
    svg = out.read_text(encoding="utf-8")
    assert f"{pages.MODEL_NAME} · faces.days" in labels(out) and re.search("Depth: 2[ <]", svg)
    export(run, out, "faces.days", choose={"depth": 2}, titles=False)
    assert "Depth: 2" not in "".join(filter(None, labels(out)))


def test_a_control_takes_its_words_under_its_label_and_its_values_under_its_name():
    hours = charts.picker("start", range(3), "Start", labels=["1", "2", "−3"])
    spec = specs.spec_of(charts.chart(pd.DataFrame({"a": [1]})).mark_point().add_params(hours))
    (control,) = controls.controls_of(spec)
    for name, typed, setting in [
        ("Start", "1", "1"),
        ("start", "1", "2"),
        ("start", "-3", "−3"),
        ("START", 0, "1"),
    ]:
        controls.choose([spec], {name: typed})
        assert control.setting == f"Start: {setting}"


def test_findings_keep_every_digit_and_what_does_not_apply_is_blank(run, tmp_path):
    (path,) = export(run, tmp_path, "findings")
    saved = json.loads((run.folder.path / "findings.json").read_bytes())["findings"]
    for row, finding in zip(read(path), saved, strict=True):
        assert row["model"] == pages.MODEL_NAME
        for name in ("id", "verdict", "estimate", "p", "q", "n", "depth"):
            assert row[name] == ("" if finding[name] is None else str(finding[name]))


def test_rows_hold_each_prompt_its_ids_and_its_results(run, tmp_path):
    (path,) = export(run, tmp_path, "lens.prompt.rows")
    rows, capture = read(path), run.capture("lens")
    assert [row["text"].removeprefix("'") for row in rows] == capture.prompt_text.values.tolist()
    assert rows[0]["prompt_ids"].split() == [str(id) for id in capture.prompt_ids.values[0] if id >= 0]
    assert [int(row["answer_rank[depth=2]"]) for row in rows] == capture.answer_rank.values[:, 2].tolist()
    assert [row["text"] for row in rows[-4:]] == [*pages.MARKUP[:3], "'=1+1"]


def test_each_pair_s_row_holds_its_prompts_and_its_own_recoveries(run, tmp_path):
    (path,) = export(run, tmp_path, "facts.pair.rows")
    rows, capture = read(path), run.capture("facts")
    subjects = zip(capture.pair_wording.values, capture["name"].values[capture.members.values], strict=True)
    texts = [[wording.replace("{}", name) for name in names] for wording, names in subjects]
    assert [[row["source_text"], row["target_text"]] for row in rows] == texts
    cells = [row["state[block=1, role=last]"] for row in rows]
    assert [bool(cell) for cell in cells] == capture.usable.values.tolist()
    assert [float(cell) for cell in cells if cell] == capture.state.sel(block=1, role="last").values.tolist()


def test_each_trial_s_row_holds_its_outcome_and_what_its_prompt_asks():
    asked = {"prompt_text": ["a", "b"], "prompt_ids": [1, 2], "start": [3, 5]}
    tried = {"row": [1, 0, 1], "outcome": ["followed", "other", "unchanged"]}
    capture = xr.Dataset(
        {name: ("prompt", own) for name, own in asked.items()}
        | {name: ("trial", own) for name, own in tried.items()}
    )
    outcome = Mock(study=catalogue.find("use"), analysis=Analysis({}, rows=use._rows(capture)))
    assert further_rows(outcome)["use.trial.rows"].to_dict("list") == tried | {"start": [5, 3, 5]}


def test_no_text_becomes_a_formula_and_numbers_stay_numbers(tmp_path):
    risky, plain = ["=1+1", " =A1", "+1", "-x", "@SUM(1)", "\t1", "＝1", "'=1"], ["巴黎", 'a,"b"\nc', "007"]
    (path := tmp_path / "a.csv").write_bytes(as_csv(pd.DataFrame({"=word": risky + plain, "value": -0.5})))
    assert [row["'=word"] for row in read(path)] == [f"'{text}" for text in risky] + plain
    assert path.read_bytes().startswith(b"\xef\xbb\xbf") and path.read_bytes().endswith(b'"007",-0.5\r\n')


def test_file_names_stay_in_their_folder_and_apart():
    assert _stems(["a.x/../y", "a.x_.._y", "a.Days", "a.days"]) == [
        "a.x_.._y",
        "a.x_.._y_",
        "a.Days",
        "a.days_",
    ]


def test_without_out_it_lists_what_there_is(pair, command):
    listed = command("export", pair[0].folder.path).stdout
    assert all(name in listed for name in (*pair[0].figures, "findings", "lens.prompt.rows"))


@pytest.mark.parametrize(
    ("name", "out", "options", "remedy"),
    [
        ("lens.entrpy", "a.svg", {}, "Did you mean 'lens.entropy'"),
        ("lens", "a.svg", {}, "Name one, or give a folder"),
        ("findings", "a.png", {}, "end the file's name in .csv"),
        ("lens.entropy", "a.csv", {}, "end the file's name in .svg"),
        ("lens.entropy", "a.svg", {"format": "pdf"}, "end the file's name in .pdf"),
        ("lens.entropy", "a.csv", {"format": "csv"}, "svg, png or pdf"),
        ("lens.entropy", "a.jpg", {}, "Use .svg, .png, .pdf or .csv"),
        ("lens.entropy", "a", {"format": "gif"}, "svg, png or pdf"),
        ("lens.table", "a", {"choose": {"depth": 1}}, "They have: prompt"),
        ("lens.table", "a", {"choose": {"prompt": -1}}, "Choose from 0 .*, …"),
    ],
)
def test_a_bad_request_is_refused_and_writes_nothing(pair, tmp_path, name, out, options, remedy):
    with pytest.raises(CasebackError, match=remedy):
        export(pair[0], tmp_path / out, name, **options)
    assert list(tmp_path.iterdir()) == []
