"""The kernel and the batch size are chosen once, and change nothing but the speed."""

import time
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import tiny
import torch
from random_trials import largest_difference, random_trials

import caseback
from caseback.engine import kernels, tuning
from caseback.engine.dispatch import Engine
from caseback.engine.settings import Tuning
from caseback.network import precision

needs_onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN")


@pytest.fixture
def timings(tmp_path, monkeypatch):
    """Tunes tiny models too, with made-up rates: oneDNN doubles the speed, and so does a double batch."""
    monkeypatch.setenv("CASEBACK_CACHE", str(tmp_path))
    monkeypatch.setattr(tuning, "FEWEST_WEIGHTS", 0)
    monkeypatch.setattr(tuning, "TURN_SECONDS", 2)
    monkeypatch.setattr(tuning, "SECONDS", 1000)
    monkeypatch.setattr(tuning._Usage, "now", lambda *_: tuning._Usage(time.monotonic(), others=0))
    timed, real = [], tuning._rate

    def rate(network, choice, depth):
        timed.append(choice)
        return choice.batch_tokens * (1 + (choice.kernel == "onednn")), real(network, choice, 1)[1]

    monkeypatch.setattr(tuning, "_rate", rate)
    return timed


class Machine:
    """A simulated one, with tokens a second for each kernel. Between the times `slow`, they are halved."""

    def __init__(self, speeds, slow=(0, 0)):
        self.speeds, self.slow, self.seconds, self.batches = speeds, slow, 0.0, 0

    def choice(self):
        network = tiny.model("llama").network
        clock = SimpleNamespace(monotonic=lambda: self.seconds, perf_counter=lambda: self.seconds)
        with patch.multiple(tuning, time=clock, Engine=self._engine):
            return tuning.measured(network)

    def _engine(self, network, executor, choice):
        def run(trials):
            speed = self.speeds[choice.kernel] / (2 if self.slow[0] <= self.seconds < self.slow[1] else 1)
            self.seconds += sum(len(trial.prompt.ids) for trial in trials) / speed
            self.batches += 1
            return [np.ones(1)]

        return SimpleNamespace(run=run)


def loaded(**changes):
    return caseback.load(tiny.network("llama", **changes), tokenizer=tiny.tokenizer())


@pytest.mark.parametrize("family", ["gpt2", "llama", "qwen3_moe"])
@pytest.mark.parametrize("kernel", [pytest.param("onednn", marks=needs_onednn), "numpy", "widened"])
def test_each_kernel_is_used_and_agrees_with_the_reference(family, kernel, monkeypatch):
    reference, products, real = tiny.model(family, "reference"), [], kernels._KERNELS[kernel]
    monkeypatch.setitem(kernels._KERNELS, kernel, lambda *args: products.append(1) or real(*args))
    monkeypatch.setattr(precision, "WIDENED_AT_ONCE", 1000)
    trials = random_trials(np.random.default_rng(0), reference, 20)
    got = Engine(reference.network, "fast", tuning=Tuning(kernel=kernel)).run(trials)
    assert largest_difference(got, reference.run(trials)) < 1e-4
    assert len(products) >= 4 * reference.blocks


def test_a_model_that_will_be_told_its_choice_is_not_timed(timings):
    with tuning.skipped():
        assert loaded().engine.tuning == Tuning() and not timings
    assert loaded().engine.tuning.batch_tokens == 2048


@needs_onednn
def test_the_fastest_choice_is_measured_once_for_a_shape(timings):
    assert loaded().engine.tuning == Tuning(kernel="onednn", batch_tokens=2048)
    timings.clear()
    assert loaded(seed=1).twin_maker()().engine.tuning == Tuning(kernel="onednn", batch_tokens=2048)
    assert not timings
    loaded(intermediate_size=64)
    assert timings


