from dataclasses import replace

import judging
import numpy as np
import pytest
import tiny
from judging import headline

import caseback
from caseback import CasebackError
from caseback.report.writing import figures_of
from caseback.store.setup import Shape
from caseback.studies.steering import analyse, capture, design

CONTRAST = {
    "positive": ["It is Paris", "It is Tokyo", "It is Madrid", "It is Washington"],
    "negative": ["It is Monday", "It is Friday", "It is May", "It is June", "It is July"],
    "positive_words": ["France", "Japan"],
    "negative_words": ["day"],
    "prompts": [
        "The capital of",
        "The past tense of",
        "Today it is",
        "Right now the",
        "It is the",
        "The day is",
    ],
}
OTHER = CONTRAST | {"positive": CONTRAST["negative"], "negative": CONTRAST["positive"]}
OTHER["prompts"] = CONTRAST["prompts"][:3]


def own_plan():
    setup = judging.planned("steering", {"contrasts": {"places": CONTRAST, "dates": OTHER}}, band_draws=3)
    claim = setup.claims["steering.sentiment"]
    claims = {f"steering.{name}": claim.model_copy(update={"subject": name}) for name in ("places", "dates")}
    return replace(setup, plan=setup.plan.model_copy(update={"claims": claims}))


@pytest.fixture(scope="module")
def setup():
    return judging.captured("steering", tiny.model("llama"), own_plan())


def test_each_contrast_measures_what_the_public_methods_give(setup):
    model, outcome = tiny.model("llama"), judging.judged("steering", setup)
    direction = caseback.direction(model, CONTRAST["positive"], CONTRAST["negative"])
    slopes = caseback.steer(
        model, CONTRAST["prompts"], direction, ["France", "Japan"], "day", blocks=2
    ).slope.values
    places, dates = outcome.findings.values()
    assert (places.n, dates.n) == (6, 3)
    assert (places.estimate, dates.estimate) == pytest.approx((slopes.mean(), -slopes[:3].mean()), abs=1e-3)
    assert len([chart.to_dict() for chart in figures_of(outcome).values()]) == 8


@pytest.mark.parametrize(
    ("slope", "spreads", "verdict", "words"),
    [
        (5, (1, 1), "supported", "steers the model"),
        (5, (20, 1), "inconclusive", "and random directions reach"),
        (5, (1, 20), "inconclusive", "but those from shuffled labels reach"),
        (0, (1, 1), "inconclusive", "not the rise that the plan asks for"),
        (-5, (1, 1), "refuted", "the wrong way"),
    ],
)
def test_a_planted_slope_must_beat_both_controls(setup, slope, spreads, verdict, words):
    rng, data = np.random.default_rng(0), setup.captures["steering"].copy()
    by_prompt = slope + np.resize([0.5, -1], (data.sizes["prompt"], 1, 1))
    data["log_odds"] = 0 * data.log_odds + by_prompt * data.dose.values
    data["left_out"] = 0 * data.left_out + by_prompt * data.extreme.values
    for name, spread in zip(("random", "shuffled"), spreads, strict=True):
        data[name] = 0 * data[name] + rng.normal(0, spread, (data.sizes["draw"], 1)) * data.extreme.values
    outcome = judging.judged("steering", judging.holding(setup, {"steering": data}))
    finding = outcome.findings["steering.places"]
    assert finding.verdict == verdict
    assert words in headline(outcome, "steering.places")
    assert finding.details["wrong_way"] == {5: 0, 0: 0.5, -5: 1}[slope]
    assert finding.details["rising_from"] == (0 if slope > 0 else None)


def test_a_slope_that_rests_on_one_sentence_has_no_bound_above_zero():
    states = np.zeros((16, 1))
    states[0] = 40
    left_out = np.tile(design.left_out_directions(states, 8).T, (12, 1))
    slope = analyse.mean_slope(np.full(12, 5.0), left_out)
    assert slope.value == pytest.approx(5) and slope.bounds[0] < 0
    assert analyse.mean_slope(np.full(12, 5.0), np.full((12, 8), 5.0)).bounds == (5, 5)


def test_two_blocks_and_a_short_context_are_enough():
    network = tiny.network("gpt2", num_hidden_layers=2, max_position_embeddings=12)
    setup = judging.captured("steering", caseback.load(network, tokenizer=tiny.tokenizer()), own_plan())
    assert judging.judged("steering", setup).findings["steering.places"].details["block"] == 1


def test_the_cost_is_near_the_work_done():
    model, work = tiny.model("llama"), []
    with model.engine.reporting(work.append):
        capture.capture(model, own_plan())
    shape = Shape(model.blocks, model.heads, model.network.unembedding_share)
    assert capture.cost(own_plan(), shape) == pytest.approx(sum(work), rel=0.3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"positive": CONTRAST["positive"][:3]}, "at least 4"),
        ({"negative": CONTRAST["positive"]}, "both positive and negative"),
        ({"negative_words": ["Japan"]}, "both a positive and a negative word"),
        ({"prompts": CONTRAST["positive"]}, "both a prompt and a source"),
        ({"positive_words": []}, "at least 1"),
    ],
)
def test_a_malformed_contrast_is_refused_by_name(changes, message):
    with pytest.raises(CasebackError, match=f"own.*{message}"):
        design.checked({"contrasts": {"own": CONTRAST | changes}})


@pytest.mark.parametrize("doses", [[], [0.0], [-1.0, 1.0], [0.0, 1.0], [-1.0, 0.0, 1.0, 1.0]])
def test_doses_that_make_no_curve_are_refused(doses):
    with pytest.raises(CasebackError, match="doses"):
        design.check_settings({"doses": doses, "window": 32})
