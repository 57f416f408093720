"""Studies that are values, as a notebook or a script makes them."""

import warnings
from dataclasses import replace

import pytest
from small_runs import PLAN, contents
from typer.testing import CliRunner
from value_studies import scoring

import caseback
from caseback.cli.main import app
from caseback.runs.dry_run import dry_run


@pytest.fixture(scope="module")
def model(model_folder):
    return caseback.load(model_folder)


def test_a_value_runs_beside_a_name_and_stays_when_the_name_is_run_again(model, tmp_path):
    asked = {"quick": True, "plan": {"lens": PLAN["lens"]}, "progress": False}
    first = caseback.run(model, ["lens", scoring()], tmp_path, **asked)
    assert first.finding("scores").verdict == "supported" and not first.finding("scores").registered
    assert caseback.run(model, "lens", tmp_path, **asked).findings == first.findings


def test_an_error_in_its_capture_is_raised_and_costs_nothing(model, tmp_path):
    def faulty(model, setup):
        return 1 / 0

    with pytest.raises(ZeroDivisionError) as raised:
        caseback.run(model, scoring("first_try", capture=faulty), tmp_path, progress=False)
    assert raised.traceback[-1].name == "faulty"
    run = caseback.run(model, scoring(), tmp_path, progress=False)
    assert (list(run.manifest.plan.studies), run.failed) == (["scores"], {})
    before = contents(tmp_path)
    with pytest.raises(ZeroDivisionError), pytest.warns(caseback.CasebackWarning, match="replaces scores"):
        caseback.run(model, scoring(capture=faulty), tmp_path, progress=False)
    assert before.items() <= contents(tmp_path).items() and caseback.verify(tmp_path)


@pytest.mark.parametrize(("reusable", "said"), [(True, "reused"), (False, "captured")])
def test_one_that_is_not_reusable_is_captured_afresh_in_silence(model, tmp_path, capsys, reusable, said):
    caseback.run(model, scoring(reusable=reusable), tmp_path, progress=False)
    with warnings.catch_warnings(action="error", category=caseback.CasebackWarning):
        caseback.run(model, scoring(reusable=reusable), tmp_path)
    assert f"scores: {said}" in capsys.readouterr().err


def test_a_claim_that_is_not_as_registered_is_warned_of(model, tmp_path):
    caseback.register(study := scoring(), file := tmp_path / "scores.json")
    with warnings.catch_warnings(action="error", category=caseback.CasebackWarning):
        run = caseback.run(model, study, tmp_path / "a", registration=file, progress=False)
    assert run.finding("scores").registered
    with pytest.warns(caseback.CasebackWarning, match="Exploratory: scores: The setting more was absent"):
        changed = replace(study, settings={"more": 1})
        run = caseback.run(model, changed, tmp_path / "b", registration=file, progress=False)
    assert not run.finding("scores").registered


def test_the_command_takes_a_registration_and_names_a_change_once(model_folder, tmp_path):
    (plan := tmp_path / "plan.toml").write_text('format = 3\nstudies = ["lens"]\nlens.settings.window = 20')
    caseback.register(plan, file := tmp_path / "frozen.json")
    asked = ["run", model_folder, "--study", "lens", "--registration", file, "--dry-run"]
    assert CliRunner().invoke(app, list(map(str, asked))).output.count("window was 20") == 1


def test_an_unknown_cost_has_a_dry_run(model_folder):
    assert dry_run(model_folder, scoring()).costs == {"scores": 0}
