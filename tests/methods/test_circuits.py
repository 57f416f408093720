"""What `attribute`, `circuit` and `find_circuit` take and give, and what they find in gpt2."""

import numpy as np
import pytest
import tiny

import caseback
from benchmarks.attribution import indirect_objects
from benchmarks.circuits import greater_than, inhibition_by_input, mlps_to_logits
from caseback.methods import mask_batches
from caseback.methods.circuit import circuits, edge_graph
from caseback.network import memory
from caseback.trials.graph import Block, Graph, Node, parse_edge

PAIRS = [
    caseback.Pair(f"The capital of {source} is", f"The capital of {target} is", f" {right}", f" {wrong}")
    for source, target, right, wrong in (
        ("France", "Japan", "Paris", "Tokyo"),
        ("Spain", "France", "Madrid", "Paris"),
    )
]
UNEQUAL = caseback.Pair(
    "The capital of the United States is", "The capital of Japan is", " Washington", " Tokyo"
)
GPT2 = Graph(blocks=(Block(heads=12, heads_write=True, heads_read=True, parallel=False),) * 12, width=768)
# From an edge-level forward pass that was written apart from Caseback.
STATION = "When {} and {} left the station, {} handed the keys to"
REFERENCE_PAIRS = [
    (STATION.format(to, by, by), STATION.format(to, by, other), f" {to}", f" {by}")
    for to, by, other in map(
        str.split, ("Anna Peter Simon", "David Laura Emma", "Sarah Mark James", "Tom Alice Kate")
    )
]
REFERENCE = {
    1: {
        "a9.h9->logits": 1.13696,
        "a9.h9->a11.h10<q>": -0.41884,
        "a3.h0->m4": -0.31996,
        "input->a0.h1<k>": -0.13284,
    },
    5: {
        "input->a0.h1<q>": 0.80954,
        "input->m0": 0.77639,
        "a5.h5->a9.h7<k>": 0.14998,
        "a5.h5->a8.h6<v>": 0.12426,
    },
}


def test_gpt2_s_graph_has_mib_s_edges_and_survives_json():
    assert len(GPT2.names) == len(set(GPT2.names)) == 32_491
    names = ["input->m0", "a8.h6->a9.h9<q>", "a9.h9->logits"]
    (indices,) = GPT2.mask(names).nonzero()
    assert [GPT2.names[index] for index in indices] == names
    assert GPT2.senders[GPT2.sender_of[indices[1]]] == Node("attention", 8, 6)
    assert GPT2.receivers[GPT2.receiver_of[indices[1]]] == Node("attention", 9, 9, "q")
    assert Graph.model_validate_json(GPT2.model_dump_json()) == GPT2


def test_only_edges_on_a_path_from_the_input_to_the_logits_are_connected():
    path = ["input->m0", "m0->a3.h1<k>", "a3.h1->logits"]
    loose = ["m0->m1", "m1->a3.h2<k>", "a2.h0->m2", "m2->a3.h1<q>"]
    assert (GPT2.connected(GPT2.mask(path + loose)) == GPT2.mask(path)).all()


@pytest.mark.parametrize(
    "name", ["m0", "m0->a1.h2", "logits->m1", "a0.h1<q>->m1", "m0->input", "m0->m1->m2", 3, ""]
)
def test_what_is_no_edge_s_name_is_refused(name):
    with pytest.raises(caseback.CasebackError, match="does not name an edge"):
        parse_edge(name)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: caseback.circuit(m, PAIRS, ["m2->m1"]), "reads before"),
        (lambda m: caseback.circuit(m, PAIRS, ["a9.h0->logits"]), "not a sender"),
        (lambda m: caseback.circuit(m, PAIRS, None), "does not name an edge"),
        (lambda m: caseback.circuit(m, PAIRS, {"input->m0": False}), "A dict"),
        (lambda m: caseback.circuit(m, PAIRS, [], "zero"), "'target' or the 'mean'"),
        (lambda m: caseback.circuit(m, UNEQUAL, []), "all of them"),
        (lambda m: circuits(m, PAIRS, [np.ones(3, dtype=bool)]), "one for each"),
        (lambda m: caseback.attribute(m, PAIRS, "pattern"), "no site"),
        (lambda m: caseback.attribute(m, PAIRS, steps=0), "`steps`"),
        (lambda m: caseback.attribute(m, []), "at least one pair"),
        (lambda m: caseback.attribute(m, ("It" + " is" * 600, "day" + " is" * 600, "1", "2")), "at most 512"),
        (lambda m: caseback.find_circuit(m, PAIRS, 0.01), "`size`"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(caseback.CasebackError, match=message):
        call(tiny.model("gpt2"))


def test_a_pair_that_cannot_fit_in_memory_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda device: 1000)
    with pytest.raises(caseback.CasebackError, match="2 tokens from its first difference"):
        caseback.attribute(tiny.model("gpt2"), PAIRS)


