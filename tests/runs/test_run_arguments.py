"""Each argument does what was plainly meant, or is refused before anything is written."""

import tomllib
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from packaging.requirements import Requirement
from small_runs import contents, small_run

import caseback


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"studies": []}, "`studies` is empty"),
        ({"studies": ""}, "no study ''"),
        ({"studies": [["lens"]]}, "`studies` must be a name"),
        ({"studies": pd.DataFrame({"lens": [1]})}, "`studies` must be a list"),
        *(({"seed": seed}, "`seed` must be") for seed in (1.5, "1", None, True, -1, 10**400, float("nan"))),
        ({"quick": "no"}, "`quick` must be True or False"),
        ({"progress": "no"}, "`progress` must be"),
        *(({"out": out}, "`out` must be a path") for out in (7, "")),
        *(({"out": out}, "Cannot use the path") for out in ("a\0b", "a" * 300)),
        ({"plan": ["lens"]}, "`plan` must be a path"),
        ({"plan": {1: {}}}, "no key 1"),
        ({"text": ["Some prose."]}, "`text` must be a path"),
        ({"studies": "facts", "facts": pd.DataFrame()}, "`facts` must be a path"),
        ({"study": "lens"}, "Did you mean 'studies'"),
        ({"fact": "f.csv"}, "Did you mean 'facts'"),
        ({"cluster": True}, "`cluster` must be"),
    ],
    ids=lambda value: "" if isinstance(value, str) else str(value)[:30],
)
def test_a_wrong_argument_of_run_is_refused(tmp_path, model_folder, given, message):
    with pytest.raises(caseback.CasebackError, match=message) as refusal:
        small_run(model_folder, **{"out": tmp_path / "run"} | given)
    assert "\n" not in str(refusal.value) and not (tmp_path / "run").exists()


def test_what_is_plainly_meant_is_done(tmp_path, model_folder, finished, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    small_run(
        model_folder, studies=np.array(["lens", "faces"]), out="~/run", seed=np.int64(0), quick=np.True_
    )
    assert contents(tmp_path / "run") == contents(finished.folder.path)
    assert caseback.open(finished).findings == finished.findings
    assert caseback.export(finished, "~/findings.csv", ("findings",)) == [tmp_path / "findings.csv"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run, out: caseback.open(None), "`path` must be a path"),
        (lambda run, out: caseback.open(run.page), "has no manifest.json"),
        (lambda run, out: caseback.verify([run]), "`path` must be a path"),
        (lambda run, out: caseback.register({"studies": ["lens"]}), "Name the file to write"),
        (lambda run, out: caseback.compare(run, out), "2 to 24 runs, not 1"),
        (lambda run, out: caseback.compare({"a": run, "b": run}, out), "`runs` must be a list"),
        (lambda run, out: caseback.compare([run, 7], out), "`runs` must be a path"),
        (lambda run, out: caseback.export(run, None), "`out` must be a path"),
        (lambda run, out: caseback.export(run, out, [3]), "`names` must be"),
        (lambda run, out: caseback.export(run, out, format=["svg"]), "`format` must be"),
        (lambda run, out: caseback.export(run, out, choose="depth=3"), "`choose` must be a dict"),
        (lambda run, out: run.finding(["lens.sudden"]), "has no finding"),
        (lambda run, out: run.report(3), "`out` must be a path"),
    ],
)
def test_a_wrong_argument_of_a_reader_is_refused(finished, tmp_path, call, message):
    with pytest.raises(caseback.CasebackError, match=message):
        call(finished, tmp_path / "out.html")


def test_the_range_of_vl_convert_leaves_out_the_release_that_cannot_export():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
    ranges = {found.name: found.specifier for found in map(Requirement, project["project"]["dependencies"])}
    assert version("vl-convert-python") in ranges["vl-convert-python"]
    assert not ranges["vl-convert-python"].contains("2.0.0rc7", prereleases=True)
