"""The study `circuit`, on a planted circuit, on an untrained model, and on plans that are wrong."""

import json
import re
import tomllib
import tracemalloc
from dataclasses import replace
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pages
import pandas as pd
import planted_circuit
import pytest
import tiny
import vl_convert
import xarray as xr
from judging import captured, headline, holding, judged
from markupsafe import Markup
from playwright.sync_api import expect

import caseback
from calibration.worlds.wired import EDGES, OTHER_PAIRS, PAIRS
from caseback import CasebackError, formats
from caseback.inputs.plans import read_plan
from caseback.planning import catalogue
from caseback.report.export import listing
from caseback.report.writing import chapter_of, figures_of
from caseback.runs.verify import verify
from caseback.store.setup import Setup, Shape
from caseback.studies.circuit import analyse, capture, controls
from caseback.studies.circuit.design import CMD_SHARES, Sizes
from caseback.studies.circuit.exports import as_mib, exports
from caseback.studies.circuit.preview import preview
from caseback.studies.circuit.tables import Tables, cmd
from caseback.studies.heads import Head
from caseback.studies.study import Study
from caseback.trials.graph import Block, Graph

BUILT_IN = dict.fromkeys(("indirect_objects", "greater_than", "agreement"), False)
UNEQUAL = PAIRS[0] | {"source": "It is Saturday the United States now", "target": "It is Saturday July now"}
SETTINGS = {"pairs": 26, "updates": 20, "draws": 19, "control_pairs": 2, "steps": 2}
HYPOTHESES = {
    "planted": {"task": "months", "edges": EDGES},
    "first_head": {"task": "months", "heads": ["0.1", "2.3"]},
    "inlet": {"task": "months", "edges": EDGES[:1]},
    "decoy": {"task": "months", "heads": ["1.0"]},
}


def plan_of(hypotheses=None, pairs=(*PAIRS, UNEQUAL), **settings):
    circuit = {"settings": SETTINGS | settings, "other_task": {"pairs": OTHER_PAIRS}}
    circuit |= {"hypotheses": hypotheses} if hypotheses else {}
    tasks = BUILT_IN | {"months": {"pairs": list(pairs)}}
    least = dict.fromkeys(("pairs", "mapped", "steps", "confirmed", "draws"), 1)
    return {"trace": {"tasks": tasks, "settings": least}, "circuit": circuit}


def setup_of(*arguments, **settings):
    plan = catalogue.make_plan("circuit", quick=True, plan=read_plan(plan_of(*arguments, **settings)))
    return Setup(plan.studies["circuit"])


def outcome_of(model, *arguments):
    return judged("circuit", captured("circuit", model, setup_of(*arguments)))


def graph_of(blocks=3, **changes):
    block = Block(**{"heads": 3, "heads_write": True, "heads_read": True, "parallel": False} | changes)
    return Graph(blocks=(block,) * blocks, width=8)


@pytest.fixture(scope="module")
def model():
    return planted_circuit.model()


@pytest.fixture(scope="module")
def run(model, tmp_path_factory):
    out = tmp_path_factory.mktemp("planted")
    return caseback.run(model, "circuit", out, quick=True, plan=plan_of(HYPOTHESES), progress=False)


@pytest.fixture(scope="module")
def exported(run, tmp_path_factory):
    (path,) = caseback.export(run, tmp_path_factory.mktemp("mib") / "circuit.json", "circuit.mib.months")
    return json.loads(path.read_bytes())


def test_a_planted_circuit_is_recovered_and_its_claims_hold(run, exported):
    assert {name for name, edge in exported["edges"].items() if edge["in_graph"]} == set(EDGES)
    findings = [run.finding(f"circuit.{kind}.months") for kind in ("enough", "needed", "stable")]
    assert [finding.verdict for finding in findings] == ["supported"] * 3
    assert [finding.estimate for finding in findings] == pytest.approx([1, 1, 1], abs=0.1)
    assert all(abs(finding.null) < 0.3 for finding in findings)
    assert verify(run.folder.path)


