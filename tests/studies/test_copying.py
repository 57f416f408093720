import json

import numpy as np
import pytest
import tiny
import vl_convert
from judging import captured, headline, holding, judged, planned, render

import caseback
from calibration.worlds import copying as worlds
from caseback.report import specs
from caseback.report.writing import figures_of
from caseback.store.setup import Shape
from caseback.studies.copying.capture import capture, cost
from caseback.studies.copying.design import Settings, head_sets
from caseback.trials import Prompt


def planted(seed=0, size=8, swing=0, **world):
    read, rng = worlds.planted(seed, **world), np.random.default_rng(seed)
    shape, windows = read.induction.shape[1:], read.sizes["window"]
    read = read.assign(
        pattern=(("block", "head", "query", "key"), np.tril(rng.random((*shape, size, size)))),
        key_token=("key", list("abcdefghijklmnopqrstuvwxyz"[:size])),
        window_ids=(("window", "window_token"), np.zeros((windows, 5), dtype=int)),
        text_top=read.text_top + np.resize([swing, -swing], windows),
        **{f"{dim}_text": (dim, ["a"] * read.sizes[dim]) for dim in ("sequence", "window")},
    )
    twin = read.assign(token_loss=0 * read.token_loss + 11, induction=0 * read.induction + 0.02)
    return judged("copying", holding(SETUP, {"copying": read, "copying.twin": twin}))


def verdicts(outcome):
    return [finding.verdict for finding in outcome.findings.values()]


SETUP = planned("copying")
SMALL = planned("copying", length=8, window=12, random_sets=3)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return caseback.run(
        tiny.model("llama"), "copying", tmp_path_factory.mktemp("run"), quick=True, progress=False
    )


def test_a_planted_circuit_is_found(run):
    outcome = planted()
    assert verdicts(outcome) == ["supported"] * 4
    assert outcome.findings["copying.two_step"].details == {"lower": "2.3", "upper": "3.1"}
    assert outcome.findings["copying.heads"].p == 1 / 21
    assert outcome.findings["copying.in_context"].twin == 1
    assert outcome.findings["copying.two_step"].criteria["induction"].twin == pytest.approx(0.02)
    larger = run.manifest.model.model_copy(update={"blocks": 6, "heads": 12})
    text = " ".join(render(run.manifest.model_copy(update={"model": larger}), [outcome]).split())
    assert "Of the 72 heads, 4 give the induction target a weight above 0.5, in blocks 3, 4, 5." in text
    for chart in figures_of(outcome).values():
        chart.to_dict(validate=True)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"previous": {(3, 0): 0.9}}, "scores 0.0"),
        ({"induction": {(2, 1): 0.3}}, "head 2.1, the candidate for induction, scores 0."),
        ({"induction": {(0, 0): 0.9}}, "no head below it"),
    ],
)
def test_heads_that_are_weak_or_out_of_order_refute_the_two_steps(change, words):
    outcome = planted(**change)
    assert outcome.findings["copying.two_step"].verdict == "refuted"
    assert words in headline(outcome, "copying.two_step")


def test_a_top_set_that_is_like_any_other_seldom_passes_though_sign_flips_alone_often_would():
    findings = [planted(seed, top_cost=0).findings["copying.heads"] for seed in range(40)]
    assert sum(finding.verdict == "supported" for finding in findings) <= 5
    assert sum(finding.controls["sequences"].beaten for finding in findings) >= 8


def test_specialists_must_matter_on_repeats_and_not_on_text():
    assert verdicts(planted(on_text=0.5))[2:] == ["supported", "refuted"]
    noisy = planted(swing=0.3).findings["copying.specialists"]
    assert (
        noisy.estimate < 0 and noisy.verdict == "inconclusive" and "copying.settings.windows" in noisy.reason
    )
    assert noisy.p is None and noisy.null is None  # Its controls are of the loss on repeats.
    idle = planted(top_cost=-0.2)
    assert verdicts(idle)[2:] == ["inconclusive"] * 2
    assert "do not beat those sets" in headline(idle, "copying.specialists")


def test_an_untrained_model_fails_the_gate_and_still_shows_its_measurements(run):
    assert not run.failed
    assert [finding.verdict for finding in run.findings] == ["refuted"] + ["untestable"] * 3
    assert all(finding.estimate is not None for finding in run.findings)


