"""Each method takes features as its site, and gives what plain hooks or the model's own parts give."""

import dictionaries
import numpy as np
import plain_torch
import pytest
import tiny
import torch
import xarray as xr

import caseback
from caseback import CasebackError, CasebackWarning
from caseback.trials import ALL, Add, Site

PAIRS = [
    caseback.Pair("It is May the day", "It is June the day", " Paris", " Tokyo"),
    caseback.Pair("It is July the day", "It is April the day", " Paris is", " Tokyo"),
    caseback.Pair("It is March the day", "It is Spain the day", " Madrid", " Tokyo is"),
]
PROMPTS = [pair.source for pair in PAIRS]


@pytest.fixture(scope="module")
def model():
    return tiny.model("llama")


@pytest.fixture(scope="module")
def features(model, tmp_path_factory):
    """A top-k dictionary of normalised states at depth 2, which reconstructs nothing."""
    return dictionaries.loaded(tmp_path_factory.mktemp("dictionary"), model, "layer norm")


def as_neurons(model):
    """Block 1's neurons, so that the site "neuron" is an oracle for every option."""
    count = model.network.units("neuron")
    return caseback.wrap_features(model, ("neuron", 1), torch.clone, np.eye(count), check=False)


def test_states_are_the_encoder_s_and_are_labelled_by_token(model, features):
    found = model.states(["It is May", "It"], features, ALL)
    ids = model.prompt("It is May").ids
    wanted = features.coder.encoder(plain_torch.values(model.network.module, ids, "state", 1))
    np.testing.assert_allclose(found[0], wanted, atol=1e-4)
    assert found.token.values[0, -2:].tolist() == [" is", " May"] and found.token.values[1, -1] == ""
    assert np.isnan(found[1, -1]).all()
    states = model.states(PROMPTS)
    assert "token" not in caseback.steer(model, "It", states[0] - states[1], " Paris", " Tokyo").coords
    assert model.states(PROMPTS, features).dims == ("prompt", "feature")
    assert model.states(["It is May", "It is"], "head").token.values.tolist() == [" May", " is"]


def test_a_patch_and_an_ablation_equal_a_hook_that_keeps_the_error(model, features):
    network, coder, pair = model.network.module, features.coder, PAIRS[0]
    source, target = (model.prompt(text).ids for text in (pair.source, pair.target))
    paris, tokyo = (model.tokens.encode(word) for word in (" Paris", " Tokyo"))
    donated = coder.encoder(plain_torch.values(network, source, "state", 1))

    def hooked(ids, index, values):
        def change(states):
            before = coder.encoder(states)
            after = before.clone()
            after[1:, index] = values[1:, index]
            states += coder.decode(after, states) - coder.decode(before, states)

        scores = [plain_torch.score(network, ids, answer, "state", 1, change) for answer in (paris, tokyo)]
        return scores[0] - scores[1]

    patched = caseback.patch(model, pair, features).logit_diff[0]
    ablated = caseback.ablate(model, pair, features)
    assert ablated.cost.std() > 0.01
    np.testing.assert_allclose(patched, [hooked(target, i, donated) for i in range(48)], atol=1e-4)
    np.testing.assert_allclose(
        ablated.logit_diff[0], [hooked(source, i, 0 * donated) for i in range(48)], atol=1e-4
    )


def test_features_are_read_and_patched_under_the_edits_that_are_in_force(model):
    edited = model.edited(Add(Site("state", 1), -1, np.linspace(-2, 2, 32)))
    found = caseback.patch(edited, PAIRS, as_neurons(edited), units=[7, 2]).logit_diff
    wanted = caseback.patch(edited, PAIRS, "neuron", blocks=1, units=[7, 2]).logit_diff[:, 0]
    np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_only_the_features_that_change_take_a_run(model, features, monkeypatch):
    edited, run = [], model.engine.run
    monkeypatch.setattr(model.engine, "run", lambda ts: run(edited.append(bool(t.edits)) or t for t in ts))
    result = caseback.patch(model, PAIRS[0], features, position=-1)
    active = (model.states([PAIRS[0].source, PAIRS[0].target], features) > 0).any("prompt")
    assert sum(edited) == active.sum() < 11 and model.engine.name == "fast"
    assert (result.recovery[0, ~active.values] == 0).all()