def test_the_findings_are_what_the_exported_edges_give_on_the_held_out_pairs(model, run, exported):
    read = run.capture("circuit")
    held_out = set(read.pair_text.values[read.held_out.values])
    pairs = [pair for pair in PAIRS if pair["source"] in held_out]
    inside, outside = ([n for n, e in exported["edges"].items() if e["in_graph"] == side] for side in (1, 0))
    outside.append("input->a0.h1<v>")  # A cut spares the input's edges.
    alone, without = (caseback.circuit(model, pairs, edges) for edges in (inside, outside))
    enough = run.finding("circuit.enough.months")
    assert enough.n == len(pairs) == 24
    assert enough.estimate == pytest.approx(float(alone.faithfulness), abs=1e-4)
    assert enough.criteria["error"].value == pytest.approx(float(alone.pair_error), abs=1e-4)
    assert run.finding("circuit.needed.months").estimate == pytest.approx(
        1 - float(without.faithfulness), abs=1e-4
    )
    elsewhere = 1 - float(caseback.circuit(model, OTHER_PAIRS, outside).faithfulness)
    specific = run.finding("circuit.needed.months").criteria["specific"].value
    assert specific == pytest.approx(min(1 - float(without.faithfulness), 1) - elsewhere, abs=1e-4)


def test_the_export_has_the_layout_of_mib(exported):
    assert exported["cfg"] == {"n_layers": 4, "n_heads": 4, "parallel_attn_mlp": False, "d_model": 32}
    inside = [name for name, node in exported["nodes"].items() if node["in_graph"]]
    assert inside == ["input", "a0.h1", "m1", "a2.h3", "logits"]
    assert (len(exported["nodes"]), len(exported["edges"])) == (22, 479)
    assert set(sorted(exported["edges"], key=lambda name: -exported["edges"][name]["score"])[:5]) == set(
        EDGES
    )


def test_hypotheses_are_judged_like_the_found_circuit(run):
    verdicts = {
        name: [run.finding(f"circuit.own_{kind}.{name}").verdict for kind in ("enough", "needed")]
        for name in ("planted", "decoy")
    }
    assert verdicts == {"planted": ["supported"] * 2, "decoy": ["refuted"] * 2}
    assert run.finding("circuit.own_enough.first_head").estimate == pytest.approx(1, abs=0.1)
    assert not run.finding("circuit.own_enough.planted").registered
    assert run.finding("circuit.own_needed.inlet").estimate == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(("lost", "elsewhere", "verdict"), [(1, 0.1, "supported"), (1.5, 1, "refuted")])
def test_a_cut_that_wrecks_another_task_too_is_refuted_however_far_it_overshoots(
    run, lost, elsewhere, verdict
):
    setup = caseback.open(run).outcomes[-1].setup
    found = setup.captures["circuit"].copy(deep=True)
    held = found.isel(pair=found.held_out.values)
    found["months.without"].values[:] = (held.source - lost * (held.source - held.target)).values
    source, target = found["months.other_source"], found["months.other_target"]
    found["months.other_without"] = source - elsewhere * (source - target)
    outcome = judged("circuit", holding(setup, {"circuit": found}))
    assert outcome.findings["circuit.needed.months"].verdict == verdict
    assert ("harms another task" in headline(outcome, "circuit.needed.months")) == (verdict == "refuted")


def test_the_page_opens_with_the_answer_and_no_heading_holds_the_file_s_name(run):
    page = run.page.read_text(encoding="utf-8")
    assert "The model does the task: it prefers the right answer to the wrong one in 2 of 2 pairs." in page
    assert "This run uses 2 of the 49 pairs given." in page
    assert not [
        text
        for text in re.findall(r"<h[1-4].*?</h", page, re.DOTALL)
        if "months" in Markup(text).striptags().lower()
    ]


def test_the_controls_keep_the_circuit_s_shape_and_none_of_its_cut_edges():
    graph = graph_of(blocks=4, heads=4)
    draws = controls.of_edges(graph, graph.mask(EDGES), 30, np.random.default_rng(0))
    for selection in draws.alone[1:]:
        names = np.compress(selection.mask(graph), graph.names)
        assert sorted(re.sub(r"h\d", "", name) for name in names) == sorted(
            re.sub(r"h\d", "", e) for e in EDGES
        )
        assert set(names) & set(EDGES) == {"m1->logits"}
        assert graph.connected(selection.mask(graph)).sum() == 5
    own, *random = (set(np.compress(~one.mask(graph), graph.names)) for one in draws.without)
    assert own == set(EDGES[1:]) and not any(own & cut for cut in random)


def test_a_pair_with_no_counterpart_is_left_out_and_listed(run):
    assert UNEQUAL["source"] not in run.capture("circuit").pair_text.values
    assert "1 pair could not be used for a circuit" in run.page.read_text(encoding="utf-8")


def test_a_task_with_no_usable_pair_is_untestable_and_its_dry_run_says_why(model):
    setup = setup_of(None, [UNEQUAL])
    (items,) = preview(model.tokens, setup)
    assert "0 to choose, 0 to judge" in items.name and "no counterpart" in items.warnings[0]
    findings = judged("circuit", captured("circuit", model, setup)).findings
    assert {finding.verdict for finding in findings.values()} == {"untestable"}


