import gc
import tracemalloc
import weakref

import numpy as np
import pytest
import tiny
import torch
from random_trials import largest_difference
from torch.overrides import TorchFunctionMode

import caseback
from caseback.engine.planner import Batch
from caseback.trials import ALL, Add, Logits, Prompt, Site, Trial

TRIALS = [Trial(Prompt("a prompt", (first, 2, 3, 4)), [Logits()]) for first in range(100)]


def fitting(rows, error=None, engine="fast"):
    """A model whose allocator fails, or raises `error`, when a block is given more tokens than this."""
    network, limit = tiny.network("llama"), [1 << 30]

    def allocate(states):
        if states.shape[:2].numel() > limit[0]:
            if error:
                raise RuntimeError(error)
            torch.empty(1 << 60, dtype=torch.uint8)

    tiny.watch(network.model.layers[2].mlp, allocate)
    model = caseback.load(network, tokenizer=tiny.tokenizer(), engine=engine)
    limit[0] = rows
    return model


@pytest.mark.parametrize(
    ("engine", "error"),
    [
        ("fast", None),
        ("batched", None),
        ("fast", "MPS backend out of memory (MPS allocated: 9 GB)"),
        ("fast", "DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes."),
    ],
)
def test_running_out_of_memory_shrinks_the_batch_and_loses_no_trial(engine, error):
    model = fitting(50, error, engine)
    with pytest.warns(caseback.FallbackWarning, match="Memory ran out"):
        assert largest_difference(model.run(iter(TRIALS)), tiny.model("llama").run(TRIALS)) < 1e-4
    assert model.engine.tuning.batch_tokens == 32


@pytest.mark.filterwarnings("ignore::caseback.FallbackWarning")
@pytest.mark.parametrize("engine", ["fast", "batched", "reference"])
def test_a_single_trial_that_cannot_fit_is_a_clear_error(engine):
    late = [Trial(trial.prompt, trial.reads, [Add(Site("state", 1), ALL, np.ones(32))]) for trial in TRIALS]
    with pytest.raises(caseback.CasebackError, match="does not fit in memory"):
        list(fitting(3, engine=engine).run(late))


class Largest(TorchFunctionMode):
    elements = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.elements = max(self.elements, result.numel() if isinstance(result, torch.Tensor) else 0)
        return result


@pytest.mark.parametrize("family", ["llama", "mistral"])
def test_memory_is_linear_in_a_prompt_s_length(family):
    model = caseback.load(tiny.network(family, max_position_embeddings=8192), tokenizer=tiny.tokenizer())
    prompts = [Prompt("long", (1, second, *[5, 6] * 2000)) for second in (2, 3)]
    tracemalloc.start()
    with Largest() as largest:
        model.states(prompts)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    # One mask of all pairs would be 16 million elements. The allocator is primed with 31 MB.
    assert largest.elements < 1e6 and peak < 40e6


def test_a_result_that_is_nearly_all_padding_is_refused_with_its_size():
    prompts = [Prompt("long", (5,) * 500), *[Prompt("short", (5, 6))] * 199]
    with pytest.raises(caseback.CasebackError, match=r"3\.0 GiB"):
        caseback.attention_patterns(tiny.model("llama"), prompts)


def test_the_collector_is_left_as_it_was_found():
    results = tiny.model("llama").run(TRIALS)
    next(results)
    assert gc.isenabled()


def test_a_finished_batch_is_freed_without_the_collector():
    model = tiny.model("llama")
    gc.collect()
    gc.disable()
    try:
        list(model.run(TRIALS))
        assert not [held for held in gc.get_objects() if type(held) is Batch]
    finally:
        gc.enable()


def test_a_result_is_not_kept_once_it_is_given():
    results = tiny.model("llama").run(TRIALS)
    first = weakref.ref(next(results)[0])
    assert first() is None
