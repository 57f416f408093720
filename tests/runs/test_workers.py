"""Several processes of this machine."""

import os
import signal
import subprocess
import sys
from concurrent.futures import Future
from types import SimpleNamespace

import psutil
import pytest
import torch
from small_runs import digests, small_run
from transformers import LlamaConfig

import caseback
from caseback.runs import making, processes, shards, sharing, worker


def workers_of(pid=None):
    return [child for child in psutil.Process(pid).children() if "spawn_main" in " ".join(child.cmdline())]


def test_the_run_equals_one_in_a_single_process_and_leaves_nothing_behind(
    tmp_path, model_folder, finished, monkeypatch
):
    threads = torch.get_num_threads()
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2 * threads)
    monkeypatch.setattr(shards, "SHARD_SECONDS", 0)
    environment, others = dict(os.environ), workers_of()
    shared = small_run(model_folder, out=tmp_path, workers=2)
    assert (shared.manifest, shared.findings) == (finished.manifest, finished.findings)
    assert caseback.verify(tmp_path)
    assert dict(os.environ) == environment and workers_of() == others


class OneAtATime(sharing.Sharing):
    def __init__(self, folder):
        self.recipe, self.order = sharing.recipe_for(folder, {"seed": 0}), []
        self.profile = worker.profile(self.recipe)

    def can_take(self, name):
        return False

    def submit(self, task, arguments, name, priority):
        self.order.append(name)
        (future := Future()).set_result(worker.with_warnings(task, *arguments))
        return future

    def next_ended(self, running):
        (ended,) = running
        return ended, sharing.received(ended)


def test_shards_that_wait_their_turn_are_all_made_and_the_first_study_leads(
    tmp_path, model_folder, finished, monkeypatch
):
    monkeypatch.setattr(shards, "SHARD_SECONDS", 0)
    workers = OneAtATime(model_folder)
    monkeypatch.setattr(making, "_capturer", lambda *_: making.nullcontext(workers))
    assert digests(small_run(model_folder, out=tmp_path)) == digests(finished)
    worker.release(workers.recipe.run)
    assert workers.order.count("lens") > 1 and list(dict.fromkeys(workers.order))[:2] == ["lens", "faces"]


class Recording:
    """A pool whose process only ever finishes describing the model."""

    def __init__(self, profile):
        self.profile, self.tasks = profile, []

    def submit(self, _, task, *arguments):
        self.tasks.append((task, *arguments[1:]))
        future = Future()
        if task is worker.profile:
            future.set_result((self.profile, []))
        return future


@pytest.mark.parametrize(("has_room", "takers"), [(True, [2, 3]), (False, [0, 1, 2, 3])])
def test_only_half_of_the_workers_keep_a_twin_beside_the_model(finished, monkeypatch, has_room, takers):
    monkeypatch.setattr(processes, "has_room_for_twins", lambda *_: has_room)
    pools = [Recording(SimpleNamespace(record=finished.manifest.model)) for _ in range(4)]
    workers = processes.Processes(pools, worker.Recipe("unused", {}), has_twins=True)
    assert [pool.tasks[0][1:] for pool in pools] == [(), (0,), (2,), (2,)]
    while workers.can_take("lens.twin"):
        workers.submit(worker.capture, (), "lens.twin", 0)
    assert [index for index, pool in enumerate(pools) if (worker.capture,) in pool.tasks] == takers
    assert workers.can_take("lens") == has_room


@pytest.mark.parametrize(
    ("twinned", "order"),
    [([], "lens faces turns facts use"), (["facts"], "lens facts faces turns use")],
)
def test_a_study_that_a_twin_or_others_wait_on_goes_before_a_larger_one(twinned, order):
    needs = {"lens": [], "facts": [], "faces": [], "turns": ["faces"], "use": ["faces", "turns"]}
    studies = {name: SimpleNamespace(needs=own, twin=name in twinned) for name, own in needs.items()}
    job = SimpleNamespace(
        plan=SimpleNamespace(studies=studies),
        meter=SimpleNamespace(costs={"lens": 1, "facts": 12, "faces": 2, "turns": 5, "use": 9}),
    )
    assert sorted(needs, key=lambda name: -sharing._priority(job, name)) == order.split()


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
    monkeypatch.setattr(processes.memory, "free_bytes", lambda device: gigabytes * 10**9)
    assert processes.suitable_count(tmp_path, options | {"device": "cpu"}, studies) == expected
    monkeypatch.setattr(processes.loading, "checked_device", lambda device: "cuda")
    assert processes.suitable_count(tmp_path, options, studies) == 1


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
def test_workers_end_with_the_run_and_its_work_is_kept(tmp_path, model_folder, ending):
    # A background job inherits Ctrl-C as ignored.
    heeding = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [
        sys.executable,
        "-c",
        f"{heeding}; from caseback.cli.main import app; app()",
        "run",
        model_folder,
    ]
    command += ["--study", "lens", "--study", "clocks", "--quick", "--workers", "2", "--out", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as running:
        next(line for line in running.stderr if "captured" in line)
        first, second = workers_of(running.pid)
        if ending == "Ctrl-C":
            os.killpg(running.pid, signal.SIGINT)
        else:
            (running if ending == "the run is killed" else first).kill()
        said = running.stderr.read()  # It ends only when every process that can write to it has.
    assert running.returncode != 0 and "Traceback" not in said
    assert "leaked" not in said or ending == "the run is killed"
    assert ("--workers 1" in said) == (ending == "a worker is killed")
    assert not second.is_running() or second.status() == psutil.STATUS_ZOMBIE
    assert caseback.open(tmp_path).manifest.captures