def test_heads_are_chosen_on_other_sequences_and_so_small_a_model_draws_sets_from_all(run):
    read = run.capture("copying")
    top, *others = [set(map(tuple, members)) for members in read.heads.values]
    assert top == set(read.induction_choosing.mean("chooser").to_series().nlargest(4).index)
    assert len(others) == 20 and all(len(members) == 4 for members in others)
    assert any(members & top for members in others)
    for scored, apart in (("sequence_ids", "chooser_ids"), ("window_ids", "reference_ids")):
        assert not set(map(tuple, read[scored].values)) & set(map(tuple, read[apart].values))
    np.testing.assert_allclose(read.repeat_baseline, read.token_loss[:, 1, :8].mean("offset"), atol=1e-4)


def test_random_sets_match_the_top_heads_blocks_and_leave_out_the_circuit():
    read = worlds.planted(0).mean("sequence")
    settings = SETUP.settings_as(Settings).model_copy(update={"random_sets": 200})
    top, *others = head_sets(read.induction, read.previous_token, settings, np.random.default_rng(0))
    assert all((members[:, 0] == top[:, 0]).all() for members in others)
    drawn = {tuple(head) for members in others for head in members.tolist()}
    assert drawn == {(b, h) for b in (3, 4, 5) for h in range(12)} - {*worlds.INDUCTION, *worlds.PREVIOUS}


def test_each_loss_is_what_ablate_gives(run):
    read, model = run.capture("copying"), tiny.model("llama")

    def prompts(dim):
        return [Prompt("", tuple(ids)) for ids in read[f"{dim}_ids"].values.tolist()]

    sets, window = read.heads.values[[0, 3]], int(np.flatnonzero(read.text_set == 3)[0])
    text = caseback.ablate(model, prompts("window")[window], sets=sets, reference=prompts("reference"))
    np.testing.assert_allclose(text.loss[0], [read.text_top[window], read.text_random[window]], atol=1e-5)
    second = {"positions": slice(48, None), "scored": slice(49, 57), "reference": prompts("chooser")}
    repeats = caseback.ablate(model, prompts("sequence"), sets=sets, **second)
    np.testing.assert_allclose(repeats.loss, read.repeat_loss[:, [0, 3]], atol=1e-5)


@pytest.mark.parametrize(
    ("family", "changes", "ablated"),
    [
        ("lfm2", {"num_attention_heads": 8}, True),
        ("gpt2", {"max_position_embeddings": 11}, True),
        ("llama", {"num_hidden_layers": 2, "num_attention_heads": 2}, False),
    ],
)
def test_odd_models_are_measured_as_far_as_they_go(run, family, changes, ablated):
    model = caseback.load(tiny.network(family, **changes), tokenizer=tiny.tokenizer(), bos=True)
    outcome = judged("copying", captured("copying", model, SMALL))
    assert (outcome.findings["copying.heads"].estimate is not None) == ablated
    assert "figure-copying.patterns" in render(run.manifest, [outcome])


def test_the_cost_is_close_to_the_work():
    model, work = tiny.model("llama"), []
    with model.engine.reporting(work.append):
        capture(model, SETUP)
    assert sum(work) == pytest.approx(cost(SETUP, Shape(4, 4, model.network.unembedding_share)), rel=0.3)


def test_the_page_unpacks_the_strongest_heads_pattern():
    outcome = planted()
    scene = vl_convert.vegalite_to_scenegraph(figures_of(outcome)["copying.patterns"].to_dict())

    def descriptions(item):
        yield item.get("description", "")
        for child in item.get("items", ()):
            yield from descriptions(child)

    cells = [text for text in descriptions(scene["scenegraph"]) if "looking: " in text]
    shown = [float(dict(part.split(": ") for part in text.split("; "))["weight"]) for text in cells]
    wanted = outcome.analysis.tables.read.pattern.values[4, 6][np.tril_indices(8)]
    np.testing.assert_allclose(shown, wanted, atol=0.011)


def test_a_large_models_figures_stay_small():
    figures = figures_of(planted(shape=(36, 32), size=22))
    packed = [specs.packed(specs.spec_of(chart)) for chart in figures.values()]
    assert len(json.dumps(packed)) < 400_000


@pytest.mark.slow
def test_gpt2_copies_through_its_known_heads(gpt2):
    findings = judged("copying", captured("copying", gpt2, SETUP)).findings
    losses = findings["copying.in_context"].details
    # TransformerLens gives 12.43 and 0.22, on another draw of tokens.
    assert losses == pytest.approx({"first": 12.43, "second": 0.22}, rel=0.1, abs=0.1)
    assert findings["copying.two_step"].verdict == "supported"
    assert findings["copying.two_step"].details["lower"] == "4.11"
    assert findings["copying.heads"].controls["sequences"].beaten
