"""How much memory a model may take: on a card, or under the limit of a container or a Slurm job."""

import gc
import os
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import psutil
import torch
from torch import nn

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_MOUNT = Path("/sys/fs/cgroup")


class _Hierarchy(NamedTuple):
    """The names that one version of Linux's control groups gives to its files."""

    folder: str
    limit: str
    usage: str
    cached: tuple[str, str]  # the lines of memory.stat that count cached files


_V1 = _Hierarchy(
    "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
)
_V2 = _Hierarchy("", "memory.max", "memory.current", ("active_file", "inactive_file"))


def free_bytes(device: str) -> int:
    """The bytes that this process could still take on `device`. For "auto", those of all the CUDA cards."""
    if device == "auto":
        cards = [free_bytes(f"cuda:{index}") for index in range(torch.cuda.device_count())]
        return sum(cards) or free_bytes("cpu")
    card = _card(device)
    if card is not None:
        gc.collect()  # A model that was dropped may wait in a cycle of references.
        # The driver counts as used the blocks that torch has freed and keeps for reuse.
        return card.mem_get_info(device)[0] + card.memory_reserved(device) - card.memory_allocated(device)
    return max(min([psutil.virtual_memory().available, *_left_in_cgroups(), *_left_in_slurm()]), 0)


def free_beside(model: nn.Module) -> int:
    """The free bytes on the fullest of the devices that hold this model's weights."""
    return min(map(free_bytes, {str(w.device) for w in model.parameters() if not w.is_meta} or {"cpu"}))


def _card(device: str) -> ModuleType | None:
    """torch's module for a kind of device that has memory of its own."""
    module = getattr(torch, device.partition(":")[0], None)
    return module if hasattr(module, "mem_get_info") else None


def _left_in_cgroups() -> Iterator[int]:
    """The bytes left under each limit, from this process's control group up to the root.

    Slurm puts the limit on a parent, and Docker mounts the container's own group as the root.
    """
    for line in _read(_OWN_CGROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        files, innermost = _V1 if controllers else _V2, Path(path.lstrip("/"))
        for group in (innermost, *innermost.parents):
            folder = _CGROUP_MOUNT / files.folder / group
            if (limit := _read(folder / files.limit)).isdigit():  # With no limit, version 2 writes "max".
                counts = dict(row.split() for row in _read(folder / "memory.stat").splitlines())
                # Cached files, such as a fresh download, count as used but are given up on demand.
                cached = sum(int(counts.get(name, 0)) for name in files.cached)
                yield int(limit) - int(_read(folder / files.usage) or 0) + cached


def _left_in_slurm() -> Iterator[int]:
    """The bytes left of a job's allowance, which some clusters enforce without control groups."""
    per_node, per_cpu, cpus = (
        int(value) if (value := os.environ.get(name, "")).isdigit() else 0
        for name in ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE")
    )
    if mebibytes := per_node or per_cpu * cpus:
        yield mebibytes * 2**20 - psutil.Process().memory_info().rss


def _read(file: Path) -> str:
    """Its text, or none where the system does not have the file or does not show it."""
    try:
        return file.read_text().strip()
    except OSError:
        return ""
