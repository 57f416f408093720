"""Whatever stops a run, finished captures survive and the same command ends with the same findings."""

import errno
import json
import multiprocessing
import os
import time

import numpy as np
import pytest
from small_runs import contents, digests, small_run

import caseback
from caseback.studies.faces import capture as faces
from caseback.studies.lens import analyse as lens_analysis
from caseback.studies.lens import capture as lens


def raising(error):
    def fail(*_):
        raise error

    return fail


def test_ctrl_c_keeps_what_was_finished(tmp_path, model_folder, finished, monkeypatch):
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(faces, "capture", raising(KeyboardInterrupt()))
        small_run(model_folder, out=tmp_path)
    assert "unfinished" in caseback.verify(tmp_path).problems[0]
    assert list(caseback.open(tmp_path).failed) == ["faces"]
    monkeypatch.setattr(lens, "capture", raising(AssertionError("This was already captured.")))
    assert contents(small_run(model_folder, out=tmp_path).folder.path) == contents(finished.folder.path)


def test_a_full_disk_is_named_and_leaves_no_half_file(tmp_path, model_folder, finished, monkeypatch):
    sync = os.fsync

    def fills_up(descriptor):
        if len(list(tmp_path.glob("captures/*"))) == 2 and list(tmp_path.glob("unfinished/*/.whole.*")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    with monkeypatch.context() as patched, pytest.raises(caseback.CasebackError, match="No space left"):
        patched.setattr(os, "fsync", fills_up)
        small_run(model_folder, out=tmp_path)
    assert sorted(path.stem for path in (tmp_path / "captures").iterdir()) == ["lens", "lens.twin"]
    assert not list(tmp_path.rglob("*.partial"))
    assert small_run(model_folder, out=tmp_path).findings == finished.findings


@pytest.mark.parametrize(("module", "step"), [(lens, "capture"), (lens_analysis, "analyse")])
def test_a_study_that_raises_is_shown_as_failed_and_the_others_finish(
    tmp_path, model_folder, monkeypatch, module, step
):
    monkeypatch.setattr(module, step, raising(ZeroDivisionError("a planted fault")))
    broken = small_run(model_folder, out=tmp_path)
    assert list(broken.failed) == ["lens"]
    assert [finding.id for finding in broken.findings] == ["faces.days", "faces.months"]
    assert "ZeroDivisionError: a planted fault" in broken.page.read_text(encoding="utf-8")


def test_a_rebuild_that_fails_keeps_the_saved_findings(copy, finished, monkeypatch):
    monkeypatch.setattr(lens_analysis, "analyse", raising(KeyError("a planted fault")))
    with pytest.warns(caseback.CasebackWarning, match="Not recomputed.*lens"):
        caseback.open(copy).report()
    assert contents(copy) == contents(finished.folder.path)


@pytest.mark.slow
def test_a_run_killed_at_random_moments_resumes(tmp_path, model_folder, finished):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["caseback.runs.making"])

    def started(out):
        process = processes.Process(target=small_run, args=(model_folder,), kwargs={"out": out})
        process.start()
        while process.is_alive() and not (out / ".lock").exists():
            time.sleep(0.005)
        return process, time.monotonic()

    process, start = started(tmp_path / "whole")
    process.join()
    whole, killed = time.monotonic() - start, 0
    # Cubed, since the captures are written in the first part of a run this small.
    for index, share in enumerate(np.random.default_rng(0).random(8) ** 3):
        process, _ = started(out := tmp_path / str(index))
        time.sleep(share * whole)
        process.kill()
        process.join()
        killed += process.exitcode < 0
        resumed = small_run(model_folder, out=out)
        assert (digests(resumed), resumed.findings) == (digests(finished), finished.findings)
        assert caseback.verify(out)
    assert killed >= 4


@pytest.mark.parametrize("count", ["blocks", "heads", "parameters"])
def test_a_count_that_no_float_holds_is_damage(tmp_path, finished, count):
    manifest = json.loads((finished.folder.path / "manifest.json").read_bytes())
    manifest["model"][count] = 10**400
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(caseback.CasebackError, match=f"model.{count}"):
        caseback.open(tmp_path)
