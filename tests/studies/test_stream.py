import numpy as np
import pytest
import tiny
import xarray as xr
from judging import captured, headline, holding, judged, planned, render

import caseback
from calibration.worlds.stream import BLOCKS, FEATURELESS, STRUCTURED
from calibration.worlds.stream import planted as captures
from caseback.inputs.text import DEFAULT_TEXT
from caseback.maths import spectra
from caseback.planning import catalogue
from caseback.report.writing import figures_of
from caseback.studies.stream.analyse import stretches

SILENT = xr.Dataset(
    {name: (("prompt", "depth"), np.zeros((0, 2))) for name in ("answer_prob", "entropy")}
    | {"correct": ("prompt", np.zeros(0, dtype=bool)), "wording": ("prompt", np.zeros(0))}
    | {name: ("prompt", np.zeros(0, dtype=str)) for name in ("prompt_text", "kind")}
)


def planted(curves, answered=30, twin=FEATURELESS):
    twins = {f"{name}.twin": read for name, read in captures(twin, 1).items()}
    return judged("stream", holding(planned("stream"), captures(curves, 0, answered) | twins))


def verdicts(outcome):
    return {id.removeprefix("stream."): finding.verdict for id, finding in outcome.findings.items()}


def regimes(outcome):
    return {regime.name: regime.block for regime in outcome.analysis.tables.regimes}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return caseback.run(
        tiny.model("llama"), "stream", tmp_path_factory.mktemp("run"), quick=True, progress=False
    )


def test_planted_structure_is_found_and_described(run):
    outcome = planted(STRUCTURED)
    assert set(verdicts(outcome).values()) == {"supported"}
    assert regimes(outcome) == {"replace": (0, 0), "accumulate": (1, 3), "resolve": (4, 6), "edit": (7, 7)}
    anchor, sink = outcome.analysis.tables.anchor, outcome.findings["stream.sink"]
    assert (anchor.writer, anchor.coordinates, anchor.carried) == (1, [7, 21], 5)
    assert sink.gates["anchored"].value == 5 and sink.estimate == pytest.approx(0.56, abs=0.01)
    deeper = run.manifest.model.model_copy(update={"blocks": BLOCKS})
    text = " ".join(render(run.manifest.model_copy(update={"model": deeper}), [outcome]).split())
    assert "Heads give it 8% of their weight in block 1 and 70% in block 2" in text
    for chart in figures_of(outcome).values():
        chart.to_dict(validate=True)


def test_each_claim_shows_the_twin_and_says_when_it_passes_too():
    findings = planted(STRUCTURED, twin=FEATURELESS | {"cosine": [0.1] + [0.9] * 7}).findings
    del findings["stream.width"]  # One window of the twin's could not fill its dimensions.
    assert all(result.twin is not None for f in findings.values() for result in f.criteria.values())
    assert [id for id, f in findings.items() if "meets the threshold too" in (f.caveat or "")] == [
        "stream.first_block"
    ]
    assert findings["stream.sink"].twin == pytest.approx(0.03, abs=0.001)


@pytest.mark.parametrize(("windows", "sizes"), [(1, [1]), (12, [1] * 12), (24, [2] * 12), (240, [10] * 24)])
def test_neighbouring_windows_count_as_one(windows, sizes):
    assert stretches(windows).tolist() == np.repeat(range(len(sizes)), sizes).tolist()


def test_anchors_are_counted_and_named_beside_the_width(run):
    outcome = planted(STRUCTURED)
    count = outcome.findings["stream.width"].details["anchors"]
    assert count == pytest.approx(0.021 * 3048, rel=0.3)
    assert f"without {count} anchors" in headline(outcome, "stream.width")
    assert outcome.analysis.tables.other_anchors.tokens == [" the"]


def test_the_editor_s_sentence_and_curve_give_the_numbers_of_its_estimate():
    read = captures(STRUCTURED | {"answer_prob": [0, 0, 0, 0, 0, 0.1, 0.8, 0.7, 0.4]}, 0, 28)
    read["lens"].answer_prob[27, -1] = 0  # The only prompt of its wording.
    outcome = judged("stream", holding(planned("stream"), read))
    finding = outcome.findings["stream.editor.answers"]
    before, after, fall = (finding.details[name] for name in ("before", "after", "fall"))
    curve = outcome.study.curves(outcome.analysis)["stream.editor"].frame.value.tolist()
    assert [after - before, before, after] == pytest.approx([finding.estimate, *curve[-2:]])
    assert fall == pytest.approx(0.8 - 0.36, abs=0.02)
    assert "2 blocks before the end" in headline(outcome, "stream.editor.answers")


