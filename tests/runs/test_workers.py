"""Several processes of this machine."""

import json
import os
import signal
import ssl
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import tiny
import torch
from browsers import eventually
from distributed import Client, Security
from small_runs import small_run
from threadpoolctl import threadpool_info, threadpool_limits
from transformers import LlamaConfig
from value_studies import scoring

import caseback
from caseback.runs import cluster, room, shards

SCRIPT = """
import os, sys, caseback, xarray as xr
from value_studies import scoring

def capture(model, setup):
    return xr.Dataset({"score": ("item", [SCORE]), "pid": os.getpid()})

def main():
    run = caseback.run(sys.argv[1], scoring(capture=capture), sys.argv[2], workers=2, progress=False)
    print(run.finding("scores").estimate, run.capture("scores").pid.item() != os.getpid())

"""


def workers_of(pid=None):
    return [child for child in psutil.Process(pid).children() if "spawn_main" in " ".join(child.cmdline())]


def test_the_run_equals_one_in_a_single_process_and_leaves_nothing_behind(
    tmp_path, model_folder, finished, monkeypatch, capfd
):
    threads = torch.get_num_threads()
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2 * threads)
    monkeypatch.setattr(shards, "SHARD_SECONDS", 0)
    environment, others = dict(os.environ), workers_of()
    capfd.readouterr()
    shared = small_run(model_folder, out=tmp_path, workers=2)
    assert capfd.readouterr() == ("", "")
    assert (shared.manifest, shared.findings) == (finished.manifest, finished.findings)
    assert caseback.verify(tmp_path)
    assert dict(os.environ) == environment and workers_of() == others


def test_the_command_leaves_the_cores_to_its_workers_while_they_last():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        with cluster.started(1, threads=1):
            assert threads() == {1}
        assert threads() == {2}


@pytest.mark.slow
def test_nobody_else_can_send_code_to_the_workers():
    with cluster.started(1, threads=1) as client:
        ours = [psutil.Process(), *workers_of()]
        sockets = [one.laddr for p in ours for one in p.net_connections() if one.status == psutil.CONN_LISTEN]
        assert {socket.ip for socket in sockets} == {"127.0.0.1"}
        (worker,) = client.scheduler_info()["workers"].values()
        assert all(address.startswith("tls://") for address in (*client.nthreads(), worker["nanny"]))
        with pytest.raises((OSError, ssl.SSLError)):
            Client(client.scheduler.address, security=Security.temporary(), timeout=1, set_as_default=False)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for port in (client.cluster.scheduler.http_server.port, worker["services"]["dashboard"]):
            with pytest.raises(urllib.error.HTTPError, match="404"):
                direct.open(f"http://127.0.0.1:{port}/health")


@pytest.mark.slow
@pytest.mark.parametrize("is_guarded", [True, False])
def test_a_study_in_a_script_runs_on_workers(tmp_path, model_folder, is_guarded):
    ending = 'if __name__ == "__main__":\n    SCORE = -3.0\n    main()' if is_guarded else "main()"
    (script := tmp_path / "script.py").write_text(SCRIPT + ending)
    paths = os.pathsep.join([str(Path(tiny.__file__).parent), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, script, model_folder, tmp_path / "run"]
    ended = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True)
    if is_guarded:
        assert (ended.stdout, ended.stderr) == ("-3.0 True\n", "")
    else:
        assert "must keep its work under" in ended.stderr.splitlines()[-1]


@pytest.mark.slow
def test_a_checkpoint_that_is_replaced_between_two_workers_loads_stops_the_run(tmp_path, monkeypatch):
    """The folder is a link that leads each worker to another checkpoint, by way of its working directory."""
    for name, seed in (("0", 0), ("1", 1)):
        tiny.save(tmp_path / name / "model", seed=seed)
    (tmp_path / "model").symlink_to("/proc/self/cwd/model")
    monkeypatch.chdir(tmp_path / "0")
    start = cluster.Client

    def moved(*arguments, **options):
        client = start(*arguments, **options)
        client.run(lambda dask_worker: os.chdir(tmp_path / str(dask_worker.name)))
        return client

    monkeypatch.setattr(cluster, "Client", moved)
    with pytest.raises(caseback.CasebackError, match=r"Two loads of .* differ in weights"):
        caseback.run(tmp_path / "model", scoring(roles=["model", "twin"]), tmp_path / "run", workers=2)


