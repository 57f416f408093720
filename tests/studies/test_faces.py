import numpy as np
import pytest
import tiny
from judging import captured, headline, holding, judged, planned
from planted_cycles import BLOCKS, JUDGED, NOTES, STEP, WIDTH, about, notes, ring, with_face

from caseback.clocks import cycles, questions
from caseback.clocks.face import Face
from caseback.maths import circles
from caseback.methods.lens import read_out
from caseback.studies.faces import capture

RING = ring(STEP * np.arange(7))


def outcome_of(means, **options):
    return judged("faces", with_face(notes("faces"), means, **options))


def test_a_ring_is_supported_and_its_angles_are_recovered():
    planted = STEP * np.arange(7) + np.radians([8, -8, 0, 0, 0, 0, 0])
    outcome = outcome_of(ring(planted))
    finding = outcome.findings["faces.notes"]
    assert (finding.verdict, finding.p) == ("supported", pytest.approx(1 / 360))
    assert "lie on a ring" in headline(outcome, finding.id)
    angles = outcome.analysis.tables.faces["notes"].angles.query("network == 'model'")
    assert angles.depth.min() == 1
    found = np.radians(angles[angles.depth == finding.depth].fitted)
    assert np.degrees(np.abs(circles.wrap(found - planted))).max() < 3


def with_depths(means, read_from):
    """The finding, when each depth has its own `means` [depth, value, width] in every wording."""
    setup = with_face(notes("faces"), 0 * RING)
    faces = setup.captures["faces"]
    state = faces.state + means.swapaxes(0, 1)[faces.start.values].astype(np.float32)
    faces = faces.assign(state=state, read_from=0 * faces.read_from + read_from)
    return judged("faces", holding(setup, {"faces": faces})).findings["faces.notes"]


@pytest.mark.parametrize(("read_from", "depth"), [(5, 5), (9, 9), (capture.UNREAD, JUDGED)])
def test_a_ring_counts_only_where_the_answer_is_read(read_from, depth):
    means = np.random.default_rng(0).standard_normal((BLOCKS + 1, 7, WIDTH))
    means[5] = RING
    finding = with_depths(means, read_from)
    assert (finding.depth, finding.details["by_lens"]) == (depth, read_from > 0)
    assert (finding.verdict == "supported") == (depth == 5)


def test_a_clock_that_tightens_in_the_last_third_says_so():
    means = np.random.default_rng(0).standard_normal((BLOCKS + 1, 7, WIDTH))
    means[13:] = RING
    details = with_depths(means, 13).details
    assert details["late_error"] < 1 and details["early_error"] > 60


def test_the_lens_and_the_embeddings_are_the_model_s_own():
    model, setup = tiny.model("llama"), about("faces", {"notes": NOTES}, wordings=1)
    table = cycles.items(setup, [0])
    asked = questions.tokenised(model, table)
    states = model.states([question.prompt for question in asked]).values
    tops = read_out(model, states)["top_id"][..., 0]
    found = capture._read_from(
        model, table.assign(kept=True, correct=table.start > 0), states, list(tops[:, -1])
    )
    first_of_the_last_run = [max(np.flatnonzero(row != row[-1]), default=0) + 1 for row in tops]
    assert found.tolist() == [capture.UNREAD, *first_of_the_last_run[1:]]
    faces = captured("faces", model, setup).captures["faces"]
    rows = model.network.module.get_input_embeddings().weight[list(asked[0].answers["fa"])]
    np.testing.assert_allclose(faces.embedding[3], rows.detach().mean(0), atol=1e-6)


def test_a_ring_in_the_embeddings_alone_is_shown_and_not_counted():
    noise = np.random.default_rng(0).standard_normal((7, WIDTH))
    finding = outcome_of(noise, twin_means=RING).findings["faces.notes"]  # The twin's serve as embeddings.
    assert finding.details["embedded"] == pytest.approx(1) and finding.details["embedded_closure"] > 0
    assert finding.verdict != "supported"


def test_the_other_studies_face_has_only_the_wordings_that_are_answered():
    table = cycles.items(notes("faces"), [0])
    faces = with_face(notes("faces"), RING, correct=table.synonym < 5).captures["faces"]
    assert set(Face.of(faces, "notes").table.synonym) == set(range(5))


@pytest.mark.parametrize(("wordings", "verdict"), [(12, "refuted"), (4, "inconclusive")])
def test_a_line_beats_other_orders_and_is_no_ring(wordings, verdict):
    setup = about("faces", {"letters": NOTES | {"values": list("abcdefghijkl")}})
    outcome = judged("faces", with_face(setup, np.tri(12, WIDTH), correct=np.arange(144) // 12 < wordings))
    finding = outcome.findings["faces.letters"]
    assert finding.verdict == verdict and finding.controls["relabelings"].beaten
    words = "more along a line" if verdict == "refuted" else "not shown to close into a ring"
    assert words in headline(outcome, finding.id)


def test_gaussian_vectors_have_fitted_angles_near_the_ideal_and_are_not_supported():
    findings = [
        outcome_of(np.random.default_rng([seed, 1]).standard_normal((7, 960)), seed=seed).findings[
            "faces.notes"
        ]
        for seed in range(3)
    ]
    assert "supported" not in {finding.verdict for finding in findings}
    assert max(finding.details["fitted_error"] for finding in findings) < 8
    assert min(finding.details["held_out_error"] for finding in findings) > 60


def test_a_ring_in_another_order_is_not_supported():
    assert outcome_of(RING[[0, 3, 6, 2, 5, 1, 4]]).findings["faces.notes"].verdict != "supported"


def test_a_ring_that_the_twin_has_too_is_not_supported():
    finding = outcome_of(RING, twin_means=RING).findings["faces.notes"]
    assert finding.verdict == "inconclusive"
    assert finding.controls["relabelings"].beaten and not finding.controls["twin"].beaten


def test_an_untrained_models_hours_in_digits_are_not_supported():
    hours = planned("faces").stimuli["cycles"]["hours"]
    setup = about("faces", {"hours": hours | {"formats": hours["formats"][:1]}})
    for family in ("llama", "qwen3"):
        finding = judged("faces", captured("faces", tiny.model(family), setup)).findings["faces.hours"]
        assert finding.verdict == "untestable" and not finding.controls["twin"].beaten


@pytest.mark.slow
def test_smollm2_360m_keeps_days_and_months_in_order_where_it_answers(smollm2_360m):
    built_in = planned("faces").stimuli["cycles"]
    setup = about("faces", {name: built_in[name] for name in ("days", "months")}, wordings=6)
    for finding in judged("faces", captured("faces", smollm2_360m, setup)).findings.values():
        assert finding.controls["relabelings"].beaten and finding.controls["twin"].beaten
        assert finding.details["by_lens"] and finding.depth > 2 * smollm2_360m.blocks / 3


def test_a_ring_whose_values_have_much_of_their_own_is_seldom_refuted_and_a_line_is():
    def verdict(layout, seed):
        offsets = np.random.default_rng(seed).normal(size=layout.shape) * np.sqrt(layout.var(0).mean())
        setup = with_face(notes("faces"), layout + offsets * (0.8 if layout is RING else 0.1))
        return judged("faces", setup).findings["faces.notes"].verdict

    assert [verdict(RING, seed) for seed in range(8)].count("refuted") <= 1
    assert verdict(ring(STEP * np.arange(7) / 20), 0) == "refuted"


def test_a_face_counts_its_wordings_and_asks_for_no_more_than_there_are():
    measured = outcome_of(RING).analysis.measurements["faces.notes"]
    assert (measured.n, measured.most) == (12, {"faces.settings.wordings": 12})