def test_an_untrained_model_yields_no_circuit_and_pays_for_no_search(monkeypatch):
    monkeypatch.delattr(capture, "search")
    outcome = outcome_of(tiny.model("llama"), {"planted": HYPOTHESES["planted"]})
    assert [finding.verdict for finding in outcome.findings.values()] == ["untestable"] * 5
    assert all("plan asks for at least 0.8" in finding.reason for finding in outcome.findings.values())


def test_a_model_whose_writes_do_not_add_has_no_edges_to_test(tmp_path):
    model = tiny.model("opt_post_norm")
    run = caseback.run(model, "circuit", tmp_path, quick=True, plan=plan_of(), progress=False)
    finding = run.finding("circuit.enough.months")
    assert finding.verdict == "untestable" and "edges" in finding.reason


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gpt2", "gpt_neox", "olmo2", "lfm2"])
def test_an_untrained_model_yields_no_circuit_even_through_an_open_gate(family):
    """Each pair's answers are put in the order of its scores, and the gate on right answers is lowered."""
    model = tiny.model(family)
    scores = caseback.circuit(model, PAIRS, [])
    turned = {"source_answer": "Tokyo", "target_answer": "Paris"}
    pairs = [
        pair if gap > 0 else pair | turned
        for pair, gap in zip(PAIRS, scores.source - scores.target, strict=True)
    ]
    plan = plan_of({"beside": {"task": "months", "edges": ["a1.h0->m1"]}}, pairs, least_preferred=0.01)
    lowered = {"gates": {"answered": {"at_least": 0}}}
    plan["claims"] = {"circuit.enough.{}": lowered, "circuit.own_enough.{}": lowered}
    setup = Setup(catalogue.make_plan("circuit", quick=True, plan=read_plan(plan)).studies["circuit"])
    outcome = judged("circuit", captured("circuit", model, setup))
    assert outcome.findings["circuit.enough.months"].verdict in ("refuted", "inconclusive")
    # There is no such edge where the MLP runs beside the heads, or where the heads are coupled.
    beside = outcome.findings["circuit.own_enough.beside"]
    assert beside.verdict == "refuted" or "This model has no edge 'a1.h0->m1'" in beside.reason
    assert (beside.verdict == "refuted") == ("a1.h0->m1" in outcome.analysis.tables.graph.names)
    for chart in figures_of(outcome).values():
        assert "<path" in vl_convert.vegalite_to_svg(chart.to_dict())
    refusal = exports(outcome.analysis)["circuit.mib.months"].refusal
    assert (refusal is None) == (family in ("gpt2", "gpt_neox"))


def test_a_lowered_gate_says_which_setting_starts_the_search(model):
    setup = captured("circuit", model, setup_of(least_pairs=30))
    assert (
        "lower circuit.settings.least_pairs from 30"
        in judged("circuit", setup).findings["circuit.enough.months"].reason
    )


@pytest.mark.parametrize("changes", [{}, {"parallel": True}, {"heads_read": False}, {"heads_write": False}])
@pytest.mark.parametrize("size", [1, 7, 30])
def test_random_circuits_connect_the_input_to_the_logits(changes, size):
    graph = graph_of(**changes)
    masks = list(islice(controls.random_circuits(graph, size, np.random.default_rng(0)), 10))
    assert all((graph.connected(mask) == mask).all() and size - 1 <= mask.sum() <= size for mask in masks)
    assert len({mask.tobytes() for mask in masks}) == (1 if size == 1 else 10)


def test_a_circuit_that_overshoots_does_not_beat_random_ones():
    ones, drawn = np.ones(8), ("draw", "control_pair")
    captured = xr.Dataset(
        {"source": ("pair", 3 * ones), "target": ("pair", ones), "held_out": ("pair", ones > 0)}
        | {"group": ("pair", range(8)), "random_alone": (drawn, np.full((19, 4), 2.0))}
    )
    exact, double = (analyse.enough(captured.assign(alone=("judged", score * ones))) for score in (3, 5))
    assert [one.estimates["faithfulness"].value for one in (exact, double)] == [1, 2]
    assert [one.controls["random"].p for one in (exact, double)] == [0.05, 1]
    assert exact.controls["random"].null == 0.5


def test_cmd_is_the_area_on_a_linear_axis():
    assert cmd(np.ones(10)) == 0
    assert cmd(np.full(10, 2)) == cmd(np.zeros(10)) == pytest.approx(0.999)
    assert cmd(CMD_SHARES) == pytest.approx(0.999**2 / 2)