@pytest.mark.parametrize(
    "options",
    [{}, {"position": -1}, {"position": slice(-2, None)}, {"metric": lambda logits, pair: logits[5]}],
    ids=lambda options: ", ".join(options),
)
def test_patching_neurons_as_features_is_patching_neurons(model, options):
    wanted = caseback.patch(model, PAIRS, "neuron", blocks=1, units=[7, 2], **options).isel(
        block=0, drop=True
    )
    found = caseback.patch(model, PAIRS, as_neurons(model), units=[7, 2], **options)
    xr.testing.assert_allclose(found, wanted.rename(neuron="feature"), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("to", ["zero", "mean", "mean_by_position", "resample"])
@pytest.mark.parametrize("given", [PAIRS, PROMPTS], ids=["pairs", "prompts"])
def test_ablating_neurons_as_features_is_ablating_neurons(model, given, to):
    wanted = caseback.ablate(model, given, "neuron", sets={"two": [(1, 7), (1, 2)]}, to=to)
    found = caseback.ablate(model, given, as_neurons(model), sets={"two": [7, 2]}, to=to)
    assert abs(found.cost).max() > 1e-3
    xr.testing.assert_allclose(found, wanted, atol=1e-4)


def test_keeping_some_features_ablates_the_rest(model, features):
    kept = caseback.ablate(model, PAIRS, features, keep=range(10))
    rest = caseback.ablate(model, PAIRS, features, sets=[range(10, 48)])
    np.testing.assert_allclose(kept.cost, rest.cost[:, 0], atol=1e-5)
    assert kept.control.shape == (3, 5)
    assert (caseback.ablate(model, PAIRS, features, keep=range(48), controls=0).cost == 0).all()


def test_random_controls_are_other_features_that_are_active(model, features):
    active = np.flatnonzero(model.states(PROMPTS[0], features)[0])
    options = {"answers": " Paris", "positions": -1}
    result = caseback.ablate(model, PROMPTS[0], features, sets=[active[:1]], controls=12, **options)
    others = caseback.ablate(model, PROMPTS[0], features, units=active[1:], **options).loss.values
    assert np.abs(result.control.values.reshape(-1, 1) - others).min(1).max() < 1e-5
    with pytest.warns(CasebackWarning, match="changes none of these features"):
        caseback.ablate(model, PROMPTS[0], features, units=np.setdiff1d(range(48), active), **options)


@pytest.mark.parametrize("family", ["llama", "gpt2", pytest.param("lfm2", marks=pytest.mark.slow)])
def test_attributions_of_an_exact_dictionary_sum_to_its_site_s(family):
    model = tiny.model(family)
    found = caseback.attribute(model, PAIRS, dictionaries.exact(model, ("state", 2)), steps=2)
    wanted = caseback.attribute(model, PAIRS, "state", steps=2).sel(depth=2)
    assert float(found.sum()) == pytest.approx(float(wanted), abs=1e-4)


def test_attributions_to_neurons_as_features_are_the_neurons(model):
    wanted = caseback.attribute(model, PAIRS, "neuron", steps=2).sel(block=1)
    np.testing.assert_allclose(
        caseback.attribute(model, PAIRS, as_neurons(model), steps=2), wanted, atol=1e-5
    )


def test_contexts_are_those_of_the_same_neurons_but_never_inactive(model):
    options = {"tokens": 300, "top": 3}
    wanted = caseback.top_contexts(model, [(1, 4), (1, 9)], **options)
    found = caseback.top_contexts(model, [4, 9], site=as_neurons(model), **options)
    np.testing.assert_array_equal(found.text, wanted.text)
    dead = caseback.wrap_features(model, ("state", 1), torch.zeros_like, np.eye(32), check=False)
    peaks = caseback.top_contexts(model, 4, site=dead, **options).peak
    assert peaks.sel(sample="top").isnull().all() and (peaks.sel(sample="random") == 0).all()


def test_a_feature_steers_at_its_own_block(model, features):
    words = " Paris", " Tokyo"
    found = caseback.steer(model, PROMPTS, features.direction(7), *words, control=2)
    wanted = caseback.steer(model, PROMPTS, features.decoder[7], *words, blocks=1, control=2)
    np.testing.assert_allclose(found.log_odds, wanted.log_odds, atol=1e-5)
    assert caseback.steer(model, PROMPTS, features.direction([7, 8]), *words).slope.shape == (3, 2, 1)
    assert caseback.generate(model, PROMPTS[0], features.direction(7), tokens=2).block == 1


@pytest.mark.parametrize(
    ("engine", "dtype"), [("batched", "float32"), ("reference", "float32"), ("fast", "bfloat16")]
)
def test_a_transcoder_gives_the_same_on_every_engine_and_in_bfloat16(model, engine, dtype, tmp_path):
    other = caseback.load(tiny.network("llama").to(getattr(torch, dtype)), tiny.tokenizer(), engine=engine)
    found, wanted = (
        caseback.ablate(own, PAIRS, dictionaries.loaded(tmp_path, own, "transcoder"), sets=[range(20)]).cost
        for own in (other, model)
    )
    np.testing.assert_allclose(
        found, wanted, atol=1e-4 if dtype == "float32" else 0.05 * abs(wanted).max().item()
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, f: caseback.patch(m, PAIRS, f, blocks=1), "Leave out `blocks`"),
        (lambda m, f: caseback.patch(m, PAIRS, f, units=48), "from 0 to 47"),
        (lambda m, f: caseback.ablate(m, PAIRS, f, sets=[3, 4]), "lists of one or more features"),
        (lambda m, f: caseback.ablate(m, PAIRS, f, sets=[[(1, 3)]]), "whole numbers"),
        (lambda m, f: caseback.ablate(m, PAIRS, f, keep={3: -1}), "as a list"),
        (lambda m, f: caseback.top_contexts(m, f), "site=features"),
        (lambda m, f: caseback.steer(m, PROMPTS, f, " Paris", " Tokyo"), r"features\.direction"),
        (lambda m, f: as_neurons(m).direction(0), "not directions in the stream"),
        (lambda m, f: caseback.load_features(m, "folder"), "and then its model"),
    ],
)
def test_a_mistake_gets_its_remedy(model, features, call, message):
    with pytest.raises(CasebackError, match=message):
        call(model, features)


def test_each_result_is_drawn_as_what_it_is(model, features):
    def heading(result):
        return str(caseback.plot(result).to_dict(validate=False)["title"])

    assert "largest 20 of 48 features" in heading(caseback.patch(model, PAIRS, features))
    assert "with features set to zero" in heading(caseback.ablate(model, PAIRS, features, units=range(9)))
    assert "activation at each token" in heading(model.states(PROMPTS, features, ALL).sel(feature=[1, 2]))
    assert "largest 20 of 192 neurons" in heading(model.states(PROMPTS, "neuron", ALL))
    assert "Norm of the" in heading(model.states(PROMPTS[0], "head", ALL))
