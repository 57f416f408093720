"""The study trace: a planted head is found, and its numbers are those of `caseback.patch`."""

from dataclasses import replace

import judging
import numpy as np
import planted_task
import pytest
import tiny

import caseback
from caseback.errors import UnsupportedError
from caseback.inputs.plans import read_plan
from caseback.methods.pairs import aligned
from caseback.planning import catalogue
from caseback.report.rows import further_rows
from caseback.store.setup import Setup, Shape
from caseback.studies.trace import capture, maps
from caseback.studies.trace.preview import best_case
from caseback.tasks.sample import draw
from caseback.tasks.targets import Targets

HEAD = f"{planted_task.BLOCK}.{planted_task.HEAD}"
SETS = {"right": {"task": "own", "heads": [HEAD]}, "wrong": {"task": "own", "heads": ["a1.h2"]}}


def planned(plan):
    return Setup(catalogue.make_plan("trace", quick=True, plan=read_plan(plan)).studies["trace"])


def outcome(model, setup):
    return judging.judged("trace", judging.captured("trace", model, setup))


def few_draws(setup):
    return replace(setup, plan=setup.plan.model_copy(update={"settings": setup.settings | {"draws": 2}}))


@pytest.fixture(scope="module")
def setup():
    return planned(planted_task.plan(head_sets=SETS))


@pytest.fixture(scope="module")
def found(setup):
    return outcome(planted_task.planted()[0], setup)


def test_the_planted_head_is_found_and_no_neurons_are(found):
    verdicts = {id.removeprefix("trace."): finding.verdict for id, finding in found.findings.items()}
    assert verdicts == {
        "heads.own": "supported",
        "neurons.own": "refuted",
        "named.right": "supported",
        "named.wrong": "refuted",
    }
    assert found.analysis.tables.tasks["own"].sets["heads"].names == [HEAD]
    assert found.findings["trace.heads.own"].estimate == pytest.approx(1, abs=0.01)


def test_the_opening_names_the_head_and_the_sets_are_listed_for_export(found):
    (said,) = found.study.notes(found.setup, found.analysis, found.findings).opening.values()
    assert f"The heads that carry it are {HEAD}." in said
    assert "which do not carry it by themselves, are neuron " in said
    rows = further_rows(found)["trace.own.head.rows"]
    assert rows[["block", "head"]].values.tolist() == [[planted_task.BLOCK, planted_task.HEAD]]
    assert rows.exact[0] == pytest.approx(1, abs=0.01)


def test_a_model_that_answers_every_source_wrongly_is_not_said_to_do_the_task(found):
    scores = found.setup.captures["trace"]
    lowered = scores.assign(source=scores.source - 100, target=scores.target - 100)
    wrong = judging.judged("trace", judging.holding(found.setup, {"trace": lowered}))
    assert {finding.verdict for finding in wrong.findings.values()} == {"untestable"}
    (said,) = wrong.study.notes(wrong.setup, wrong.analysis, wrong.findings).opening.values()
    assert "does not do the task" in said and "in 0 of 40 pairs" in said and "heads" not in said
    assert len(wrong.analysis.tables.tasks["own"].overview.failing) == 40


def test_too_few_groups_are_out_of_reach_even_with_perfect_data():
    plan = planted_task.plan()
    assert best_case(planned(plan))["trace.heads.own"]["recovery"].bounds == pytest.approx((1, 1))
    plan["trace"]["settings"]["pairs"] = 4
    assert best_case(planned(plan))["trace.heads.own"]["recovery"].bounds is None


def test_the_difference_moves_to_the_last_token_at_the_planted_block(found):
    spans = found.analysis.tables.tasks["own"].spans
    state = spans[spans.part == "state"].pivot(index="block", columns="span", values="recovery")
    assert state["first difference"].tolist() == pytest.approx([1, 1, 1, 0], abs=0.01)
    assert state["last token"].tolist() == pytest.approx([0, 0, 0, 1], abs=0.01)


def test_it_acts_through_values_and_attribution_agrees(found):
    units = found.analysis.tables.tasks["own"].units.set_index(["kind", "block", "unit"])
    value, query = (units.loc[kind, planted_task.BLOCK, planted_task.HEAD] for kind in ("values", "queries"))
    assert value.exact == pytest.approx(1, abs=0.01) and value.estimate == pytest.approx(1, abs=0.3)
    assert query.estimate == pytest.approx(0, abs=0.01)


def test_exact_patches_are_those_of_patch_on_pairs_of_unequal_length():
    model = tiny.model("llama")
    sample = draw(model.tokens, judging.planned("trace"), "agreement", 2)
    pairs = [replace(pair, source_answer="Paris", target_answer="Tokyo") for pair in sample.pairs]
    _, matches = aligned(model, pairs)
    assert not all(match.complete for match in matches)
    wanted = caseback.patch(model, pairs, "head", blocks=1)
    got = maps.confirmed(Targets(model, matches), wanted.target.values, "head", np.array([[1, 2]])).values[
        1, 2
    ]
    assert got == pytest.approx((wanted.logit_diff - wanted.target).sel(head=2).mean().item(), abs=1e-4)


def test_without_gradients_every_head_is_patched(setup, monkeypatch):
    def refuse(*arguments):
        raise UnsupportedError("Its gradients fail their check.")

    monkeypatch.setattr(maps, "site_attributions", refuse)
    model = caseback.load(planted_task.planted()[0].network.module, tiny.tokenizer())
    with pytest.warns(caseback.FallbackWarning, match="patches every head"):
        found = outcome(model, few_draws(setup))
    assert found.analysis.tables.tasks["own"].sets["heads"].names == [HEAD]
    assert found.findings["trace.neurons.own"].reason == "Its gradients fail their check."
    assert "trace.heads.own" in found.study.figures(found.analysis)


def test_a_model_that_cannot_do_the_task_gets_no_verdict(setup):
    found = outcome(tiny.model("gpt2"), few_draws(planned(planted_task.plan())))
    assert {finding.verdict for finding in found.findings.values()} == {"untestable"}
    assert found.analysis.tables.tasks["own"].overview.failing


@pytest.mark.parametrize(
    ("head_set", "cause"),
    [
        ({"task": "onw", "heads": ["1.1"]}, "no task 'onw'. Did you mean 'own'"),
        ({"task": "own", "heads": ["layer 1"]}, "does not name a head"),
        ({"task": "own", "heads": [9.10]}, "Give text, in quotes"),
    ],
)
def test_a_misnamed_set_of_heads_is_refused(head_set, cause):
    with pytest.raises(caseback.CasebackError, match=cause):
        planned(planted_task.plan(head_sets={"mine": head_set}))


def test_a_head_that_the_model_lacks_is_refused_before_any_capture(setup):
    with pytest.raises(caseback.CasebackError, match=f"no head {HEAD} in 3 blocks"):
        capture.cost(setup, Shape(3, 16, 0.5))


@pytest.mark.slow
def test_gpt2_has_its_known_heads_and_mlps(gpt2):
    found = outcome(gpt2, few_draws(judging.planned("trace"))).analysis.tables.tasks
    names = found["indirect_objects"]
    assert {"9.9", "8.6", "8.10"} <= set(names.sets["heads"].names)
    queries = names.units[names.units.kind == "queries"].nlargest(3, "exact")
    assert (9, 9) in zip(queries.block, queries.unit, strict=True)
    spans = found["greater_than"].spans
    at_the_end = spans[(spans.part == "MLP") & (spans.span == "last token")]
    assert set(at_the_end.nlargest(4, "recovery").block) == {8, 9, 10, 11}