@pytest.mark.parametrize(
    ("edges", "judged", "opening"), [(32491, 325, 325), (20, 1, 1), (10**6, 10**4, 1500)]
)
def test_the_slider_stops_only_at_sizes_that_were_run(edges, judged, opening):
    sizes = Sizes(edges, 0.01)
    assert (sizes.judged, sizes.opening) == (judged, opening)
    assert opening in sizes.slider and set(sizes.slider) <= set(sizes.every)
    assert sizes.every[0] >= 1 and sizes.every[-1] == edges


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ({"heads": ["L9H9"]}, "'L9H9' does not name a head"),
        ({"heads": [9.10]}, r"heads\[1\]: Give text, in quotes"),
        ({"heads": ["1.2", "a1.h2"]}, "'1.2' is there twice"),
        ({"edges": ["a0.h1->a1.h0"]}, "does not name an edge"),
        ({"edges": ["m2->a2.h0<q>"]}, "runs backwards"),
        ({"heads": ["0.1"], "edges": ["input->m0"]}, "either some `heads` or some `edges`"),
        ({}, "either some `heads` or some `edges`"),
        ({"heads": ["0.1"], "task": "month"}, "no task 'month'. Did you mean 'months'"),
        ({"head": ["0.1"]}, "Did you mean 'heads'"),
    ],
)
def test_a_wrong_hypothesis_is_refused_with_no_model(hypothesis, message):
    with pytest.raises(CasebackError, match=f"circuit.hypotheses.mine.*{message}"):
        setup_of({"mine": {"task": "months"} | hypothesis})


def test_the_manual_s_plan_gives_each_hypothesis_its_claims():
    manual = (Path(__file__).parents[2] / "docs" / "studies" / "circuit.md").read_text(encoding="utf-8")
    written = manual.partition('title="movers.toml"')[2].partition("```")[0]
    claims = catalogue.make_plan(plan=read_plan(tomllib.loads(written))).studies["circuit"].claims
    assert {"circuit.own_enough.movers", "circuit.own_needed.one_path"} <= claims.keys()
    assert claims["circuit.enough.indirect_objects"].registered


def test_a_hypothesis_cannot_take_a_task_s_name_and_a_share_is_a_share():
    with pytest.raises(CasebackError, match="A task has that name"):
        setup_of({"months": HYPOTHESES["decoy"]})
    with pytest.raises(CasebackError, match=r"circuit\.settings\.share: It is a share"):
        setup_of(share=5.0)


def test_a_head_beyond_the_model_is_refused_before_any_capture(model, tmp_path):
    beyond = {"mine": {"task": "months", "heads": ["20.1"]}}
    assert capture.cost(setup_of(beyond), Shape(24, 16, 0.5)) > 0
    with pytest.raises(CasebackError, match=r"no a20\.h1\. Its blocks are numbered 0 to 3"):
        caseback.run(model, "circuit", tmp_path, quick=True, plan=plan_of(beyond), progress=False)
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.fixture(scope="module")
def browser():
    with pages.chromium() as launched:
        yield launched


def test_the_graph_follows_the_slider_the_mouse_a_finger_and_the_keyboard(run, browser):
    page = browser.new_page(viewport={"width": pages.PHONE, "height": 900}, has_touch=True, offline=True)
    page.goto(run.page.as_uri())
    figure = page.locator("[data-figure='circuit.graph.months']")
    figure.scroll_into_view_if_needed()
    lines = figure.locator(".mark-line path[stroke-opacity]")
    faithfulness = formats.number(run.finding("circuit.enough.months").estimate)
    expect(figure).to_contain_text(f"5 edges of 479: faithfulness {faithfulness}", timeout=60_000)
    assert lines.count() == 5
    lines.last.scroll_into_view_if_needed()
    middle = lines.last.evaluate(
        """line => {
            const point = line.getPointAtLength(line.getTotalLength() / 2);
            const { x, y } = point.matrixTransform(line.getScreenCTM());
            return [x, y];
        }"""
    )
    page.mouse.move(*middle, steps=2)
    expect(page.locator("#vg-tooltip-element")).to_contain_text(re.compile(r"→ .*: .* nats"))
    figure.locator("[aria-label*='node: head 2.3']").click()
    expect(figure).to_contain_text("Where head 2.3 looks")
    figure.locator("[aria-label*='node: head 0.1']").tap()
    expect(figure).to_contain_text("Where head 0.1 looks")
    figure.locator("[aria-label*='node: MLP 1']").tap()
    expect(figure.locator("option:checked")).to_have_text("MLP 1")
    assert [line.get_attribute("stroke-opacity") for line in lines.all()].count("0.95") == 3
    figure.locator("svg").press("ArrowLeft")
    expect(page.locator("#readout")).to_contain_text(re.compile(r"→ .*: .* nats"))
    figure.locator("[aria-label*='node: logits']").click()
    expect(figure.locator("option:checked")).to_have_text("logits")
    offered = figure.locator("option:not([hidden])")
    expect(offered).to_have_text(["input", "head 0.1", "MLP 1", "head 2.3", "logits"])
    figure.locator("input[type=range]").press("ArrowLeft")
    expect(figure).to_contain_text("4 edges of 479")
    assert lines.count() == 4
    figure.locator("input[type=range]").fill("1")
    expect(offered).not_to_have_count(5)


