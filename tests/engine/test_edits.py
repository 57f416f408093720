"""What each edit and read means, against closed forms and the stock model. All executors share that code."""

import numpy as np
import pytest
import tiny
import torch

import caseback
from caseback.trials import (
    ALL,
    Activation,
    Add,
    Logits,
    LogProb,
    Norm,
    Patch,
    Pattern,
    Prompt,
    Replace,
    Rotate,
    SetCoordinates,
    Site,
    Subspace,
    Top,
    Trial,
)

PROMPT, OTHER = Prompt("a prompt", (5, 6, 7, 8)), Prompt("another", (9, 6, 7, 3))
SITE = Site("state", 2)
VECTORS = np.random.default_rng(0).normal(size=(3, 32))
PLANE = Subspace(VECTORS[:2].T, VECTORS[2])


def read(what, *edits, prompt=PROMPT):
    ((values,),) = tiny.model("llama").run([Trial(prompt, [what], edits)])
    return values


def close(got, wanted):
    np.testing.assert_allclose(got, wanted, atol=1e-4)


def test_edits_at_one_site_apply_in_order():
    close(
        read(Activation(SITE), Replace(SITE, -1, VECTORS[0]), Add(SITE, -1, VECTORS[1]))[0],
        VECTORS[:2].sum(0),
    )


def test_patching_every_position_gives_the_source_s_output():
    close(read(Logits(), Patch(SITE, ALL, OTHER)), read(Logits(), prompt=OTHER))


def test_setting_coordinates_leaves_the_rest_alone():
    before, after = read(Activation(SITE)), read(Activation(SITE), SetCoordinates(SITE, -1, PLANE, [2, -1]))
    close(PLANE.coordinates(after), [[2, -1]])
    close((after - before) @ (np.eye(32) - PLANE.basis @ PLANE.reader), 0)


def test_a_rotation_held_over_depths_does_not_add_up():
    later = Site("state", 3)
    ((x, y),) = PLANE.coordinates(read(Activation(later)))
    held = [Rotate(site, -1, PLANE, np.pi / 2) for site in (SITE, later)]
    close(PLANE.coordinates(read(Activation(later), *held)), [[-y, x]])


def test_a_norm_is_the_length_of_the_edited_value():
    for site, width in ((SITE, 32), (Site("head", 1, 2), 8)):
        norms = read(Norm(site, ALL), Replace(site, 1, np.full(width, 3.0)))
        close(norms[:2], [np.linalg.norm(read(Activation(site, 0))), 3 * width**0.5])


def test_reads_equal_the_stock_model():
    network = tiny.network("llama")
    network.set_attn_implementation("eager")
    with torch.no_grad():
        stock = network(torch.tensor([PROMPT.ids]), output_attentions=True, output_hidden_states=True)
    close(read(Logits(None, ALL)), stock.logits[0])
    close(read(LogProb([4, 5])), stock.logits[0, -1].log_softmax(-1)[4:6])
    close(read(Top(3)), stock.logits[0, -1:].topk(3).indices)
    close(read(Pattern(1)), stock.attentions[1][0])
    close(read(Activation(SITE, ALL)), stock.hidden_states[2][0])


@pytest.mark.parametrize(
    ("what", "edits", "cause"),
    [
        (Activation(Site("state", 5)), [], "no 'state' site at 5"),
        (Activation(Site("head", 0, 4)), [], "head that is not there"),
        (Activation(Site("resid", 0)), [], "no site 'resid'"),
        (Activation(SITE, 4), [], "Position 4 is outside"),
        (Activation(SITE, "subject"), [], "no span 'subject'"),
        (Logits([10**6]), [], "token ids from 0"),
        (Logits(), [Add(SITE, -1, np.ones(3))], "does not fit"),
        (Logits(), [Patch(SITE, [0, 1], OTHER, [0])], "equal length"),
        (Logits(), [Patch(Site("pattern", 1), -1, OTHER)], "read, and not edited"),
        (Activation(Site("pattern", 1)), [], "Read them with Pattern"),
        (Logits(), [Add(SITE, [], VECTORS[0])], "reaches no position"),
        (Logits(), [Add(SITE, slice(9, None), VECTORS[0])], "reaches no position"),
        (Logits(), [Add(SITE, [True, False], VECTORS[0])], "mask of 2 values"),
        (Logits(), [Add(SITE, [0, 1], VECTORS)], "3 rows for 2 positions"),
        (Top(10**6), [], "at most"),
    ],
)
def test_a_trial_that_makes_no_sense_is_refused(what, edits, cause):
    with pytest.raises(caseback.CasebackError, match=cause):
        read(what, *edits)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Trial("text", [Logits()]), "model.prompt"),
        (lambda: Trial(PROMPT, [SITE]), "needs a read"),
        (lambda: Trial(PROMPT, [Logits()], [Logits()]), "needs an edit"),
        (lambda: Trial(PROMPT, [Logits()], (), " Paris"), "whole numbers"),
        (lambda: Patch(SITE, -1, "text"), "model.prompt"),
        (lambda: Add("state", -1, VECTORS[0]), "not a site"),
        (lambda: Add(SITE, 1.5, VECTORS[0]), "does not name positions"),
        (lambda: Add(SITE, True, VECTORS[0]), "does not name positions"),
        (lambda: Add(SITE, -1, VECTORS[0] * np.nan), "NaN"),
        (lambda: Rotate(SITE, -1, Subspace(VECTORS.T), 1), "needs a plane"),
        (lambda: SetCoordinates(SITE, -1, PLANE, [1]), "does not fit 1"),
        (lambda: LogProb(["Paris"]), "whole numbers"),
        (lambda: read(Logits(), prompt=Prompt("beyond", (10**6,))), "token ids from 0"),
        (lambda: read(Logits(None, "s"), prompt=Prompt("p", (1, 2), {"s": range(5, 7)})), "5 is outside"),
    ],
)
def test_a_part_that_makes_no_sense_is_refused(make, cause):
    with pytest.raises(caseback.CasebackError, match=cause):
        make()


@pytest.mark.parametrize("engine", ["fast", "batched", "reference"])
def test_a_trial_is_a_value_whatever_holds_its_parts(engine):
    def reusing():
        edits, reads, vector, positions, tokens = [], [], np.zeros(32), [0], [0]
        for block in range(3):
            vector[:], positions[0], tokens[0] = VECTORS[block], block, block
            edits.append(Replace(Site("mlp", block), positions, vector))
            reads[:] = [LogProb(tokens)]
            yield Trial(PROMPT, iter(reads), edits)

    edits = [Replace(Site("mlp", block), block, VECTORS[block]) for block in range(3)]
    wanted = [read(LogProb([block]), *edits[: block + 1]) for block in range(3)]
    close([values for (values,) in tiny.model("llama", engine).run(reusing())], wanted)


@pytest.mark.parametrize("engine", ["fast", "batched", "reference"])
def test_an_edit_may_have_a_row_for_each_position_and_a_read_none(engine):
    reads = [Activation(SITE, [0, 1]), Activation(Site("mlp", 3), [])]
    ((early, none),) = tiny.model("llama", engine).run(
        [Trial(PROMPT, reads, [Replace(SITE, [3, 1, 0], VECTORS)])]
    )
    close(early, VECTORS[[2, 1]])
    assert none.shape == (0, 32)
