"""Scored generation, controls that keep pairs together, and patching by the token of a reply."""

import numpy as np
import pytest
import tiny
import vl_convert

import caseback
from caseback import CasebackError
from caseback.maths.classifiers import shuffled_labels
from caseback.maths.intervals import proportion
from caseback.maths.repeats import repeated_share
from caseback.methods.behaviour import MOST_REPEATS
from caseback.trials import LogProb, Patch, Site, Trial

PROMPTS = [
    f"{opening} is" for opening in ("The capital of France", "It", "Today it", "Right now it", "The day")
]
PAIR = caseback.Pair(
    "The capital of France is", "The capital of the United States is", "Paris is May", "Tokyo"
)


@pytest.fixture(scope="module")
def model():
    return tiny.model("gpt2")


def towards(model, word):
    return model.network.unembedding.weight.detach().numpy()[model.tokens.encode(word)[0]]


def says_madrid(text):
    return "Madrid" in text


@pytest.fixture(scope="module")
def scored(model):
    """One token cannot loop, and the limit on its loss is wide, so each text is fluent."""
    options = {"doses": [0, 20], "block": 3, "tokens": 1, "control": 2, "most_loss_rise": 20}
    return caseback.generate(model, PROMPTS, towards(model, " Madrid"), score=says_madrid, **options)


def test_a_planted_behaviour_rises_with_the_dose_and_not_under_controls(scored):
    assert scored.rate.values.tolist() == [0, 1] and not scored.control_rate.any()
    assert (scored.low[1].item(), scored.high[1].item()) == proportion([1] * 5).interval
    evidence = caseback.Evidence(scored.behaviour.sel(dose=20), {"random": scored.control.sel(dose=20)})
    assert evidence.labels == PROMPTS and evidence.controls["random"].shape == (2, 5)


@pytest.mark.parametrize(
    ("options", "fault"),
    [({"tokens": 8, "most_loss_rise": 20}, "repeats"), ({"tokens": 1, "most_loss_rise": 0.1}, "loss")],
)
def test_broken_text_that_pleases_the_scorer_does_not_count(model, options, fault):
    got = caseback.generate(
        model, PROMPTS, towards(model, " Madrid"), doses=20, block=3, score=says_madrid, **options
    )
    assert (got.raw_rate.item(), got.fluency.item(), got.rate.item()) == (1, 0, 0)
    assert (got[fault] > got.attrs[f"most_{fault}"]).all()


def test_a_phrase_that_is_said_twice_is_a_loop_and_prose_is_not(gpt2):
    texts = "le petit d'oils, le petit d'oils", "le petit chat de la maison dort sur le toit de la grange"
    looped, prose = (repeated_share(gpt2.tokens.encode(" " + text)) for text in texts)
    assert prose < MOST_REPEATS < looped


def test_the_loss_is_that_of_the_unsteered_model(model, scored):
    wanted = -model.score(PROMPTS, " Madrid")
    np.testing.assert_allclose(scored.loss.sel(dose=20, vector="the direction"), wanted, atol=1e-4)


def test_an_empty_text_is_not_fluent(model):
    ending = model.network.unembedding.weight.detach().numpy()[model.tokens.tokenizer.eos_token_id]
    got = caseback.generate(model, "It is", ending, doses=20, block=3, score=lambda text: True)
    assert got.text.item() == "" and (got.raw_rate.item(), got.rate.item()) == (1, 0)


@pytest.mark.parametrize(("prompts", "items"), [(PROMPTS[:2] * 3, 2), (PROMPTS[:1] * 2, 4)])
def test_an_interval_counts_distinct_prompts_or_the_samples_of_one(model, prompts, items):
    options = {"tokens": 1, "temperature": 1, "samples": 4, "most_loss_rise": 20}
    got = caseback.generate(model, prompts, score=lambda text: 0, **options)
    assert got.high.item() == proportion([0] * items).interval[1]


@pytest.mark.parametrize("score", ["French", lambda text: 2, lambda text: None, lambda text: float("nan")])
def test_a_score_that_gives_no_rate_is_refused(model, score):
    with pytest.raises(CasebackError, match="`score`"):
        caseback.generate(model, "It", tokens=1, score=score)


def test_rates_are_drawn_however_they_are_made_or_narrowed(model, scored):
    projected = caseback.generate(model, "It is", np.ones(32), project=True, tokens=1, score=says_madrid)
    for result, shown in (
        (scored, "2 random directions"),
        (scored.sel(dose=20), "Dose: 20"),
        (projected, "projected out"),
    ):
        svg = vl_convert.vegalite_to_svg(caseback.plot(result).to_dict())
        assert shown in svg and "95% intervals" in svg and "NaN" not in svg and "undefined" not in svg


