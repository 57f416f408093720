"""The kernel and the batch size are chosen once, and change nothing but the speed."""

import time
from itertools import count
from types import SimpleNamespace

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


@needs_onednn
@pytest.mark.parametrize(("gain", "kernel"), [(1.2, "onednn"), (1, "stock")])
@pytest.mark.parametrize("slow_spell", [range(7, 8), range(8, 9), range(8, 99)])
def test_a_slow_spell_does_not_change_the_choice(monkeypatch, gain, kernel, slow_spell):
    turn = count()
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def rate(network, choice, depth):
        speed = gain if choice.kernel == "onednn" else 1
        return 10**5 * speed / (2 if next(turn) in slow_spell else 1), np.ones(1)

    monkeypatch.setattr(tuning, "_rate", rate)
    assert tuning.measured(tiny.model("llama").network) == Tuning(kernel=kernel, batch_tokens=1024)


@pytest.mark.parametrize(
    ("gains", "rounds", "wins"),
    [([2, 2, 1], 2, True), ([1, 1, 2], 2, False), ([1, 2, 2], 3, True), ([2, 1, 1], 3, False)],
)
def test_timing_stops_once_the_choice_cannot_change(monkeypatch, gains, rounds, wins):
    usual, other, left = Tuning(), Tuning(kernel="widened"), list(gains)
    monkeypatch.setattr(
        tuning, "_rate", lambda _, choice, __: (left.pop(0) if choice == other else 1, np.ones(1))
    )
    chosen = tuning._fastest(tiny.model("llama").network, usual, [other], 1, deadline=np.inf)
    assert (chosen == other, len(gains) - len(left)) == (wins, rounds)


@pytest.mark.parametrize(("threads", "kernel"), [("1", "numpy"), ("2", "stock")])
def test_numpy_s_kernel_is_a_candidate_only_on_one_thread(monkeypatch, threads, kernel):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    rates = {"stock": 1e5, "onednn": 1.04e5, "numpy": 1.1e5}
    monkeypatch.setattr(tuning, "_rate", lambda _, choice, depth: (rates[choice.kernel], np.ones(1)))
    assert tuning.measured(tiny.model("llama").network).kernel == kernel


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
    clock = [0.0]

    def rate(network, choice, depth):
        speed = tokens_a_second * (1 if choice.kernel == "stock" else gain)
        clock[0] += choice.batch_tokens / speed
        return speed, np.ones(1)

    monkeypatch.setattr(tuning, "_rate", rate)
    monkeypatch.setattr(tuning, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(kernels, "others", lambda dtype: kernels_here)
    wanted = Tuning(kernel=kernels_here[0] if gain > 1 else "stock", batch_tokens=1024)
    assert tuning.measured(tiny.model("llama").network) == wanted
    assert clock[0] <= 10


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
