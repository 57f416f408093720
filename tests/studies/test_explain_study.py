"""Each claim on a planted mechanism and on an impostor; and the command, with its page in a browser."""

import judging
import numpy as np
import pages
import planted_answer
import pytest
import tiny
from typer.testing import CliRunner

import caseback
from caseback.cli.main import app
from caseback.engine.relevance import Unit
from caseback.inputs.plans import read_plan
from caseback.planning import catalogue
from caseback.studies.explain import matching

PLANTED = {"prompt": planted_answer.PROMPT, "answer": "Paris", "against": "Tokyo"}
ALIKE = ["It is Friday May in Japan now", "Today is April now"]
OPPOSITE = "It is Monday July in France now"
MARKUP = '</script><img src=x> {{ 7*7 }} <div data-slot="claim:explain.needed"></div> The capital is'


def captured(model, **question):
    setup = judging.planned("explain", {"question": question}, nodes=10, windows=2)
    return judging.captured("explain", model, setup)


def verdicts(setup, **changed):
    setup = judging.holding(setup, {"explain": setup.captures["explain"].assign(changed)})
    return {
        id.partition(".")[2]: found.verdict for id, found in judging.judged("explain", setup).findings.items()
    }


@pytest.fixture(scope="module")
def planted():
    return captured(planted_answer.model(), **PLANTED, paraphrases=[*ALIKE, OPPOSITE])


def test_a_planted_mechanism_passes_every_claim(planted):
    assert set(verdicts(planted).values()) == {"supported"}
    assert judging.judged("explain", planted).findings["explain.general"].n == len(ALIKE)


def test_nodes_that_do_no_more_than_matched_sets_do_not_pass(planted):
    found = planted.captures["explain"]
    judged = verdicts(planted, lead_matched=found.lead_removed.broadcast_like(found.lead_matched))
    assert (judged["needed"], judged["general"]) == ("inconclusive", "inconclusive")


@pytest.mark.parametrize("positions", [None, slice(1, None)])
def test_a_stand_in_is_changed_by_just_as_much_as_its_node(positions):
    model, nodes = tiny.model("opt"), [Unit("head", 1, 2, 0), Unit("neuron", 2, 3, 5)]
    values = matching.values_of(model, model.prompt("The capital of France is"), nodes)
    for node, other in zip(
        nodes, matching.stand_ins(nodes, nodes, values, np.random.default_rng(0)), strict=True
    ):
        edit = matching.removed_like(other, node, values, positions)
        held = values[node.site.whole][edit.positions]
        change = np.linalg.norm(edit.value - held[..., other.number, :], axis=-1)
        assert other[:3] == node[:3] and other != node
        np.testing.assert_allclose(change, np.linalg.norm(held[..., node.number, :], axis=-1), atol=1e-5)


def test_shares_that_do_not_predict_are_refuted(planted):
    ablated = planted.captures["explain"].ablated.values
    assert verdicts(planted, ablated=("node", ablated[::-1]))["predicts"] == "refuted"


def test_an_answer_with_a_way_round_the_nodes_survives_their_removal():
    setup = captured(planted_answer.model(), **PLANTED | {"prompt": f"{planted_answer.PROMPT} later"})
    assert verdicts(setup)["needed"] == "refuted"


def test_a_paraphrase_that_is_answered_in_another_way_is_not_carried():
    setup = captured(planted_answer.model(), **PLANTED, paraphrases=[planted_answer.SHORTCUT])
    assert verdicts(setup)["general"] == "refuted"


def test_an_untrained_model_is_stopped_by_the_gates_alone():
    setup = captured(tiny.model("gpt2"), prompt="The capital of France is")
    predicts = judging.judged("explain", setup).findings["explain.predicts"]
    assert set(verdicts(setup).values()) == {"untestable"}
    assert predicts.criteria["correlation"].met and predicts.controls["shuffled"].beaten


def test_the_prompt_is_the_user_s_to_choose_unless_they_registered_one(tmp_path):
    def registered(plan):
        claims = catalogue.make_plan("explain", plan=read_plan(plan)).studies["explain"].claims
        return {claim.registered for claim in claims.values()}

    assert "explain" not in catalogue.make_plan().studies
    assert registered({"explain": {"question": PLANTED}}) == {True}
    assert registered({"explain": {"question": PLANTED, "settings": {"nodes": 7}}}) == {False}
    plan, text = tmp_path / "plan.toml", 'format = 3\nstudies = ["explain"]\nexplain.question.prompt = "{}"'
    plan.write_text(text.format("It is"))
    caseback.register(plan)
    assert registered(plan) == {True}
    plan.write_text(text.format("It was"))
    assert registered(plan) == {False}


@pytest.mark.parametrize(
    ("words", "message"),
    [([""], "prompt"), (["It", "--answer=a", "--against=a"], "itself"), (["It", "--paraphrase=It"], "twice")],
)
def test_the_command_refuses_a_bad_question_before_it_loads_a_model(words, message, tmp_path):
    done = CliRunner().invoke(
        app, ["explain", str(tmp_path / "none"), *words, "--out", str(tmp_path / "run")]
    )
    assert done.exit_code == 2 and message in done.output and not (tmp_path / "run").exists()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, out = tiny.save(tmp_path_factory.mktemp("model"), "gpt2"), tmp_path_factory.mktemp("run")
    done = CliRunner().invoke(
        app, ["explain", str(folder), MARKUP, "--answer=Paris", "--quick", f"--out={out}"]
    )
    assert done.exit_code == 0, done.output
    return caseback.open(out)


def test_the_command_writes_a_run_whose_page_opens_with_the_question(run):
    page = run.page.read_text(encoding="utf-8")
    assert "<h1>Why “Paris”?</h1>" in page and "<img" not in page.partition('<script type="module">')[0]
    assert "<code>--against</code>" in page and "&lt;code&gt;" not in page
    assert page.index('id="figure-explain.graph"') < page.index('id="ledger"')
    assert MARKUP in pages.words(page, "explain") and all(found.registered for found in run.findings)
    assert CliRunner().invoke(app, ["verify", str(run.folder.path)]).exit_code == 0


@pytest.mark.slow
@pytest.mark.parametrize("width", [pages.DESK, pages.PHONE])
def test_the_graph_is_pruned_and_its_nodes_are_described(run, width):
    with pages.chromium() as browser:
        visit = pages.Visit(browser, run.page, width)
        chart = visit.page.locator('[data-figure="explain.graph"][data-drawn]')
        for kind, words in (("head", "Looks, as the bars"), ("neuron", "In ordinary text it peaks")):
            chart.locator(f'path[aria-label*="node: {kind}"]').last.click()
            chart.get_by_text(words).wait_for()
        chart.locator("input[type=range]").fill("3")
        chart.get_by_text("These 3 nodes carry").wait_for()
        assert chart.locator('path[aria-label*="node: "]').count() == 3
        assert (visit.trouble, visit.shrunk_figures(0.9), visit.sideways_scroll()) == ([], [], 0)
