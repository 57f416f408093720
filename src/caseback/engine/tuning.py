"""Choosing the kernel and the batch size: by timing on a CPU, and from free memory on a GPU."""

import logging
import os
import platform
import time
import timeit
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import torch
from filelock import FileLock
from platformdirs import user_cache_path
from pydantic import ValidationError

from caseback.engine import kernels
from caseback.engine.dispatch import Engine
from caseback.engine.settings import Kernel, Tuning
from caseback.hashing import digest_json
from caseback.network import borrowing, hooks, memory
from caseback.network.network import Network
from caseback.records import as_json
from caseback.trials import Activation, Add, Prompt, Site, Trial

BATCHES = (1024, 2048)
LARGEST_GPU_BATCH = 16_384
FEWEST_WEIGHTS = 10**7  # Below this, time goes to Python and not to products, so there is nothing to choose.
TIMED_WEIGHTS = 2 * 10**7  # More than a processor's cache holds.
FEWEST_TOKENS = 8
ROUNDS = 3
SECONDS, TURN_SECONDS = 8.0, 0.5  # for all the timing, and for one batch of it
GAIN = 1.05  # A smaller one may be noise, and a larger batch costs memory.
FEW_ROWS, FEW_ROWS_GAIN = 12, 1.2  # This timing is brief, so it must show a wider margin.

_log = logging.getLogger(__name__)
_timed_under_load: dict[Path, Tuning] = {}  # Such a choice may be a poor one, so only this process keeps it.
_is_skipped = ContextVar("is_skipped", default=False)


@contextmanager
def skipped() -> Iterator[None]:
    """Models that are loaded meanwhile keep the defaults. It is for those that will be told a choice."""
    token = _is_skipped.set(True)
    try:
        yield
    finally:
        _is_skipped.reset(token)


@borrowing.borrowing
def tuned(network: Network) -> Tuning:
    """The kernel and batch size for the tree executor. A CPU's are timed once for each shape of model."""
    hooks.set_aside(network.module.modules())
    if network.device.type != "cpu":
        return Tuning(batch_tokens=fitting_batch(network, memory.free_beside(network.module)))
    if network.block_weights < FEWEST_WEIGHTS or _is_skipped.get():
        return Tuning()
    path = _cache_file(network)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Processes that start together must make one choice, or their digests would differ.
        with FileLock(path.with_suffix(".lock")):
            return _remembered(path, network)
    except OSError:
        return measured(network)


def for_few_rows(network: Network) -> Kernel:
    """The kernel for generation, whose steps have a row for each text. Whole batches say little of those."""
    is_open = network.device.type == "cpu" and "onednn" in kernels.others(network.dtype)
    is_timed = is_open and network.block_weights >= FEWEST_WEIGHTS
    return "onednn" if is_timed and _onednn_leads(torch.get_num_threads()) else "stock"


@cache
def _onednn_leads(threads: int) -> bool:
    """It takes about a twentieth of a second, once for each number of `threads`."""
    rows, weight = (torch.ones(count, 1024, dtype=torch.float32, device="cpu") for count in (FEW_ROWS, 4096))
    stock, onednn = (
        min(timeit.repeat(partial(kernels.product, kernel, rows, weight), number=1, repeat=2 * ROUNDS))
        for kernel in ("stock", "onednn")
    )
    return stock > FEW_ROWS_GAIN * onednn


def fitting_batch(network: Network, free_bytes: int) -> int:
    """A power of two, so that a little more or less memory leaves the digests as they were."""
    width = network.module.get_input_embeddings().weight.shape[1]
    # A node's temporaries and reads come to about 64 states, and a token may be two nodes. Half is spare.
    tokens = free_bytes // (2 * 2 * 64 * 4 * width)
    return min(1 << max(tokens.bit_length() - 1, 6), LARGEST_GPU_BATCH)


