import numpy as np
import pytest
import tiny
from judging import captured, headline, holding, judged, planned
from planted_cycles import BLOCKS, NOTES, STEP, WIDTH, about, notes, ring, with_face

from caseback.clocks import cycles
from caseback.clocks.face import Face
from caseback.maths import circles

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


def test_the_band_of_the_share_holds_its_value_and_widens_with_noise():
    def band(means):
        shares = outcome_of(means).analysis.tables.faces["notes"].shares
        of_model = shares[shares.series == "model"]
        assert ((of_model.low < of_model.share) & (of_model.share < of_model.high)).all()
        assert shares[shares.series != "model"].low.isna().all()
        return (of_model.high - of_model.low).median()

    assert 3 * band(RING) < band(RING / 30)


def with_depths(means, seed):
    """The finding, when each depth has its own `means` [depth, value, width] in every wording."""
    setup = with_face(notes("faces"), 0 * RING, seed=seed)
    faces = setup.captures["faces"]
    state = faces.state + means.swapaxes(0, 1)[faces.start.values].astype(np.float32)
    return judged("faces", holding(setup, {"faces": faces.assign(state=state)})).findings["faces.notes"]


def test_a_ring_is_found_at_whatever_depth_it_is():
    means = np.random.default_rng(0).standard_normal((BLOCKS + 1, 7, WIDTH))
    means[5] = RING
    finding = with_depths(means, seed=0)
    assert (finding.verdict, finding.depth) == ("supported", 5)


def test_the_best_of_many_depths_of_noise_does_not_beat_other_orders():
    """Taken as the only depth, the best of 19 would pass in three runs of five."""
    rng = np.random.default_rng(0)
    findings = [with_depths(rng.standard_normal((BLOCKS + 1, 7, WIDTH)), seed) for seed in range(10)]
    assert sum(finding.controls["relabelings"].beaten for finding in findings) <= 2


def test_the_other_studies_face_has_only_the_wordings_that_are_answered():
    table = cycles.items(notes("faces"), [0])
    faces = with_face(notes("faces"), RING, correct=table.synonym < 5).captures["faces"]
    assert set(Face.of(faces, "notes").table.synonym) == set(range(5))


def test_a_line_is_ordered_and_not_called_a_ring():
    straight = outcome_of(np.outer(np.arange(7), np.eye(WIDTH)[0])).findings["faces.notes"]
    assert straight.estimate > 0.6 and straight.details["ring"] is False
    # Seven values on a line do not beat their relabelings, and twelve do.
    setup = about("faces", {"letters": NOTES | {"values": list("abcdefghijkl")}})
    outcome = judged("faces", with_face(setup, np.tri(12, WIDTH)))
    assert "more along a line than round a ring" in headline(outcome, "faces.letters")


def test_gaussian_vectors_have_fitted_angles_near_the_ideal_and_are_not_supported():
    findings = [
        outcome_of(np.random.default_rng([seed, 1]).standard_normal((7, 960)), seed=seed).findings[
            "faces.notes"
        ]
        for seed in range(3)
    ]
    assert {finding.verdict for finding in findings} == {"inconclusive"}
    assert max(finding.details["fitted_error"] for finding in findings) < 8
    assert min(finding.details["held_out_error"] for finding in findings) > 60


def test_a_ring_in_another_order_is_not_supported():
    assert outcome_of(RING[[0, 3, 6, 2, 5, 1, 4]]).findings["faces.notes"].verdict == "inconclusive"


def test_a_ring_that_the_twin_has_too_is_not_supported():
    finding = outcome_of(RING, twin_means=RING).findings["faces.notes"]
    assert finding.verdict == "inconclusive"
    assert finding.controls["relabelings"].beaten and not finding.controls["twin"].beaten


def test_an_untrained_models_hours_in_digits_are_not_supported():
    hours = planned("faces").stimuli["cycles"]["hours"]
    setup = about("faces", {"hours": hours | {"formats": hours["formats"][:1]}})
    for family in ("llama", "qwen3"):
        finding = judged("faces", captured("faces", tiny.model(family), setup)).findings["faces.hours"]
        assert finding.verdict == "inconclusive" and not finding.controls["twin"].beaten


@pytest.mark.slow
def test_smollm2_360m_has_faces_for_days_and_months(smollm2_360m):
    built_in = planned("faces").stimuli["cycles"]
    setup = about("faces", {name: built_in[name] for name in ("days", "months")})
    measured = captured("faces", smollm2_360m, setup)
    assert [f.verdict for f in judged("faces", measured).findings.values()] == ["supported"] * 2
    # The months are nearer a line at some lower depths, and one of those can be chosen.
    for name in ("days", "months"):
        assert circles.is_ring(Face.whole(measured.captures["faces"], name).means[28])
