import gc
import weakref

import pytest
import tiny
import torch
from random_trials import largest_difference

import caseback
from caseback.engine.planner import Batch
from caseback.trials import Logits, Prompt, Trial

TRIALS = [Trial(Prompt("a prompt", (first, 2, 3, 4)), [Logits()]) for first in range(100)]


def fitting(rows):
    """A model whose allocator really fails when a block is given more rows than this."""
    model = caseback.load(tiny.network("llama"), tokenizer=tiny.tokenizer())

    def allocate(_, args):
        torch.empty(1 << 60 if args[0].shape[1] > rows else 0, dtype=torch.uint8)

    model.network.blocks[2].module.register_forward_pre_hook(allocate)
    return model


def test_running_out_of_memory_shrinks_the_batch_and_loses_no_trial():
    model = fitting(50)
    assert largest_difference(model.run(iter(TRIALS)), tiny.model("llama").run(TRIALS)) < 1e-4
    assert model.engine.tuning.batch_tokens == 32


def test_a_single_trial_that_cannot_fit_is_a_clear_error():
    with pytest.raises(caseback.CasebackError, match="does not fit in memory"):
        list(fitting(3).run(TRIALS))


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
