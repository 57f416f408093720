"""Choosing a device and a dtype on machines that are simulated: none of these needs a GPU or a limit."""

from types import SimpleNamespace

import pytest
import tiny
import torch
import transformers

import caseback
from caseback.model.identity import describe
from caseback.network import loading, memory
from caseback.network.source import Source

GB = 10**9


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """A host with 500 GB available, whose control groups a test writes."""
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=500 * GB))
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_MOUNT", tmp_path)
    for name in ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"):
        monkeypatch.delenv(name, raising=False)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


def version_1(folder):
    return {
        f"memory/{folder}memory.limit_in_bytes": 8 * GB,
        f"memory/{folder}memory.usage_in_bytes": 5 * GB,
        f"memory/{folder}memory.stat": f"total_active_file {GB}\ntotal_inactive_file {2 * GB}",
    }


def version_2(folder):
    return {
        f"{folder}memory.max": 8 * GB,
        f"{folder}memory.current": 5 * GB,
        f"{folder}memory.stat": f"anon {2 * GB}\nactive_file {GB}\ninactive_file {2 * GB}",
    }


LIMITS = {
    "docker 1": ({"own": "5:cpu:/x\n4:memory:/docker/abc\n0::/"} | version_1(""), 6),
    "docker 2": ({"own": "0::/"} | version_2(""), 6),
    "slurm 1": (
        {"own": "4:memory:/job/step", "memory/job/step/memory.limit_in_bytes": 2**63 - 4096}
        | version_1("job/"),
        6,
    ),
    "slurm 2": ({"own": "0::/job/step", "job/step/memory.max": "max"} | version_2("job/"), 6),
    "no limit": ({"own": "0::/user", "user/memory.max": "max"}, 500),
    "not linux": ({}, 500),
}


@pytest.mark.parametrize("case", LIMITS)
def test_free_memory_is_what_the_limit_leaves_with_cached_files_given_up(cgroups, case):
    files, free = LIMITS[case]
    cgroups(files)
    assert memory.free_bytes("cpu") == free * GB


@pytest.mark.parametrize(
    "job", [{"SLURM_MEM_PER_NODE": "64000"}, {"SLURM_MEM_PER_CPU": "16000", "SLURM_CPUS_ON_NODE": "4"}]
)
def test_slurm_s_allowance_holds_without_control_groups(cgroups, monkeypatch, job):
    monkeypatch.setattr(memory.psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=GB))
    for name, value in job.items():
        monkeypatch.setenv(name, value)
    assert memory.free_bytes("cpu") == 64000 * 2**20 - GB


@pytest.mark.parametrize(("held", "dtype"), [(0, torch.float32), (27, torch.bfloat16)])
@pytest.mark.parametrize("device", ["cuda", "auto"])
def test_a_second_model_may_use_the_blocks_that_the_first_left_cached(monkeypatch, device, held, dtype):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (20 * GB, 47 * GB))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 27 * GB)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: held * GB)
    assert loading.fitting_dtype(transformers.LlamaConfig(), None, device, False) == dtype  # 27 GB in float32


@pytest.mark.parametrize("untrained", [False, True])
def test_a_lowered_dtype_is_announced_unless_it_was_asked_for(tmp_path, monkeypatch, untrained):
    folder, size = tiny.save(tmp_path), tiny.network("llama").num_parameters()
    monkeypatch.setattr(memory, "free_bytes", lambda _: 3 * size)
    with pytest.warns(caseback.FallbackWarning, match="do not fit in float32 on cpu.*bfloat16"):
        record = describe(caseback.load(folder, device="cpu", untrained=untrained))
    assert record.dtype == "bfloat16"
    assert sum("do not fit" in why for why in record.fallbacks) == 1
    asked = caseback.load(folder, device="cpu", dtype="bfloat16", untrained=untrained)
    assert not any("float32" in why for why in asked.fallbacks)


@pytest.mark.parametrize(("present", "default", "auto"), [("mps", "cpu", "cpu"), ("cuda", "cuda", "auto")])
def test_apple_s_gpu_is_not_a_default(monkeypatch, present, default, auto):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device(present))
    assert (loading.checked_device(None), loading.checked_device("auto")) == (default, auto)


def test_weights_reach_apple_s_gpu_already_cast(tmp_path, monkeypatch):
    source, moves = Source(str(tiny.save(tmp_path, dtype=torch.bfloat16))), []

    def to(model, device):
        moves.append((model.device.type, model.dtype, device))
        return model

    monkeypatch.setattr(transformers.LlamaForCausalLM, "to", to)
    source.weights(source.config(), torch.float32, "mps")
    assert moves == [("cpu", torch.float32, "mps")]


@pytest.mark.parametrize("cards", [1, 4])
def test_a_model_too_large_for_one_card_is_told_of_the_others(monkeypatch, cards):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
    monkeypatch.setattr(memory, "free_bytes", lambda device: 8 * GB * (cards if device == "auto" else 1))
    with pytest.raises(caseback.CasebackError, match=r"cuda has 8\.0 GB free") as refusal:
        loading.fitting_dtype(transformers.LlamaConfig(), None, "cuda", False)
    assert ("--device auto" in str(refusal.value)) == (cards > 1)
