"""The audit favours a dictionary that was planted, and no impostor."""

from itertools import pairwise

import dictionaries
import numpy as np
import plain_torch
import pytest
import tiny
import torch

import caseback
from caseback import CasebackError
from caseback.methods.corpus import windows
from caseback.methods.features import carrying
from caseback.methods.pairs import aligned

TEXT = {"tokens": 400, "window": 32}
# Each pair differs in one token, and the tokens before it keep the pairs' prompts apart.
PAIRS = [
    caseback.Pair(f"{day} It is May", f"{day} It is June", " Paris", " Tokyo")
    for day in [
        f"{a} {b}" for a in ("Today", "later", "now", "past") for b in ("day", "month", "the", "of", "it")
    ]
]


@pytest.fixture(scope="module")
def model():
    return tiny.model("llama")


def planted(model, gain=1.0):
    """At the embeddings, feature 0 is all that tells May from June."""
    may, june = torch.tensor(model.states(["It is May", "It is June"]).values[:, 0])
    axes = torch.linalg.qr(torch.column_stack([may - june, dictionaries.drawn(32, 31)])).Q
    return caseback.wrap_features(model, ("state", 0), lambda x: x @ axes, gain * axes.T, check=False)


@pytest.fixture(scope="module")
def audit(model):
    return caseback.audit_features(model, planted(model), PAIRS, sizes=[1, 2], **TEXT)


def test_a_planted_feature_beats_the_rivals_that_know_nothing_of_the_task(audit):
    assert audit.chosen[0] == 0 and audit.sizes["pair"] == 10
    np.testing.assert_allclose(audit.carried.sel(basis="features", size=1), audit.whole_site, atol=1e-3)
    assert float(audit.whole_site.mean()) == pytest.approx(1, abs=1e-3)
    assert audit.verdict.to_series().to_dict() == {
        "neurons": "better",
        "principal components": "better",
        "probe": "unclear",
        "random dictionary": "better",
    }


@pytest.mark.parametrize("impostor", ["random axes", "too loud"])
def test_an_impostor_loses_to_the_probe_and_does_not_beat_neurons(model, impostor):
    features = (
        dictionaries.exact(model, ("state", 0)) if impostor == "random axes" else planted(model, gain=30)
    )
    verdict = caseback.audit_features(model, features, PAIRS, sizes=[1, 2], **TEXT).verdict
    assert verdict.sel(rival="probe") == "worse" and verdict.sel(rival="neurons") != "better"


def test_the_measures_on_text_equal_those_of_plain_hooks(model, tmp_path):
    tensors = dictionaries.fitted(dictionaries.text_values("llama", ("state", 2)), 10)
    features = caseback.load_features(dictionaries.sae_lens(tmp_path, tensors=tensors), model, check=False)
    text = "The capital of France is Paris. Today it is Monday, and the month is May. " * 4
    found = caseback.audit_features(model, features, text=text, window=16)
    network, axes, origin = model.network.module, tensors["W_dec"][:10], tensors["b_dec"]
    judged = [window.ids for window in windows(model, text, 16, None)][1::2]

    def projected(states):
        return (states - origin) @ axes.T @ axes + origin

    def loss(change):
        def edit(states):
            states[1:] = change(states[1:])

        return -sum(plain_torch.score(network, ids[:1], ids[1:], "state", 1, edit) for ids in judged)

    states = torch.cat([plain_torch.values(network, ids, "state", 1)[1:] for ids in judged])
    explained = 1 - (states - projected(states)).square().sum() / (states - states.mean(0)).square().sum()
    own = found.sel(dictionary="features")
    assert float(own.explained) == pytest.approx(float(explained), abs=1e-4)
    wanted = [loss(change) for change in (torch.clone, torch.zeros_like, projected)]
    weights = [len(ids) - 1 for ids in judged]
    np.testing.assert_allclose(
        [own[n].values @ weights for n in ("intact_loss", "zeroed_loss", "loss")], wanted, rtol=1e-4
    )
    np.testing.assert_allclose(found.active[:2], 10)
    assert found.explained.sel(dictionary="random dictionary") < found.explained.sel(
        dictionary="principal components"
    )


def test_no_prompt_is_in_both_halves_and_linked_pairs_count_once(model):
    both_ways = PAIRS + [pair.reversed() for pair in PAIRS]
    audit = caseback.audit_features(model, planted(model), both_ways, sizes=1, **TEXT)
    assert audit.sizes["pair"] == 2 * len(set(audit.group.values))
    months = ["January", "February", "March", "April", "May", "June", "July", "August", "October"]
    chain = [caseback.Pair(f"It {a}", f"It {b}", " Paris", " Tokyo") for a, b in pairwise(months)]
    matches = aligned(model, chain)[1]
    halves = carrying._dealt(matches, np.random.default_rng(0))
    first, second = ({p for i in half for p in (chain[i].source, chain[i].target)} for half in halves)
    assert first and second and not first & second
    with pytest.raises(CasebackError, match="share no prompt"):
        caseback.audit_features(model, planted(model), PAIRS, held_out=PAIRS[:1])


def test_a_target_may_be_the_start_of_its_source(model):
    pairs = [caseback.Pair(f"{pair.source} day", pair.source, " Paris", " Tokyo") for pair in PAIRS[:4]]
    audit = caseback.audit_features(model, planted(model), pairs, sizes=1, **TEXT)
    np.testing.assert_allclose(audit.carried.sel(basis="probe", size=1), audit.whole_site, atol=1e-3)


def test_a_transcoder_s_rivals_are_the_mlp_s_own_neurons():
    model = tiny.model("gpt_neox")
    mlp = model.network.blocks[0].mlp
    features = caseback.wrap_features(
        model, ("mlp", 0), lambda x: mlp.act(mlp.dense_h_to_4h(x)), mlp.dense_4h_to_h, transcoder=True
    )
    audit = caseback.audit_features(model, features, PAIRS, sizes=[3], **TEXT)
    np.testing.assert_allclose(
        audit.carried.sel(basis="features"), audit.carried.sel(basis="neurons"), atol=1e-4
    )
    assert audit.verdict.sel(rival="neurons") == "unclear"


def test_an_audit_is_a_claim_s_evidence_as_it_is(audit):
    carried = audit.carried.mean("size")
    rivals = {"neurons": carried.sel(basis="neurons")}
    evidence = caseback.Evidence(carried.sel(basis="features"), rivals, groups=audit.group)
    assert evidence.labels == audit.pair.values.tolist()
    assert (evidence.values > evidence.controls["neurons"]).all()


def test_the_plot_gives_the_verdicts(audit):
    assert "better than: neurons" in " ".join(
        caseback.plot(audit).to_dict(validate=False)["title"]["subtitle"]
    )
    on_text = caseback.plot(audit[["explained", "loss_recovered"]]).to_dict(validate=False)
    assert "reconstructed" in on_text["title"]["text"]
