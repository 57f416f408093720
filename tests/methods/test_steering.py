from unittest import mock

import numpy as np
import pytest
import tiny
import xarray as xr

import caseback
from caseback import CasebackError
from caseback.methods.directions import carrying, word_states
from caseback.methods.steer import steered_loss
from caseback.model.reading import ask, scoring
from caseback.trials import ALL, Add, Patch, Replace, Site

GOOD, BAD = ["It is Paris", "Today it is Monday"], ["It is Tokyo", "Right now it is March"]
PROMPTS = ["The capital of France is", "Yesterday we learned that the capital of Spain is"]


@pytest.fixture(scope="module")
def model():
    return tiny.model("gpt2")


@pytest.fixture(scope="module")
def direction(model):
    return caseback.direction(model, GOOD, BAD)


def test_a_direction_is_the_difference_of_states_taken_alone(model, direction):
    good, bad = (np.mean([model.states(text).values[0] for text in side], axis=0) for side in (GOOD, BAD))
    assert direction.dims == ("depth", "width")
    np.testing.assert_allclose(direction, good - bad, atol=1e-4)


def test_swapping_the_sets_negates_the_direction(model, direction):
    xr.testing.assert_equal(caseback.direction(model, BAD, GOOD), -direction)


def test_a_word_is_read_at_its_last_token_wherever_it_stands(model):
    held = word_states(model, [carrying(model, "It is {} today, {really}", "zebra")])
    np.testing.assert_allclose(held, model.states("It is zebra"), atol=1e-4)


@pytest.mark.parametrize("words", [(["Paris", "Madrid"], ["Tokyo"]), (["42", "Paris"], ["17"])])
def test_log_odds_are_those_of_whole_words_under_the_stated_edit(model, direction, words):
    got = caseback.steer(model, PROMPTS, direction, *words, doses=[0, 0.5], blocks=1)
    vector = direction.sel(depth=2).values
    edit = Add(Site("state", 2), slice(-1, None), 0.5 * got.norm.item() * vector / np.linalg.norm(vector))
    plain = tiny.model("gpt2", "reference")
    for prompt in PROMPTS:
        for dose, edits in ((0, []), (0.5, [edit])):
            good, bad = (
                sum(
                    np.exp(read.sum())
                    for (read,) in plain.run(scoring(q, edits) for q in ask(plain, prompt, side))
                )
                for side in words
            )
            assert got.log_odds.sel(prompt=prompt, dose=dose).item() == pytest.approx(
                np.log(good / bad), abs=1e-3
            )
    np.testing.assert_allclose(got.slope, 2 * got.log_odds.diff("dose").squeeze("dose"))


def test_more_prompts_take_no_more_calls_of_the_engine(model, direction):
    calls = []
    for prompts in (PROMPTS[:1], PROMPTS + GOOD + BAD):
        with mock.patch.object(type(model), "run", autospec=True, side_effect=type(model).run) as run:
            caseback.steer(model, prompts, direction, "Paris", "Tokyo", blocks=1)
        calls.append(run.call_count)
    assert calls[0] == calls[1] > 0


def test_a_dose_of_one_is_about_as_long_as_a_state(model, direction):
    norms = caseback.steer(model, "It", direction, "Paris", "Tokyo").norm
    typical = np.median(np.linalg.norm(model.states(PROMPTS[1], positions=ALL)[0], axis=-1), axis=0)
    np.testing.assert_allclose(norms, typical[1:], rtol=0.3)


def test_a_planted_direction_raises_its_word_and_further_axes_are_kept(model):
    rows = model.network.unembedding.weight.detach().numpy()
    toward = rows[model.tokens.encode(" Paris")[0]] - rows[model.tokens.encode(" Tokyo")[0]]
    both = xr.DataArray([toward, -toward], {"way": ["to", "from"]}, ("way", "width"))
    slope = caseback.steer(model, PROMPTS, both, "Paris", "Tokyo", blocks=3).slope
    assert slope.dims == ("prompt", "way", "block")
    assert (slope.sel(way="to") > 1).all()
    np.testing.assert_allclose(slope.sel(way="from"), -slope.sel(way="to"), atol=1e-3)


def test_dose_zero_costs_nothing_on_text(model, direction):
    window = model.prompt("The capital of France is Paris")
    loss = steered_loss(model, [window], direction, doses=[0, 1], blocks=0).values.ravel()
    plain = -model.score("The capital", " of France is Paris").item() / 4
    assert loss[0] == pytest.approx(plain, abs=1e-4)
    assert loss[1] != pytest.approx(plain, abs=1e-3)