def test_a_chosen_size_gives_that_circuit_in_both_files(run, tmp_path):
    table, whole = caseback.export(
        run, tmp_path, ["circuit.edges.months", "circuit.mib.months"], choose={"size": "9"}
    )
    held = {name for name, edge in json.loads(whole.read_bytes())["edges"].items() if edge["in_graph"]}
    assert set(pd.read_csv(table).edge) == held > set(EDGES) and len(held) == 9
    with pytest.raises(CasebackError, match="from 1 to 479"):
        caseback.export(run, tmp_path, "circuit.edges.months", choose={"size": 480})


def test_the_table_of_edges_lists_the_judged_circuit(run, exported, tmp_path):
    (path,) = caseback.export(run, tmp_path, "circuit.edges.months")
    table = pd.read_csv(path)
    held = {name: edge["attribution"] for name, edge in exported["edges"].items() if edge["in_graph"]}
    assert dict(table.values) == pytest.approx(held)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"heads_write": False}, "block 3 writes as one node, a3"),  # as in Gemma 2
        ({"heads_read": False}, "block 3 reads as one node, a3"),
        ({"parallel": True}, "its blocks differ"),
    ],
)
def test_a_graph_that_mib_cannot_load_is_refused_and_costs_no_other_export(run, tmp_path, changes, cause):
    opened = caseback.open(run)
    outcome = opened.outcomes[-1]
    graph = outcome.analysis.tables.graph
    odd = Graph(blocks=(*graph.blocks[:3], graph.blocks[3].model_copy(update=changes)), width=graph.width)
    found = outcome.analysis.tables.circuits["months"]
    found = replace(
        found, captured=found.captured.assign(ranking=found.captured.ranking % len(odd.sender_of))
    )
    tables = replace(outcome.analysis.tables, graph=odd, circuits={"months": found})
    analysis = replace(outcome.analysis, tables=tables)
    study = replace(outcome.study, figures=lambda _: {}, notes=Study.notes, section="")
    opened.record.chapters["circuit"] = chapter_of(
        replace(outcome, study=study, analysis=analysis), opened.manifest
    )
    with pytest.raises(CasebackError, match=f"{cause}.*Export circuit.edges.months"):
        caseback.export(opened, tmp_path / "circuit.json", "circuit.mib.months")
    with pytest.warns(caseback.CasebackWarning, match=cause):
        offered = [item.name for item in listing(opened, ["circuit"])]
    assert "circuit.edges.months" in offered and "circuit.mib.months" not in offered
    assert not list(tmp_path.iterdir())


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_neither_the_export_nor_the_controls_are_held_whole():
    graph, rng = graph_of(blocks=8, heads=16), np.random.default_rng(0)
    edges = len(graph.sender_of)
    found = xr.Dataset({"ranking": ("edge", rng.permutation(edges)), "attribution": ("edge", np.ones(edges))})
    tables = Tables(graph, Sizes(edges, 0.001), {"task": SimpleNamespace(captured=found)}, {})
    assert peak_bytes(lambda: sum(map(len, as_mib(tables, "task", 20)))) < 40 * edges
    mask = controls.Selection(found.ranking.values[:20]).mask(graph)
    assert peak_bytes(lambda: controls.of_edges(graph, mask, 99, rng)) < 100 * edges
    assert peak_bytes(lambda: controls.of_heads(graph, [Head(1, 2)], 99, rng)) < 20 * edges


def test_a_hypothesis_of_heads_cuts_other_heads_alone_and_then_its_own():
    graph = graph_of(blocks=3)
    draws = controls.of_heads(graph, [Head(1, 2)], 2, np.random.default_rng(0))
    senders = [name.partition("->")[0] for name in graph.names]
    assert draws.alone[0].mask(graph).tolist() == [one == "a1.h2" or one[0] != "a" for one in senders]
    assert draws.without[0].mask(graph).tolist() == [one != "a1.h2" for one in senders]
