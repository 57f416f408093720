"""A real scheduler and two worker processes, bound to 127.0.0.1."""

import os
import socket
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cloudpickle
import dask
import psutil
import pytest
import tiny
import torch
from distributed import Client, LocalCluster
from small_runs import digests, small_run

import caseback
from caseback.clocks import cycles, screening
from caseback.runs import models, progress, shards, worker
from caseback.store.parts import Parts


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        client.run(torch.set_num_threads, torch.get_num_threads())
        yield client


def log_loads(log):
    real = vars(models).setdefault("real_load", models.load)

    def load(name, **options):
        with Path(log).open("a") as file:
            file.write(f"{os.getpid()}\n")
        return real(name, **options)

    models.load = load


def hang_once_in_faces(flag):
    from caseback.studies.faces import capture

    def hanging(*args, real=capture.capture):
        if not flag.is_symlink():
            flag.symlink_to(str(os.getpid()))
            time.sleep(600)
        return real(*args)

    capture.capture = hanging


@pytest.fixture(autouse=True, scope="module")
def _sent_whole():
    """Workers cannot import this file."""
    cloudpickle.register_pickle_by_value(sys.modules[__name__])


@pytest.fixture(scope="module")
def asked(tmp_path_factory):
    text = tmp_path_factory.mktemp("text") / "own.txt"
    text.write_text(tiny.WORDS * 20)
    return {"studies": ["lens", "turns"], "text": text}


@pytest.fixture(scope="module")
def local(tmp_path_factory, model_folder, asked):
    return small_run(model_folder, out=tmp_path_factory.mktemp("local"), **asked)


@pytest.mark.slow
def test_the_run_equals_a_local_one_and_a_worker_loads_the_model_once(
    client, tmp_path, model_folder, asked, local
):
    client.run(log_loads, tmp_path / "loads")
    spread = small_run(model_folder, out=tmp_path / "spread", cluster=client.scheduler.address, **asked)
    assert {"lens", "faces", "turns", "faces.twin"} <= set(digests(spread))
    assert (spread.manifest, spread.findings) == (local.manifest, local.findings)
    loads = (tmp_path / "loads").read_text().splitlines()
    assert len(loads) == len(set(loads)) == 2
    assert not any(client.run(lambda: len(worker._models)).values())


def log_parts(log):
    real = Parts._encoded

    def logged(self, function, item):
        if getattr(function, "__name__", "") == "placed":  # one wording of `turns`
            with Path(log).open("a") as file:
                file.write(f"{os.getpid()}\n")
        return real(self, function, item)

    Parts._encoded = logged


@pytest.mark.slow
def test_one_study_is_shared_among_the_workers_and_no_part_is_made_twice(
    client, tmp_path, model_folder, local, monkeypatch
):
    monkeypatch.setattr(shards, "SHARD_SECONDS", 0)
    client.run(log_parts, tmp_path / "parts")
    left, count = [], progress.Meter.count
    monkeypatch.setattr(
        progress.Meter,
        "count",
        lambda meter, *given: count(meter, *given) or left.append(meter.to_come.get("turns", 0)),
    )
    spread = small_run(model_folder, studies="turns", out=tmp_path / "run", cluster=client.scheduler.address)
    assert digests(spread).items() <= digests(local).items() and "turns" in digests(spread)
    asked = spread.capture("turns")[["cycle", "format", "synonym", "steps"]].to_dataframe()
    # Wordings are screened on their smallest shift, a few to a part. Their other shifts come later.
    sets = asked.assign(screening=screening.opening(asked)).drop(columns="steps").drop_duplicates()
    parts = sum(-(-count // cycles.SETS_AT_ONCE) for count in sets.groupby(["cycle", "screening"]).size())
    makers = (tmp_path / "parts").read_text().split()
    assert len(makers) == parts and len(set(makers)) == 2
    assert len(set(left)) > 3 and left == sorted(left, reverse=True), "the bar moves with each shard"


def fall_back_in_faces():
    from caseback.studies.faces import capture

    def falling(real, model, setup):
        model.fall_back("A smaller batch.")
        warnings.warn("A doubtful space.", caseback.CasebackWarning, stacklevel=1)
        return real(model, setup)

    capture.capture = partial(falling, capture.capture)
    capture.capture_twin = partial(falling, capture.capture_twin)


def test_warnings_and_fallbacks_come_back_from_the_workers(client, tmp_path, model_folder):
    client.run(fall_back_in_faces)
    with pytest.warns(caseback.CasebackWarning) as said:
        spread = small_run(model_folder, studies=["faces"], out=tmp_path, cluster=client.scheduler.address)
    assert spread.fallbacks == ["A smaller batch.", "For the untrained twin: A smaller batch."]
    assert {str(warning.message) for warning in said} >= {*spread.fallbacks, "A doubtful space."}


@pytest.mark.filterwarnings("ignore::caseback.CasebackWarning")
@pytest.mark.slow
def test_a_worker_killed_in_mid_capture_changes_nothing(client, tmp_path, model_folder, finished):
    client.run(hang_once_in_faces, flag := tmp_path / "victim")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(small_run, model_folder, out=tmp_path / "run", cluster=client.scheduler.address)
        while not flag.is_symlink() and not running.done():
            time.sleep(0.05)
        psutil.Process(int(flag.readlink().name)).kill()
        survived = running.result(timeout=300)
    assert (digests(survived), survived.findings) == (digests(finished), finished.findings)


def test_other_code_and_a_missing_model_are_named(client, tmp_path, model_folder, monkeypatch):
    address = client.scheduler.address
    (empty := tmp_path / "empty").mkdir()
    with pytest.raises(caseback.CasebackError, match=r"has no config\.json"):
        small_run(empty, out=tmp_path / "run", cluster=address)
    monkeypatch.setattr(worker, "own_capture_code", lambda study: ["other code"])
    with pytest.raises(caseback.CasebackError, match="another version"):
        small_run(model_folder, out=tmp_path / "run", cluster=address)
    assert not caseback.open(tmp_path / "run").manifest.captures


def test_no_scheduler_and_a_loaded_model_are_refused(tmp_path, model_folder):
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(caseback.CasebackError, match="Cannot reach a Dask scheduler"):
            small_run(model_folder, out=tmp_path / "run", cluster=address)
    with pytest.raises(caseback.CasebackError, match="Give its name"):
        small_run(tiny.model("llama"), out=tmp_path / "run", cluster=address)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_one_process_does_without_dask(tmp_path, model_folder):
    script = (
        "import sys; sys.modules['dask'] = sys.modules['distributed'] = None; import caseback\n"
        "caseback.run(sys.argv[1], 'lens', sys.argv[2], quick=True, progress=False)\n"
    )
    subprocess.run([sys.executable, "-c", script, model_folder, tmp_path], check=True)
    assert caseback.verify(tmp_path)
