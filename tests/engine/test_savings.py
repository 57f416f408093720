"""Each of the four savings, counted in tokens through a block."""

from itertools import count, islice

import numpy as np
import pytest
import tiny
from transformers.activations import NewGELUActivation

from caseback.engine.planner import plan
from caseback.engine.row_planner import plan_rows
from caseback.trials import ALL, Activation, Add, Logits, Norm, Patch, Pattern, Prompt, Site, Trial

DEPTH = 10
SOURCE, TARGET = Prompt("source", (1, 2, 3, 4, 5)), Prompt("target", (1, 2, 3, 9, 5))
PLAIN = Trial(TARGET, [Logits()])


def work(*trials):
    return sum(batch.work for batch in plan(trials, DEPTH, 10_000))


def test_blocks_above_the_last_read_are_skipped():
    assert work(Trial(TARGET, [Activation(Site("state", 3))])) == 5 * 3


def test_blocks_below_and_positions_before_the_first_edit_are_skipped():
    edited = Trial(TARGET, [Logits()], [Add(Site("state", 7), 3, np.ones(4))])
    assert work(PLAIN, edited) - work(PLAIN) == 2 * (DEPTH - 7)


def test_a_shared_prefix_runs_once():
    assert work(PLAIN, Trial(SOURCE, [Logits()])) == (3 + 2 + 2) * DEPTH


def test_a_patch_where_source_and_target_are_the_same_costs_nothing():
    assert work(PLAIN, Trial(TARGET, [Logits()], [Patch(Site("state", 2), 1, SOURCE)])) == work(PLAIN)


def test_a_token_that_takes_its_source_s_whole_state_is_not_run_again():
    patched = Trial(TARGET, [Logits()], [Patch(Site("state", 4), 3, SOURCE)])
    both = PLAIN, Trial(SOURCE, [Logits()])
    assert work(*both, patched) - work(*both) == 1 * (DEPTH - 4)


def test_rows_share_no_prefix_and_still_skip_blocks():
    edited = Trial(TARGET, [Activation(Site("state", 9))], [Add(Site("state", 7), 3, np.ones(4))])
    (batch,) = plan_rows([edited, Trial(SOURCE, [Activation(Site("state", 3))])], DEPTH, 10_000, False)
    assert batch.work == 5 * 7 + 5 * (9 - 7) + 5 * 3


def test_one_long_prompt_does_not_pad_a_batch_of_short_ones():
    trials = [
        Trial(Prompt("text", (first,) * (400 if first == 50 else 2)), [Logits()]) for first in range(99)
    ]
    assert [len(batch.trials) for batch in plan_rows(trials, DEPTH, 500, False)] == [50, 1, 48]


def test_a_batch_that_reads_much_holds_fewer_tokens():
    def batches(depths):
        reads = [Activation(Site("state", depth), ALL) for depth in range(depths)]
        return len(list(plan([Trial(Prompt("text", (first, 2)), reads) for first in range(100)], 80, 200)))

    assert (batches(1), batches(80)) == (1, 3)


def test_only_the_positions_and_tokens_that_are_read_are_unembedded(monkeypatch):
    model, products = tiny.model("llama"), []
    unembed = model.network.unembed

    def watched(states, tokens=None):
        products.append(unembed(states, tokens).shape)
        return unembed(states, tokens)

    monkeypatch.setattr(model.network, "unembed", watched)
    list(model.run([Trial(TARGET, [Logits((7, 8))]), Trial(SOURCE, [Logits()])]))
    assert products == [(1, 2), (1, model.network.vocabulary)]
    assert model.network.slices_unembedding


def test_an_endless_stream_of_trials_is_read_lazily():
    trials = (Trial(Prompt("window", (index % 200, 2, 3)), [Logits((1, 2))]) for index in count())
    assert len(list(islice(tiny.model("gpt2").run(trials), 3))) == 3


@pytest.mark.parametrize(
    ("reads", "edited_depth", "fitted"),
    [
        ([Logits([1])], None, 11),
        ([Logits([1])], 0, 11),
        ([Logits([1])], 2, 22),
        ([Activation(Site("state", 4), ALL)] * 64, None, 6),
        ([Norm(Site("state", 4), ALL)] * 64, None, 11),
        ([Pattern(3, ALL, 0)] * 64, None, 11),
        ([Pattern(3)] * 64, None, 6),
    ],
)
def test_a_batch_holds_more_trials_that_join_late_and_fewer_that_read_much(reads, edited_depth, fitted):
    def trial(index):
        if edited_depth is None:
            return Trial(Prompt("its own", (index,) * 64), reads)
        return Trial(Prompt("shared", (0,) * 64), reads, [Add(Site("state", edited_depth), 0, np.ones(4))])

    assert len(next(plan(map(trial, range(100)), 4, 640)).requests) == fitted


def test_the_fast_engine_makes_gpt2_s_gelu_in_one_pass(monkeypatch):
    trial = Trial(Prompt("a prompt", (5, 6, 7)), [Logits()])
    fast, ((wanted,),) = tiny.model("gpt2"), tiny.model("gpt2", "reference").run([trial])
    monkeypatch.delattr(NewGELUActivation, "forward")
    ((got,),) = fast.run([trial])
    np.testing.assert_allclose(got, wanted, atol=1e-5)