@pytest.mark.parametrize(("gain", "kernel"), [(1.2, "onednn"), (1, "stock")])
@pytest.mark.parametrize("lasting", [0.3, np.inf])
def test_a_slow_spell_at_any_moment_does_not_change_the_choice(monkeypatch, gain, kernel, lasting):
    monkeypatch.setattr(kernels, "others", lambda dtype: ["onednn"])
    for start in np.arange(0, 1.2, 0.1):
        machine = Machine({"stock": 1e4, "onednn": gain * 1e4}, slow=(start, start + lasting))
        assert machine.choice() == Tuning(kernel=kernel, batch_tokens=1024)


@pytest.mark.parametrize("gain", [1.2, 1])
def test_a_steady_machine_is_spared_the_timing_that_settles_a_doubt(monkeypatch, gain):
    monkeypatch.setattr(kernels, "others", lambda dtype: ["onednn"])
    speeds = {"stock": 1e4, "onednn": gain * 1e4}
    steady, *disturbed = Machine(speeds), *(Machine(speeds, slow=(at, at + 0.1)) for at in (0.1, 0.2))
    assert {machine.choice() for machine in disturbed} == {steady.choice()}
    assert steady.batches < max(machine.batches for machine in disturbed)


@pytest.mark.parametrize(("threads", "kernel"), [("1", "numpy"), ("2", "stock")])
def test_numpy_s_kernel_is_a_candidate_only_on_one_thread(monkeypatch, threads, kernel):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    assert Machine({"stock": 1e5, "onednn": 1.04e5, "numpy": 1.1e5}).choice().kernel == kernel


@pytest.mark.parametrize("fault", [lambda rows, weight, _: 1.01 * rows @ weight.T, lambda rows, *_: rows @ 1])
def test_a_kernel_that_is_wrong_or_raises_is_passed_over(timings, monkeypatch, fault):
    monkeypatch.setitem(kernels._KERNELS, "onednn", fault)
    assert loaded().engine.tuning.kernel == "stock"


def test_a_damaged_or_unwritable_cache_costs_only_time(timings, tmp_path, monkeypatch):
    wanted = loaded().engine.tuning
    (saved,) = tmp_path.glob("*.json")
    saved.write_text("{")
    assert loaded().engine.tuning == wanted == Tuning.model_validate_json(saved.read_text())
    monkeypatch.setenv("CASEBACK_CACHE", str(saved / "under a file"))
    assert loaded().engine.tuning == wanted


@pytest.mark.parametrize("tokens_a_second", [8, 200, 2500, 10**5])
@pytest.mark.parametrize("gain", [0.5, 20])
@pytest.mark.parametrize("kernels_here", [["widened"], ["onednn", "numpy"]])
def test_timing_ends_within_ten_seconds_at_any_speed(monkeypatch, tokens_a_second, gain, kernels_here):
    machine = Machine({"stock": tokens_a_second} | dict.fromkeys(kernels_here, gain * tokens_a_second))
    monkeypatch.setattr(kernels, "others", lambda dtype: kernels_here)
    wanted = Tuning(kernel=kernels_here[0] if gain > 1 else "stock", batch_tokens=1024)
    assert machine.choice() == wanted
    assert machine.seconds <= 10


@pytest.mark.parametrize(("others", "remembered"), [(0.1, True), (7.5, False)])
def test_a_choice_that_was_timed_under_load_is_kept_only_by_this_process(
    timings, tmp_path, monkeypatch, others, remembered
):
    usage = iter([tuning._Usage(0, 0), tuning._Usage(1, others)])
    monkeypatch.setattr(tuning._Usage, "now", lambda *_: next(usage))
    monkeypatch.setattr(tuning.os, "cpu_count", lambda: 8)
    first = loaded().engine.tuning
    assert bool(list(tmp_path.glob("*.json"))) == remembered
    timings.clear()
    assert loaded().engine.tuning == first and not timings


def test_a_card_s_batch_follows_its_free_memory():
    network = tiny.model("llama").network
    sizes = [tuning.fitting_batch(network, free) for free in (0, 20 << 20, 22 << 20, 40 << 20, 80 << 30)]
    assert sizes == [64, 512, 512, 1024, tuning.LARGEST_GPU_BATCH]