def test_pairs_are_found_and_only_partners_trade_places(model):
    openings = ["Today", "The capital of France", "Right now it", "The official language", "It", "The day"]
    first, second = ([f"{opening} is {word}" for opening in openings] for word in ("May", "June"))
    options = {"position": slice(None), "shuffles": 8}
    drawn = caseback.direction(model, first, second, **options)
    means = (model.states(side, positions=slice(None)).mean("position").values for side in (first, second))
    differences = (next(means) - next(means)).reshape(6, -1)
    signs = np.linalg.lstsq(differences.T / 6, drawn.values.reshape(8, -1).T)[0]
    np.testing.assert_allclose(abs(signs), 1, atol=1e-2)
    assert drawn.kind == "swapped-pair" and len(np.unique(signs.round(), axis=1).T) > 4
    assert caseback.direction(model, first, second[1:] + second[:1], **options).kind == "shuffled-label"
    assert caseback.direction(model, first, second, paired=False, **options).kind == "shuffled-label"
    with pytest.raises(CasebackError, match="6 positive prompts and 5"):
        caseback.direction(model, first, second[1:], paired=True, **options)


def test_labels_are_shuffled_within_groups_that_each_hold_both():
    labels, groups, rng = np.arange(12) // 6, np.arange(12) % 6, np.random.default_rng(0)
    drawn = np.array([shuffled_labels(labels, groups, rng) for _ in range(8)])
    assert (drawn[:, :6] + drawn[:, 6:] == 1).all() and len(np.unique(drawn, axis=0)) > 4


def test_a_projection_goes_to_the_midpoint_that_a_direction_or_a_probe_keeps(model, tmp_path):
    sides = PROMPTS[:3], ["It was March", "Today was May"]
    middle = sum(model.states(side).mean("prompt") for side in sides) / 2
    probed = caseback.probe(model, [*sides[0], *sides[1]], [1, 1, 1, 0, 0]).direction
    for found in (caseback.direction(model, *sides), probed):
        caseback.save_direction(found.sel(depth=2), tmp_path / "one")
        one = caseback.load_direction(tmp_path / "one", model)
        held = model.edited(caseback.projection_edits(model, one)).states(PROMPTS)
        np.testing.assert_allclose((held - middle) @ one.drop_vars("depth"), 0, atol=1e-3 * float(one @ one))
    assert caseback.project_out(model, "It is", one.values, "May", "June", control=0).to == "zero"
    with pytest.raises(CasebackError, match="no midpoint"):
        caseback.projection_edits(model, one.values, to="midpoint")


def test_each_token_of_a_reply_gets_its_own_patch(model):
    got = caseback.patch_reply(model, PAIR, "mlp", blocks=1)
    reply = model.tokens.encode(" Paris is May")
    for step, token in enumerate(reply):
        source, target = (
            model.prompt(model.prompt(text).ids + reply[:step]) for text in (PAIR.source, PAIR.target)
        )
        trials = [Trial(target, LogProb([token]), edits) for edits in ([], Patch(Site("mlp", 1), -1, source))]
        (before,), (after,) = model.run(trials)
        assert got.effect[0, 0, step].item() == pytest.approx((after - before).item(), abs=1e-4)
    assert got.token.values.tolist() == [[" Paris", " is", " May"]]


def test_a_patch_of_the_prompt_is_divided_among_the_reply_s_tokens_beside_random_pushes():
    model = tiny.model("llama")
    pairs = [
        caseback.Pair("It France is", "It Japan is", reply, "Tokyo") for reply in ("Paris is May", "Paris")
    ]
    # After the last block, a patch of the prompt gives the reply's first token, and reaches no other.
    got = caseback.patch_reply(model, pairs, position=[1, 2], blocks=[0, 3], control=2)
    np.testing.assert_allclose(got.recovery.sel(block=3)[1, 0], 1, atol=1e-3)
    np.testing.assert_allclose(got.effect.sel(block=3)[0, 1:], 0, atol=1e-4)
    assert abs(got.effect[0, 0, 1:]).min() > 1e-3 and got.effect[1, :, 1:].isnull().all()
    assert (abs(got.control - got.effect).sel(block=3, position=0) > 1e-2).all()
    svg = vl_convert.vegalite_to_svg(caseback.plot(got.isel(pair=0)).to_dict())
    assert "Token of the reply" in svg and "2 ·May" in svg
