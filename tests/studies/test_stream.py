import numpy as np
import pytest
import tiny
import xarray as xr
from judging import captured, headline, holding, judged, planned, render

import caseback
from caseback.inputs.text import DEFAULT_TEXT
from caseback.maths import spectra
from caseback.planning import catalogue
from caseback.report.writing import figures_of
from caseback.studies.stream.analyse import stretches

WINDOWS, BLOCKS, WIDTH = 24, 8, 40
SILENT = xr.Dataset(
    {name: (("prompt", "depth"), np.zeros((0, 2))) for name in ("answer_prob", "entropy")}
    | {"correct": ("prompt", np.zeros(0, dtype=bool)), "wording": ("prompt", np.zeros(0))}
    | {"prompt_text": ("prompt", np.zeros(0, dtype=str))}
)
STRUCTURED = {
    "cosine": [0.05, 0.9, 0.88, 0.9, 0.92, 0.9, 0.9, 0.5],
    "first_norm": [1, 10, 3000, 3010, 3020, 3030, 3030, 3030, 300],
    "sink": [0.05, 0.08, 0.7, 0.6, np.nan, 0.5, 0.6, 0.4],
    "agreement": [0, 0.2, 0.05, 0.05, 0.1, 0.3, 0.5, 0.7, 1],
    "entropy": [5, 5, 5, 5, 4, 3, 2, 1, 2],
    "answer_prob": [0, 0, 0, 0, 0, 0.1, 0.6, 0.8, 0.4],
    "decay": 1,
}
FEATURELESS = {
    "cosine": [0.9] * 8,
    "first_norm": [1] + [30] * 8,
    "sink": [0.03] * 8,
    "agreement": [0.02] * 8 + [1],
    "entropy": [3] * 9,
    "answer_prob": [0.5] * 9,
    "decay": 0.5,
}


def captures(curves, seed, answered):
    rng = np.random.default_rng(seed)

    def noisy(curve, rows="window", count=WINDOWS):
        axis = "block" if len(curve) == BLOCKS else "depth"
        return (rows, axis), np.array(curve) * rng.normal(1, 0.02, (count, len(curve)))

    curves = curves | {"norm": [1] + [30] * BLOCKS, "growth": [30] + [1.2] * 7}
    variance = np.tile(curves["decay"] ** np.arange(WIDTH), (BLOCKS + 1, 1))
    size = np.ones((BLOCKS + 1, WIDTH))
    size[:, [7, 21]] = 100, 80
    read = xr.Dataset(
        {name: noisy(curve) for name, curve in curves.items() if name not in ("decay", "answer_prob")}
        | {
            "tokens": ("window", [127] * WINDOWS),
            "window_text": ("window", [f"window {number}" for number in range(WINDOWS)]),
            "first_size": (("depth", "width"), size),
            "head_sink": (("block", "head"), np.outer(curves["sink"], [1, 1])),
            "variance": (("depth", "direction"), variance),
            "half_variance": (("half", "direction"), variance[:2]),
            "directions": ("depth", spectra.directions_needed(variance)),
            "participation": ("depth", spectra.participation_ratio(variance)),
        },
        {"depth": range(BLOCKS + 1), "block": range(BLOCKS), "head": [0, 1]},
        {"narrowest_depth": 1},
    )
    lens = xr.Dataset(
        {name: noisy(curves[name], "prompt", 40) for name in ("answer_prob", "entropy")}
        | {"correct": ("prompt", np.arange(40) < answered), "wording": ("prompt", np.arange(40) // 3)}
        | {"prompt_text": ("prompt", [f"prompt {number}" for number in range(40)])},
        {"depth": read.depth},
    )
    return {"stream": read, "lens": lens}


def planted(curves, answered=30, twin=FEATURELESS):
    twins = {f"{name}.twin": read for name, read in captures(twin, 1, 0).items()}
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
    assert all(result.twin is not None for f in findings.values() for result in f.criteria.values())
    assert [id for id, f in findings.items() if "meets the threshold too" in (f.caveat or "")] == [
        "stream.first_block"
    ]
    assert findings["stream.sink"].twin == pytest.approx(0.03, abs=0.001)


@pytest.mark.parametrize(("windows", "sizes"), [(1, [1]), (12, [1] * 12), (24, [2] * 12), (240, [10] * 24)])
def test_neighbouring_windows_count_as_one(windows, sizes):
    assert stretches(windows).tolist() == np.repeat(range(len(sizes)), sizes).tolist()


@pytest.mark.parametrize(("scale", "words"), [(1, "the state crowds"), (10**5, "a few huge states swamp")])
def test_variance_that_typical_states_cannot_make_is_put_down_to_huge_ones(scale, words):
    read = captures(FEATURELESS, 0, 30)
    twins = {f"{name}.twin": captured for name, captured in read.items()}
    read["stream"] = read["stream"].assign(variance=read["stream"].variance * scale)
    assert words in headline(judged("stream", holding(planned("stream"), read | twins)), "stream.width")


def test_a_featureless_stream_supports_nothing():
    outcome = planted(FEATURELESS)
    assert verdicts(outcome) == dict.fromkeys(["first_block", "editor", "anchor", "width"], "refuted") | {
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
        ({"answer_prob": [0.1] * 8 + [0.5]}, "editor", "does not tone its answers down: it raises"),
        ({"first_norm": [1, 10] + [3000] * 7}, "editor", "hardly shrinks the first token's state"),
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


def test_too_few_answers_leave_the_editor_untestable_with_its_norm_shown():
    finding = planted(STRUCTURED, answered=0).findings["stream.editor"]
    assert finding.verdict == "untestable" and finding.estimate == pytest.approx(0.1, abs=0.01)


def test_an_untrained_model_has_no_anchor_and_gets_a_whole_page(run):
    assert not run.failed and not caseback.verify(run.page.parent).problems
    assert run.finding("stream.anchor").verdict == "refuted"
    assert run.capture("stream").tokens.sum() == 4064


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
            "stream", model, holding(planned("stream", tokens=15), {"lens": SILENT, "lens.twin": SILENT})
        ),
    )
    assert set(verdicts(outcome).values()) == {"untestable"}
    assert outcome.findings["stream.first_block"].estimate is not None
    assert "Too little text for a fair count" in render(run.manifest, [outcome])


def test_a_window_is_listed_by_its_own_words(run):
    text = "".join(run.capture("stream").window_text.values)
    assert DEFAULT_TEXT.read_text(encoding="utf-8").startswith(text[:200]) and len(text) >= 200


def test_the_full_plan_reads_thirty_thousand_tokens():
    assert catalogue.make_plan("stream").studies["stream"].settings["tokens"] >= 30_000
