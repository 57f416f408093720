"""LEACE, and its audit."""

import numpy as np
import pytest
import tiny
import torch

import caseback
from caseback import CasebackError
from caseback.maths.leace import fit_leace
from caseback.trials import Add, Site

DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
POINTS = np.array([[1, 0, 2], [2, 1, 0], [0, 3, 1], [4, 1, 1], [3, 5, 2], [1, 1, 6]], dtype=float)
POINT_LABELS = np.array([0, 0, 0, 1, 1, 1])


def erased(points, eraser):
    return points - (points - eraser.mean) @ eraser.dual.T @ eraser.basis.T


def planted(count, seed):
    """Random words, and then one of two that is the label. At depth 0, that is all which tells them apart."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    return [f"It {' '.join(rng.choice(DAYS, 4))} {('Paris', 'Tokyo')[label]}" for label in labels], labels


def test_leace_gives_what_concept_erasure_gave():
    got = erased(np.array([[1.0, 2, 3]]), fit_leace(POINTS, POINT_LABELS, 0))
    np.testing.assert_allclose(got, [[1.054842, 2.0329052, 3.0658104]], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("count", [12, 200])
def test_leace_agrees_with_concept_erasure(count):
    oracle, rng = pytest.importorskip("concept_erasure"), np.random.default_rng(0)
    labels = np.arange(count) % 3
    points = rng.normal(size=(count, 20)) @ rng.normal(size=(20, 20)) + labels[:, None]
    options = {"shrinkage": False, "constrain_cov_trace": False, "svd_tol": 1e-6}
    theirs = oracle.LeaceEraser.fit(torch.tensor(points), torch.tensor(np.eye(3)[labels]), **options)
    new = rng.normal(size=(5, 20))
    np.testing.assert_allclose(
        erased(new, fit_leace(points, labels, 0)), theirs(torch.tensor(new)), atol=1e-4
    )


def test_leace_moves_points_less_than_an_orthogonal_projection():
    eraser = fit_leace(POINTS, POINT_LABELS, 0)
    moves = (
        np.square(erased(POINTS, one) - POINTS).sum()
        for one in (eraser, eraser._replace(dual=eraser.basis.T))
    )
    assert next(moves) < 0.9 * next(moves)


@pytest.mark.parametrize("family", ["gpt2", "gemma2", "lfm2"])
def test_every_label_has_one_mean_at_each_erased_depth(family):
    model, (prompts, _) = tiny.model(family), planted(18, 0)
    labels = np.arange(18) % 3
    eraser = caseback.fit_eraser(model, prompts, labels, depths=[3, 1], position=[-2, -1], shuffles=1)

    def spread(edits):
        states = model.edited(edits).states(prompts, positions=[-2, -1]).mean("position").values[:, [1, 3]]
        return np.ptp([states[labels == label].mean(0) for label in range(3)], axis=0).max(-1)

    assert (spread(eraser) < 1e-3 * spread(())).all() and (
        spread(eraser.controls[0]) > 0.1 * spread(())
    ).all()
    np.testing.assert_array_equal(model.edited(eraser).states("It"), model.states("It"))


@pytest.fixture(scope="module")
def audit():
    model, fitting = tiny.model("llama"), planted(20, 0)
    eraser = caseback.fit_eraser(model, *fitting, depths=0, shuffles=0)
    new = [row for row in zip(*planted(60, 1), strict=True) if row[0] not in fitting[0]]
    # The impostor erases the first random word, which says nothing of the label.
    other = caseback.fit_eraser(
        model, fitting[0], [p.split()[1] < "S" for p in fitting[0]], depths=0, position=1
    )
    eraser = caseback.Eraser(eraser.edits, (other.edits,), -1, eraser.seen)
    return caseback.audit_eraser(model, eraser, *zip(*new, strict=True), tokens=100)


def test_a_planted_label_is_erased_from_new_prompts_and_an_impostor_leaves_it(audit):
    accuracy = audit.mean("prompt")
    assert (accuracy.erased < 0.7).all() and (accuracy.intact > 0.9).all() and (accuracy.control > 0.9).all()
    lost = (audit.intact - audit[["erased", "control"]]).sel(depth=2)
    assert caseback.Evidence(lost.erased, {"other": lost.control}).controls["other"].shape == (
        1,
        len(audit.prompt),
    )


def test_the_cost_is_the_rise_in_the_edited_model_s_loss():
    model, text = tiny.model("llama"), "The capital of France is Paris"
    push = Add(Site("state", 1), slice(1, None), np.linspace(-1, 1, 32))
    got = caseback.audit_eraser(model, push, *planted(8, 0), text=text)
    plain, pushed = (
        -m.score("The", " capital of France is Paris").item() / 5 for m in (model, model.edited(push))
    )
    assert [got.loss.item(), got.cost.item()] == pytest.approx([plain, pushed - plain], abs=1e-4)


def test_an_audit_is_drawn_however_it_is_narrowed(audit):
    for result in (audit, audit.sel(depth=2), audit.mean("prompt"), audit.isel(draw=0)):
        heading = caseback.plot(result).to_dict()["title"]
        assert "after the erasure" in heading["text"] and "Loss on ordinary text" in " ".join(
            heading["subtitle"]
        )
    assert "Rise in loss" in str(caseback.plot(audit, "cost").to_dict()["title"])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m, p, y: caseback.fit_eraser(m, p, [0] * 8), "two labels or more"),
        (lambda m, p, y: caseback.fit_eraser(m, p, np.linspace(0, 1, 8)), "in bins"),
        (lambda m, p, y: caseback.fit_eraser(m, p, y, position=0), "would not act"),
        (lambda m, p, y: caseback.fit_eraser(m, [f"{t} is" for t in p], y, depths=0), "nothing to erase"),
        (lambda m, p, y: caseback.fit_eraser(m, p, y, depths=5), "Choose from 0 to 4"),
        (lambda m, p, y: caseback.audit_eraser(m, caseback.fit_eraser(m, p, y), p, y), "was fitted on"),
        (
            lambda m, p, y: caseback.audit_eraser(m, Add(Site("state", 1), -1, np.ones(32)), p, y),
            "ordinary text",
        ),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(CasebackError, match=cause):
        call(tiny.model("llama"), *planted(8, 0))
