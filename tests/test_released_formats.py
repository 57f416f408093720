"""Run folders and plans, as each format saved them. Every later release must open them whole."""

import json
import re
from math import isclose

import pytest
import saved_runs
import tiny
from typer.testing import CliRunner

import caseback
from caseback.cli.main import app
from caseback.store.manifest import FORMAT


@pytest.fixture(params=range(1, FORMAT + 1), ids="format {}".format)
def saved(request, tmp_path):
    return saved_runs.unpack(request.param, tmp_path)


def fields_of(run):
    text = "".join((run / name).read_text(encoding="utf-8") for name in ("manifest.json", "findings.json"))
    return set(re.findall(r'^ *"(\w+)":', text, re.MULTILINE))


def assert_opens_whole(folder, studies):
    before = json.loads((folder / "findings.json").read_text(encoding="utf-8"))["findings"]
    run = caseback.open(folder)
    assert [finding.id for finding in run.findings] == [finding["id"] for finding in before]
    assert all(finding.statistic for finding in run.findings)
    layout = fields_of(folder)
    run.report()  # The page is left out of the fixture for its size.
    assert fields_of(folder) == layout  # or the release that made it would refuse it
    assert (run.failed, len(run.manifest.plan.studies)) == ({}, studies)
    for now, then in zip(run.findings, before, strict=True):
        assert (now.id, now.verdict) == (then["id"], then["verdict"])
        assert now.estimate == then["estimate"] or isclose(now.estimate, then["estimate"], rel_tol=1e-4)
    assert caseback.verify(folder)


def test_a_saved_run_gives_its_findings_and_a_page(saved):
    assert_opens_whole(saved / "run", studies=12)


@pytest.mark.parametrize("saved", range(2, FORMAT + 1), ids="format {}".format, indirect=True)
def test_a_saved_run_of_a_task_does_too(saved):
    assert_opens_whole(saved / "task", studies=3)


def test_a_saved_plan_runs_as_registered(saved):
    asked = ["run", tiny.save(saved / "model"), "--plan", saved / "plan.toml", "--out", saved / "out"]
    assert CliRunner().invoke(app, list(map(str, asked)), catch_exceptions=False).exit_code == 0
    assert caseback.open(saved / "out").finding("faces.compass").registered
