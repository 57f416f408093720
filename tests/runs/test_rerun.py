"""A finished run stands until its replacement is whole, and nothing of it is left afterwards."""

import shutil
import warnings
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

import pytest
import saved_runs
import tiny
import xarray as xr
from small_runs import PLAN, contents, digests, small_run
from value_studies import scoring

import caseback
from caseback.model import identity
from caseback.studies.faces import capture as faces
from caseback.studies.lens import capture as lens

pytestmark = pytest.mark.filterwarnings("ignore:This run replaces")


def raising(error):
    def fail(*_):
        raise error

    return fail


def standing(folder):
    return {name: data for name, data in contents(folder).items() if not name.startswith("unfinished")}


def test_an_interrupted_rerun_changes_nothing_and_resumes(copy, model_folder, finished, monkeypatch):
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(faces, "capture", raising(KeyboardInterrupt()))
        small_run(model_folder, out=copy, seed=1)
    assert standing(copy) == contents(finished.folder.path)

    monkeypatch.setattr(lens, "capture", raising(AssertionError("This was already captured.")))
    with pytest.warns(caseback.CasebackWarning, match="replaces lens, faces .* differs in: seed"):
        again = small_run(model_folder, out=copy, seed=1)
    assert (again.page, again.failed, (copy / "unfinished").exists()) == (copy / "report.html", {}, False)
    assert digests(again) != digests(finished) and caseback.verify(copy)


def test_a_rerun_that_loses_a_study_replaces_nothing(copy, model_folder, finished, monkeypatch):
    monkeypatch.setattr(lens, "capture", raising(MemoryError()))
    with pytest.warns(caseback.CasebackWarning, match="lens failed, so the finished run .* not replaced"):
        broken = small_run(model_folder, studies="lens", out=copy, seed=1)
    assert (list(broken.failed), broken.page) == (["lens"], copy / "unfinished" / "report.html")
    assert broken.capture("faces").identical(finished.capture("faces"))
    assert standing(copy) == contents(finished.folder.path)


class Killed(BaseException):
    """Unlike Ctrl-C, it gives the run no chance to tidy up."""


def asking(prompt):
    def capture(model, setup):
        return xr.Dataset({"score": ("item", [-len(prompt)]), "text": ("item", [setup.stimuli["prompt"]])})

    return scoring(capture=capture, stimuli={"prompt": prompt})


@pytest.mark.parametrize("stop", [KeyboardInterrupt, Killed])
def test_a_rerun_that_is_stopped_at_any_moment_leaves_one_run_whole(
    tmp_path, model_folder, monkeypatch, stop
):
    model, replace, estimates = caseback.load(model_folder), Path.replace, []
    caseback.run(model, asking("Swordfish"), tmp_path / "first", progress=False)

    def stopping(source, target):
        if next(moves) == len(estimates):
            raise stop
        return replace(source, target)

    while True:
        moves, out = count(), shutil.copytree(tmp_path / "first", tmp_path / str(len(estimates)))
        with monkeypatch.context() as patched, suppress(stop):
            patched.setattr(Path, "replace", stopping)
            caseback.run(model, asking("It"), out, progress=False)
            break
        if not (verified := caseback.verify(out)):
            assert stop is Killed and "`caseback report`" in verified.problems[0]
            with warnings.catch_warnings(action="ignore"):
                assert caseback.verify(caseback.open(out).report().parent)
        estimates.append(caseback.open(out).finding("scores").estimate)
    assert estimates == sorted(estimates) and set(estimates) == {-9, -2}


def test_a_finished_folder_holds_nothing_of_another_run(tmp_path, model_folder):
    caseback.run(model_folder, asking("Swordfish"), tmp_path, progress=False)
    left = (
        "spare/a.json",
        "parts/a/1-0",
        "rerun/manifest.json",
        "captures/b.safetensors",
        ".report.html.partial",
    )
    for name in (*left, "notes/mine.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("Swordfish")
    caseback.run(model_folder, asking("It"), tmp_path, progress=False)
    assert [name for name, data in contents(tmp_path).items() if b"Swordfish" in data] == ["notes/mine.txt"]
    names = {"manifest.json", "findings.json", "record.json", "report.html", "captures", "notes"}
    assert {path.name for path in tmp_path.iterdir()} - {".lock"} == names


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::caseback.CasebackWarning")
@pytest.mark.parametrize("format", [1, 2])
def test_a_folder_of_an_earlier_format_is_run_into_and_keeps_its_other_studies(tmp_path, format, monkeypatch):
    before = caseback.open(saved_runs.unpack(format, tmp_path, "with-page") / "run")
    monkeypatch.setattr(identity, "package_versions", lambda: before.manifest.model.packages)
    verdicts = {finding.id: finding.verdict for finding in before.findings if finding.study != "lens"}
    plan = tmp_path / "plan.toml"
    after = caseback.run(before.manifest.model.name, "lens", before, plan=plan, quick=True, progress=False)
    assert verdicts and verdicts.items() < {finding.id: finding.verdict for finding in after.findings}.items()
    assert after.finding("lens.sudden").rule == "bound" and caseback.verify(after)


def test_a_forgotten_file_is_announced(tmp_path, model_folder):
    (text := tmp_path / "own.txt").write_text(tiny.WORDS * 20)
    asked = {"studies": "lens", "out": tmp_path / "run"}
    first = digests(small_run(model_folder, text=text, **asked))
    with pytest.warns(caseback.CasebackWarning, match="replaces lens .* differs in: ordinary text"):
        assert digests(small_run(model_folder, **asked)) != first


def test_a_study_whose_code_is_gone_is_kept_unless_what_it_builds_on_would_change(tmp_path, model_folder):
    run = partial(caseback.run, caseback.load(model_folder), out=tmp_path, progress=False)
    first = run([scoring("first"), scoring("second", needs=["first"])])
    assert run(scoring("first")).findings == first.findings
    with pytest.raises(caseback.CasebackError, match="holds second, which builds on a capture of first"):
        run(scoring("first"), seed=1)


def test_the_text_that_was_hashed_is_the_text_that_is_read(tmp_path, model_folder, monkeypatch):
    (text := tmp_path / "own.txt").write_text(tiny.WORDS * 20)
    undisturbed, capture = (
        small_run(model_folder, studies="lens", out=tmp_path / "a", text=text),
        lens.capture,
    )

    def edited_meanwhile(model, setup):
        text.write_text("Another text. " * 200)
        return capture(model, setup)

    monkeypatch.setattr(lens, "capture", edited_meanwhile)
    disturbed = small_run(model_folder, studies="lens", out=tmp_path / "b", text=text)
    assert disturbed.manifest.captures == undisturbed.manifest.captures


@pytest.mark.filterwarnings("error::caseback.CasebackWarning")
def test_the_same_weights_resume_under_another_name(copy, model_folder, finished, tmp_path, monkeypatch):
    shutil.copytree(model_folder, tmp_path / "moved")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lens, "capture", raising(AssertionError("This was already captured.")))
    again = small_run("./moved/", studies="lens", out=copy, plan={"lens": PLAN["lens"]})
    assert (again.findings, again.manifest.model.name) == (finished.findings, "./moved/")