def measured(network: Network) -> Tuning:
    """Times a batch through the first blocks, with each kernel and then at a larger size, for `SECONDS`."""
    deadline = time.monotonic() + SECONDS
    depth = min(network.depth, -(-TIMED_WEIGHTS * network.depth // network.block_weights))
    tokens = _affordable_tokens(network, depth)
    others = [Tuning(kernel=kernel, batch_tokens=tokens) for kernel in kernels.others(network.dtype)]
    best = _fastest(network, Tuning(batch_tokens=tokens), others, depth, deadline)
    if tokens < BATCHES[0]:  # A model so slow spends its time in products, whatever the size of the batch.
        return Tuning(kernel=best.kernel, batch_tokens=BATCHES[0])
    larger = [Tuning(kernel=best.kernel, batch_tokens=size) for size in BATCHES[1:]]
    return _fastest(network, best, larger, depth, deadline)


def _affordable_tokens(network: Network, depth: int) -> int:
    """The largest batch, up to the usual one, that takes no more than about `TURN_SECONDS`."""
    tokens = FEWEST_TOKENS
    while tokens < BATCHES[0]:
        rate, _ = _rate(network, Tuning(batch_tokens=tokens), depth)
        if 2 * tokens / rate > TURN_SECONDS:
            break
        tokens *= 2
    return tokens


def _fastest(network: Network, usual: Tuning, others: list[Tuning], depth: int, deadline: float) -> Tuning:
    """They take turns, since a shared machine's speed drifts by more than they differ."""
    gains: dict[Tuning, list[float]] = {other: [] for other in others}
    round_seconds = (2 + len(others)) * TURN_SECONDS  # until one has been timed
    for _ in range(ROUNDS):
        if _is_settled(gains) or (started := time.monotonic()) + round_seconds >= deadline:
            break
        usual_rate, expected = _rate(network, usual, depth)
        for other in list(gains):
            if rate := _rate_if_right(network, other, depth, expected):
                gains[other].append(rate / usual_rate)
            else:
                del gains[other]
        round_seconds = time.monotonic() - started
    medians = {usual: GAIN} | {other: float(np.median(rounds)) for other, rounds in gains.items() if rounds}
    return max(medians, key=lambda tuning: medians[tuning])


def _is_settled(gains: dict[Tuning, list[float]]) -> bool:
    """Whether further rounds could not change the choice: all have lost most rounds, or the only one won."""
    lost = [sum(gain <= GAIN for gain in rounds) > ROUNDS // 2 for rounds in gains.values()]
    won = [sum(gain > GAIN for gain in rounds) > ROUNDS // 2 for rounds in gains.values()]
    return all(lost) or won == [True]


def _rate_if_right(network: Network, tuning: Tuning, depth: int, expected: np.ndarray) -> float | None:
    tolerance = 1e-4 if network.dtype == torch.float32 else 5e-2
    try:
        rate, got = _rate(network, tuning, depth)
    except (RuntimeError, TypeError):  # Quantised and wrapped weights are not plain tensors.
        return None
    return rate if np.abs(got - expected).max() <= tolerance * np.abs(expected).max() else None


def _rate(network: Network, tuning: Tuning, depth: int) -> tuple[float, np.ndarray]:
    """Tokens a second for one batch, and what its last trial read."""
    prompt, read = Prompt("timing", tuple(range(1, FEWEST_TOKENS + 1))), [Activation(Site("state", depth))]
    nudge = np.full(network.place(Site("state", 0)).size, 0.01)
    trials = [
        Trial(prompt, read, [Add(Site("state", 0), 0, nudge)])
        for _ in range(tuning.batch_tokens // len(prompt.ids))
    ]
    started = time.perf_counter()
    results = list(Engine(network, "fast", tuning).run(trials))
    return tuning.batch_tokens / (time.perf_counter() - started), np.array(results[-1])


def _remembered(path: Path, network: Network) -> Tuning:
    with suppress(FileNotFoundError, ValidationError):
        return Tuning.model_validate_json(path.read_bytes())
    if path in _timed_under_load:
        return _timed_under_load[path]
    _log.info("Timing kernels and batch sizes, once for this machine and shape of model.")
    before = _Usage.now()
    tuning = measured(network)
    if before.was_crowded_since():
        _timed_under_load[path] = tuning
    else:
        path.write_bytes(as_json(tuning))
    return tuning


class _Usage(NamedTuple):
    """Seconds so far: on the clock, and that other processes have taken of all the cores together."""

    clock: float
    others: float

    @classmethod
    def now(cls) -> "_Usage":
        spent = psutil.cpu_times()
        busy = spent.user + spent.system + getattr(spent, "nice", 0) + getattr(spent, "steal", 0)
        return cls(time.monotonic(), busy - time.process_time())

    def was_crowded_since(self) -> bool:
        """Whether other processes have left this one clearly fewer cores than it has threads."""
        later, cores = self.now(), os.cpu_count() or 1
        spare = cores - (later.others - self.others) / (later.clock - self.clock)
        return spare < 0.8 * min(torch.get_num_threads(), cores)


def _cache_file(network: Network) -> Path:
    """Speed depends on the weights' shapes and not their values, so checkpoints and twins share a file."""
    machine = [platform.node(), torch.backends.cpu.get_cpu_capability(), torch.get_num_threads()]
    choices = kernels.others(network.dtype)
    shapes = [(type(w).__name__, str(w.dtype), *w.shape) for w in network.module.parameters()]
    folder = Path(os.environ.get("CASEBACK_CACHE") or user_cache_path("caseback"))
    return folder / f"tuning-{digest_json([machine, torch.__version__, choices, shapes])[:16]}.json"
