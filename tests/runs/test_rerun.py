"""A finished run stands until its replacement is whole, and no capture is lost to a mistake."""

import shutil
from pathlib import Path

import pytest
import tiny
from small_runs import CAPTURES, PLAN, contents, digests, small_run

import caseback
from caseback.store import replacing
from caseback.studies.faces import capture as faces
from caseback.studies.lens import capture as lens

pytestmark = pytest.mark.filterwarnings("ignore:This run replaces")


def raising(error):
    def fail(*_):
        raise error

    return fail


def own_files(folder):
    return {name: data for name, data in contents(folder).items() if not name.startswith(("rerun", "spare"))}


def test_an_interrupted_rerun_changes_nothing_and_resumes(copy, model_folder, finished, monkeypatch):
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(faces, "capture", raising(KeyboardInterrupt()))
        small_run(model_folder, out=copy, seed=1)
    assert own_files(copy) == contents(finished.folder.path)

    monkeypatch.setattr(lens, "capture", raising(AssertionError("This was already captured.")))
    with pytest.warns(caseback.CasebackWarning, match="replaces lens, faces .* differs in: seed"):
        again = small_run(model_folder, out=copy, seed=1)
    assert (again.page, again.failed, (copy / "rerun").exists()) == (copy / "report.html", {}, False)
    assert digests(again) != digests(finished) and caseback.verify(copy)

    monkeypatch.setattr(faces, "capture", raising(AssertionError("This was already captured.")))
    small_run(model_folder, out=copy)
    assert own_files(copy) == contents(finished.folder.path)
    assert len(list(copy.glob("spare/*.safetensors"))) == len(
        CAPTURES
    )  # those of seed 1, and none of the run's own


def test_a_rerun_that_loses_a_study_replaces_nothing(copy, model_folder, finished, monkeypatch):
    monkeypatch.setattr(lens, "capture", raising(MemoryError()))
    with pytest.warns(caseback.CasebackWarning, match="lens failed, so the finished run .* not replaced"):
        broken = small_run(model_folder, studies="lens", out=copy, seed=1)
    assert (list(broken.failed), broken.page) == (["lens"], copy / "rerun" / "report.html")
    assert own_files(copy) == contents(finished.folder.path)


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit], ids=["Ctrl-C", "killed"])
def test_a_rerun_that_is_stopped_while_it_moves_in_ends_whole(copy, model_folder, monkeypatch, stop):
    replace = Path.replace

    def stopping(source, target):
        if source.match(".incoming/findings.json"):
            monkeypatch.undo()
            raise stop
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", stopping)
    with pytest.raises(stop):
        small_run(model_folder, studies="lens", out=copy, seed=1)
    assert replacing.is_being_replaced(caseback.open(copy).folder) == (stop is SystemExit)
    if stop is SystemExit:
        assert "`caseback report`" in caseback.verify(copy).problems[0]
        caseback.open(copy).report()
    assert caseback.verify(copy) and caseback.open(copy).manifest.plan.studies["lens"].seed == 1


def test_a_forgotten_file_is_announced_and_its_captures_are_kept(tmp_path, model_folder, monkeypatch):
    (text := tmp_path / "own.txt").write_text(tiny.WORDS * 20)
    asked = {"studies": "lens", "out": tmp_path / "run"}
    first = digests(small_run(model_folder, text=text, **asked))
    with pytest.warns(caseback.CasebackWarning, match="replaces lens .* differs in: ordinary text"):
        assert digests(small_run(model_folder, **asked)) != first

    monkeypatch.setattr(lens, "capture", raising(AssertionError("This was already captured.")))
    assert digests(small_run(model_folder, text=text, **asked)) == first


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