@pytest.mark.parametrize(
    ("blocks", "threads", "studies", "gigabytes", "options", "expected"),
    [
        (8, 2, 12, 64, {}, 2),
        (8, 16, 12, 64, {}, 4),
        (8, 6, 12, 64, {}, 3),
        (8, 1, 12, 64, {}, 1),
        (8, 16, 5, 64, {}, 1),
        (8, 16, 12, 9, {}, 2),
        (8, 16, 12, 4, {}, 1),
        (1, 2, 12, 64, {}, 1),
        (50, 2, 12, 64, {}, 1),
        (50, 2, 12, 64, {"dtype": "bfloat16"}, 2),
    ],
)
def test_the_count_suits_the_model_and_the_machine(
    tmp_path, monkeypatch, blocks, threads, studies, gigabytes, options, expected
):
    shape = {"hidden_size": 1024, "intermediate_size": 4096, "vocab_size": 100}  # 67 MB a block
    LlamaConfig(num_hidden_layers=blocks, **shape).save_pretrained(tmp_path)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr(room.memory, "free_bytes", lambda device: gigabytes * 10**9)
    plan = SimpleNamespace(studies=range(studies))
    request = SimpleNamespace(loading=options | {"device": "cpu"}, plan=plan, base=None)
    assert room.suitable_workers(tmp_path, request) == expected
    monkeypatch.setattr(room.loading, "checked_device", lambda device: "cuda")
    assert room.suitable_workers(tmp_path, request) == 1


@pytest.mark.parametrize("workers", [0, -1, 1.5, "2", True, 10**400])
def test_a_wrong_count_is_refused(tmp_path, model_folder, workers):
    with pytest.raises(caseback.CasebackError, match="`workers` must be a whole number"):
        small_run(model_folder, out=tmp_path / "run", workers=workers)


def test_a_cluster_and_a_loaded_model_take_no_workers(tmp_path, model_folder):
    with pytest.raises(caseback.CasebackError, match="has its own workers"):
        small_run(model_folder, out=tmp_path / "run", workers=2, cluster="unused")
    with pytest.raises(caseback.CasebackError, match="Give its name"):
        small_run(caseback.load(model_folder), out=tmp_path / "run", workers=2)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["the run is killed", "Ctrl-C", "a worker is killed"])
def test_workers_end_with_the_run_leave_no_file_and_its_work_is_kept(tmp_path, model_folder, ending):
    # A background job inherits Ctrl-C as ignored.
    heeding = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", f"{heeding}; from caseback.cli.main import app; app()", "run"]
    (temporary := tmp_path / "temporary").mkdir()
    (text := tmp_path / "notes.txt").write_text(tiny.WORDS * 20)
    command += [model_folder, "--study", "lens", "--study", "faces", "--study", "concepts", "--quick"]
    command += ["--workers", "2", "--text", text, "--out", tmp_path / "run"]
    options = {"stderr": subprocess.PIPE, "text": True, "env": os.environ | {"TMPDIR": str(temporary)}}
    with subprocess.Popen(command, start_new_session=True, **options) as running:
        next(line for line in running.stderr if "captured" in line)
        first, second = workers_of(running.pid)
        if ending == "Ctrl-C":
            os.killpg(running.pid, signal.SIGINT)
        else:
            (running if ending == "the run is killed" else first).kill()
        said = running.stderr.read()  # It ends only when every process that can write to it has.
    assert (running.returncode == 0) == (ending == "a worker is killed"), said
    assert "Traceback" not in said and "distributed" not in said
    assert "leaked" not in said or ending == "the run is killed"
    assert not second.is_running() or second.status() == psutil.STATUS_ZOMBIE
    assert json.loads((tmp_path / "run" / "manifest.json").read_bytes())["captures"]
    eventually(lambda: not [path for path in temporary.rglob("*") if path.is_file()])