def test_a_pair_of_unequal_length_is_left_out_of_edges_by_name():
    with pytest.warns(caseback.CasebackWarning, match="United States.*2 are used"):
        found = caseback.circuit(tiny.model("gpt2"), [UNEQUAL, *PAIRS], "input->logits")
    assert found.pair.values.tolist() == list(map(str, PAIRS))


def test_a_circuit_can_be_picked_from_an_attribution_and_both_are_drawn():
    model = tiny.model("gpt2")
    found = caseback.attribute(model, PAIRS, steps=1)
    strong = abs(found) > 0.01
    forms = strong, found[strong], found.edge.values[strong], (name for name in found.edge.values[strong])
    results = [caseback.circuit(model, PAIRS, form) for form in forms]
    assert all(result.equals(results[0]) for result in results)
    gap = (results[0].source - results[0].target).mean()
    assert results[0].faithfulness == pytest.approx((results[0].logit_diff - results[0].target).mean() / gap)
    assert results[0].pair_error == pytest.approx(
        abs(results[0].logit_diff - results[0].source).mean() / abs(gap)
    )
    assert "The largest 20 of 479 edges" in caseback.plot(found).to_json()
    assert "Faithfulness" in caseback.plot(results[0]).to_json()
    for site in ("head", "neuron", "state"):
        assert (
            f"Attribution to each {site}"
            in caseback.plot(caseback.attribute(model, PAIRS, site, 1)).to_json()
        )


def test_a_learned_mask_beats_the_ranking_that_it_starts_from(monkeypatch):
    model = tiny.model("gpt2")
    graph, found = edge_graph(model), caseback.find_circuit(model, PAIRS, 30, updates=40)
    mask, top = graph.mask(found), np.zeros(len(graph.names), dtype=bool)
    top[np.argsort(-abs(caseback.attribute(model, PAIRS).values))[:30]] = True
    assert len(found) <= 30 and (graph.connected(mask) == mask).all()
    learned, ranked = circuits(model, PAIRS, [mask, top]).pair_error
    assert learned < ranked / 2
    kept = caseback.find_circuit(model, PAIRS, 30, updates=3)
    monkeypatch.setattr(mask_batches, "KEPT_BYTES", 0)
    assert caseback.find_circuit(model, PAIRS, 30, updates=3) == kept
    assert sorted(caseback.find_circuit(model, PAIRS, 10**6)) == sorted(graph.names)


def test_gpt2_s_attributions_are_the_reference_s(gpt2):
    for steps, wanted in REFERENCE.items():
        found = caseback.attribute(gpt2, REFERENCE_PAIRS, steps=steps)
        np.testing.assert_allclose(found.sel(edge=list(wanted)), list(wanted.values()), atol=2e-3)
    assert edge_graph(gpt2) == GPT2


@pytest.mark.slow
def test_gpt2_s_inhibition_heads_act_on_the_name_movers_queries(gpt2):
    query, key, value = inhibition_by_input(caseback.attribute(gpt2, indirect_objects(16)))
    assert query > 5 * max(abs(key), abs(value))


@pytest.mark.slow
def test_325_edges_do_gpt2_s_indirect_objects_on_other_pairs(gpt2):
    pairs = indirect_objects(80)
    held_out = caseback.circuit(gpt2, pairs[40:], caseback.find_circuit(gpt2, pairs[:40], 325))
    assert abs(held_out.faithfulness - 1) <= 0.1 and held_out.pair_error <= 0.25


@pytest.mark.slow
def test_greater_than_goes_through_gpt2_s_last_four_mlps(gpt2):
    assert sorted(np.argsort(mlps_to_logits(gpt2, greater_than()))[-4:]) == [8, 9, 10, 11]
