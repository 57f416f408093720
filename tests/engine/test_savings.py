"""Each of the four savings, counted in tokens through a block."""

from itertools import count, islice

import numpy as np
import tiny

from caseback.engine.planner import plan
from caseback.trials import ALL, Activation, Add, Logits, Patch, Prompt, Site, Trial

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