def test_a_single_generated_token_is_steered_and_dose_zero_is_not(model):
    row = model.network.unembedding.weight.detach().numpy()[model.tokens.encode(" Madrid")[0]]
    texts = caseback.generate(model, PROMPTS, row, doses=[0, 20], block=3, tokens=1)
    plain = caseback.generate(model, PROMPTS, tokens=1).values.tolist()
    assert texts.sel(dose=20).values.tolist() == [" Madrid"] * 2 != plain
    assert texts.sel(dose=0).values.tolist() == plain


def test_generation_is_the_models_own_greedy_text_for_each_row_alone(model):
    for prompt, text in zip(PROMPTS, caseback.generate(model, PROMPTS, tokens=6).values, strict=True):
        ids = model.network.row(model.prompt(prompt).ids)
        generated = model.network.module.generate(ids, max_new_tokens=6, do_sample=False, pad_token_id=0)
        assert text == model.tokens.text(generated[0, ids.shape[1] :].tolist())


@pytest.mark.parametrize(
    "family",
    [
        name if name in ("gpt2", "gemma2", "phi3") else pytest.param(name, marks=pytest.mark.slow)
        for name in tiny.FAMILIES
    ],
)
def test_cached_generation_equals_running_every_step_from_scratch(family):
    fast = tiny.model(family)
    vector = np.random.default_rng(0).normal(size=fast.states("It").sizes["width"])
    edits = [Add(Site("state", 1), 1, vector), Replace(Site("state", 2), slice(6, 7), vector)]
    got, expected = (
        caseback.generate(model, PROMPTS[0], vector, doses=[0, 0.5], edits=edits, tokens=9)
        for model in (fast, tiny.model(family, "reference"))
    )
    assert got.values.tolist() == expected.values.tolist()
    assert got.values[0, 0] != got.values[0, 1]


def test_each_token_runs_once(model):
    work = []
    with model.engine.reporting(work.append):
        caseback.generate(model, PROMPTS[0], tokens=10)
    assert sum(work) == 5 + 9


def test_generation_under_a_patch_of_the_whole_prompt_follows_the_source(model):
    source = "The capital of Japan is"
    patch = Patch(Site("state", 0), range(5), model.prompt(source))
    got = caseback.generate(model, PROMPTS[0], edits=[patch], tokens=5).item()
    assert got == caseback.generate(model, source, tokens=5).item()
    assert got != caseback.generate(model, PROMPTS[0], tokens=5).item()


def test_generation_stops_at_the_end_of_text(model):
    row = model.network.unembedding.weight.detach().numpy()[model.tokens.tokenizer.eos_token_id]
    assert caseback.generate(model, PROMPTS[0], row, doses=20, block=3).item() == ""


def test_the_methods_work_inside_a_chat_template():
    tokenizer = tiny.tokenizer()
    tokenizer.chat_template = "Q: {{ messages[0].content }}\nA:"
    chat, plain = caseback.load(tiny.network("llama"), tokenizer=tokenizer, chat=True), tiny.model("llama")
    good, bad, prompts = ([f"Q: {text}\nA:" for text in texts] for texts in (GOOD, BAD, PROMPTS))
    direction = caseback.direction(chat, GOOD, BAD)
    np.testing.assert_allclose(direction, caseback.direction(plain, good, bad), atol=1e-4)
    for method, arguments in ((caseback.steer, (" Paris", " Tokyo")), (caseback.generate, ())):
        got = method(chat, PROMPTS, direction, *arguments).drop_vars("prompt")
        xr.testing.assert_allclose(got, method(plain, prompts, direction, *arguments).drop_vars("prompt"))
    held = word_states(chat, [carrying(chat, "It is {}", "May")])
    np.testing.assert_allclose(held, plain.states("Q: It is May"), atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"blocks": 4}, "Choose from 0 to 3"),
        ({"blocks": []}, "Choose from 0 to 3"),
        ({"doses": [0, float("nan")]}, "finite"),
        ({"direction": np.zeros(32)}, "zero or not finite at block 0"),
        ({"direction": np.ones(31)}, "width of 32"),
        ({"direction": np.ones((3, 32))}, "a model of 2 blocks"),
        ({"negative": "Paris"}, "none that is both"),
        ({"positive": []}, "at least one positive"),
    ],
)
def test_bad_steering_is_refused(model, direction, changes, message):
    with pytest.raises(CasebackError, match=message):
        caseback.steer(
            model, PROMPTS, **{"direction": direction, "positive": "Paris", "negative": "Tokyo"} | changes
        )


def test_nothing_to_measure_and_too_much_to_generate_are_refused(model):
    with pytest.raises(CasebackError, match="are the same"):
        caseback.direction(model, GOOD, GOOD[::-1])
    with pytest.raises(CasebackError, match=r"has 5 tokens and is to get 600 more.*at most 512"):
        caseback.generate(model, PROMPTS[0], tokens=600)
    with pytest.raises(CasebackError, match="from 1 up"):
        caseback.generate(model, PROMPTS[0], tokens=0)