def test_the_listed_windows_give_the_estimates_again():
    outcome = planted(STRUCTURED)
    prompts = outcome.study.notes(outcome.setup, outcome.analysis, outcome.findings).prompts
    for id, column in (("stream.first_block", "cosine"), ("stream.last_block", "held-out margin")):
        assert len(prompts[id]) == outcome.findings[id].n
        assert prompts[id][column].mean() == pytest.approx(outcome.findings[id].estimate)


def test_the_stack_marks_as_many_depths_as_the_anchor_s_sentence_counts():
    outcome = planted(STRUCTURED | {"first_norm": [1, 900, 10, 3000, 3000, 3000, 3000, 3000, 300]})
    (landmark,) = outcome.study.notes(outcome.setup, outcome.analysis, outcome.findings).landmarks
    assert landmark.at == [1, 3, 4, 5, 6, 7]
    assert "at 6 of the 9 depths" in headline(outcome, "stream.anchor")


def test_a_featureless_stream_supports_nothing():
    outcome = planted(FEATURELESS)
    assert verdicts(outcome) == dict.fromkeys(
        ["first_block", "editor.norm", "anchor", "width"], "refuted"
    ) | {
        "editor.answers": "inconclusive",
        "last_block": "inconclusive",
        "sink": "untestable",
    }
    assert regimes(outcome) == {"accumulate": (0, 6), "resolve": (7, 7)}
    assert outcome.findings["stream.sink"].estimate == pytest.approx(0.03, abs=0.001)


@pytest.mark.parametrize(
    ("change", "id", "words"),
    [
        ({"entropy": [5] * 8 + [2]}, "last_block", "no less sure: entropy on ordinary text falls"),
        ({"cosine": [0.05, 0.9, 0.9, 0.3, 0.9, 0.9, 0.9, 0.5]}, "last_block", "for block 3"),
        ({"answer_prob": [0.1] * 8 + [0.5]}, "editor.answers", "does not tone its answers down: it raises"),
        ({"first_norm": [1, 10] + [3000] * 6 + [2940]}, "editor.norm", "hardly shrinks"),
        (
            {"first_norm": [1, 10, 3000, 3000, 90, 90, 90, 90, 9]},
            "anchor",
            "does not stand out from the others",
        ),
        ({"sink": [0.9, 0.9] + [0.1] * 6}, "sink", "10% of their weight"),
    ],
)
def test_each_condition_alone_can_refute_its_claim(change, id, words):
    outcome = planted(STRUCTURED | change)
    assert verdicts(outcome)[id] == "refuted"
    assert words in headline(outcome, f"stream.{id}")


def test_too_few_answers_leave_only_the_editor_s_answers_untestable():
    found = verdicts(planted(STRUCTURED, answered=0))
    assert (found["editor.answers"], found["editor.norm"]) == ("untestable", "supported")


def test_an_untrained_model_has_no_anchor_and_gets_a_whole_page(run):
    assert not run.failed and not caseback.verify(run.page.parent).problems
    assert run.finding("stream.anchor").verdict == "refuted"
    assert run.capture("stream").tokens.sum() == 3048


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("lfm2", {}),
        ("opt_post_norm", {}),
        ("gpt2", {"num_hidden_layers": 2, "max_position_embeddings": 16}),
    ],
)
def test_odd_models_and_a_single_window_are_described_as_far_as_they_go(run, family, changes):
    model = caseback.load(tiny.network(family, **changes), tokenizer=tiny.tokenizer())
    outcome = judged(
        "stream",
        captured(
            "stream",
            model,
            holding(
                planned("stream", tokens=15), {"lens": SILENT, "lens.twin": captures(FEATURELESS, 0)["lens"]}
            ),
        ),
    )
    assert set(verdicts(outcome).values()) == {"untestable"}
    assert outcome.findings["stream.first_block"].estimate is not None
    assert "Too little text for a fair count" in render(run.manifest, [outcome])


def test_a_window_is_listed_by_its_own_words(run):
    text = "".join(run.capture("stream").window_text.values)
    assert DEFAULT_TEXT.read_text(encoding="utf-8").startswith(text[:200]) and len(text) >= 200


def test_the_full_plan_gives_a_fair_count_for_a_width_of_2048():
    tokens = catalogue.make_plan("stream").studies["stream"].settings["tokens"]
    assert tokens >= spectra.TOKENS_PER_DIMENSION * 2048
