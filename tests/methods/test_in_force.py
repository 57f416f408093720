"""Edits that are in force in a model, against the same change made to its weights or by a hook."""

import inspect
from functools import cache

import numpy as np
import planted_ring
import pytest
import tiny
import torch
import xarray as xr
from planted_ring import MONTHS

import caseback
from caseback import CasebackError, CasebackWarning, UnsupportedError
from caseback.coverage.walk import covering
from caseback.trials import ALL, Add, Logits, Replace, Rotate, Site, Subspace, Trial

PROMPTS = ["The capital of France is", "The capital of Japan is", "It is May", "Today it is"]
PAIR = caseback.Pair(*PROMPTS[:2], "Paris is", "Tokyo is")
LABELS, WORDS, TEXT = [0, 0, 1, 1], ("Paris", "Tokyo"), tiny.WORDS * 2
WAY = np.linspace(-1, 1, 32)
PLANE = Subspace(np.random.default_rng(0).normal(size=(32, 2)))
SILENCE = Replace(Site("mlp", 1), ALL, np.zeros(32))
OTHERS = [f"{text} now" for text in PROMPTS]
ROWS = torch.randn(48, 32, generator=torch.Generator().manual_seed(0))


def features(model):
    return caseback.wrap_features(model, ("state", 2), lambda x: (x @ ROWS.T).relu(), ROWS / 32, check=False)


@cache
def shape(model):
    return caseback.geometry(model, MONTHS, carriers=["It is {}", "Today {}"], depths=[1, 3])


def with_a_ring(model):
    """The model, with a ring planted in the embeddings for as long as it is searched."""
    weights = model.network.module.get_input_embeddings().weight.data
    kept = weights.clone()
    weights.copy_(planted_ring.model().network.module.get_input_embeddings().weight)
    try:
        (found,) = caseback.find_shapes(model, carriers=["It is {}", "Today {}"])
    finally:
        weights.copy_(kept)
    return found


HONOURED = {
    "geometry": lambda m: shape(m).states.sel(word=MONTHS),
    "find_shapes": lambda m: with_a_ring(m).states.sel(word=MONTHS),
    "move_along": lambda m: (
        caseback.move_along(m, shape(planted_ring.model()), "It is {} now", "May", control=1).moved
    ),
    "wrap_features": lambda m: m.states(PROMPTS, features(m)),
    "patch of features": lambda m: caseback.patch(m, PAIR, features(m)).logit_diff,
    "ablate of features": lambda m: caseback.ablate(m, PAIR, features(m), sets=[range(20)], controls=0).cost,
    "audit_features": lambda m: caseback.audit_features(m, features(m), tokens=400, window=64).explained,
    "states": lambda m: m.states(PROMPTS),
    "score": lambda m: m.score(PROMPTS, "Tokyo is"),
    "run": lambda m: next(
        m.run(Trial(m.prompt(TEXT[:20]), Logits(), Rotate(Site("state", 3), ALL, PLANE, 1)))
    )[0],
    "lens": lambda m: caseback.lens(m, PROMPTS, between=True).entropy,
    "fit_lens": lambda m: caseback.fit_lens(m, tokens=400, window=64).maps,
    "lens_divergence": lambda m: caseback.lens_divergence(m, TEXT),
    "probe": lambda m: caseback.probe(m, PROMPTS, LABELS).direction.isel(depth=3),
    "top_contexts": lambda m: caseback.top_contexts(m, (2, 2), TEXT, top=2).peak,
    "neuron_activations": lambda m: caseback.neuron_activations(m, PROMPTS[0], (2, 2)).activation,
    "patch": lambda m: caseback.patch(m, PAIR, "head", position=slice(-1, None)).logit_diff,
    "patch_reply": lambda m: caseback.patch_reply(m, PAIR).effect,
    "direct_effect": lambda m: caseback.direct_effect(m, PAIR).effect,
    "ablate": lambda m: caseback.ablate(m, PAIR, "attention").cost,
    "attention_patterns": lambda m: caseback.attention_patterns(m, PROMPTS[0]),
    "head_scores": lambda m: caseback.head_scores(m, "It is May it is May").induction,
    "residual_statistics": lambda m: caseback.residual_statistics(m, tokens=400).norm,
    "direction": lambda m: caseback.direction(m, PROMPTS[:2], PROMPTS[2:]),
    "steer": lambda m: caseback.steer(m, PROMPTS, WAY, *WORDS, blocks=0).log_odds,
    "project_out": lambda m: caseback.project_out(m, PROMPTS, WAY, *WORDS, control=1).projected,
    "generate": lambda m: [
        m.tokens.encode(text)[:2] for text in caseback.generate(m, PROMPTS, tokens=4).values
    ],
    "diff": lambda m: caseback.diff(m, tiny.scrambled_model("llama"), PROMPTS).kl,
    "graft": lambda m: caseback.graft(m, tiny.scrambled_model("llama"), PROMPTS, "May", "attention").grafted,
    "fit_eraser": lambda m: caseback.fit_eraser(m, PROMPTS, LABELS, shuffles=0).edits[0].subspace.origin,
    "audit_eraser": lambda m: (
        caseback.audit_eraser(m, Add(Site("state", 3), ALL, WAY), OTHERS, LABELS, tokens=9).cost
    ),
}
REFUSED = {
    "attribute": lambda m: caseback.attribute(m, PAIR, "head"),
    "attribute of features": lambda m: caseback.attribute(m, PAIR, features(m)),
    "explain": lambda m: caseback.explain(m, PROMPTS[0]),
    "graft of its weights": lambda m: caseback.graft(tiny.scrambled_model("llama"), m, PROMPTS, weights=True),
    "circuit": lambda m: caseback.circuit(m, PAIR, ["input->logits"]),
    "find_circuit": lambda m: caseback.find_circuit(m, PAIR, 5),
}
MEASURE_NOTHING = {"steering_edits", "projection_edits"}


@pytest.fixture(scope="module")
def lesioned():
    network = tiny.network("llama")
    torch.nn.init.zeros_(network.model.layers[1].mlp.down_proj.weight)
    return caseback.load(network, tiny.tokenizer())


@pytest.mark.filterwarnings("ignore::caseback.CasebackWarning")
@pytest.mark.parametrize("name", HONOURED)
def test_a_silenced_mlp_gives_what_its_zeroed_weights_give(name, lesioned):
    model, measure = tiny.model("llama"), HONOURED[name]
    got = np.array(measure(model.edited(SILENCE)))
    np.testing.assert_allclose(got, measure(lesioned), atol=2e-3, rtol=2e-3)
    assert not np.allclose(got, measure(model), atol=2e-3, rtol=2e-3, equal_nan=True)


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_honour_an_edit_refuses_it(name):
    with pytest.raises(UnsupportedError, match="edits in force"):
        REFUSED[name](tiny.model("llama").edited(SILENCE))


def test_every_method_is_known_to_honour_edits_or_to_refuse_them():
    public = {name: getattr(caseback, name) for name in dir(caseback) if not name.startswith("_")}
    methods = {
        name
        for name, found in public.items()
        if inspect.isfunction(found)
        and found.__module__.startswith("caseback.methods")
        and next(iter(inspect.signature(found).parameters)) in ("model", "base")
    }
    assert methods - {*HONOURED, *REFUSED, *MEASURE_NOTHING} == set()


@pytest.mark.parametrize("engine", ["fast", "batched", "reference"])
def test_an_edit_counts_from_the_end_of_each_prompt_in_a_patch_s_source_too(engine):
    model = tiny.model("llama", engine)
    push = Add(Site("state", 1), slice(-1, None), WAY)
    pair = caseback.Pair(PROMPTS[0], "The capital of the United States is", "Paris is May", "Tokyo is")
    edited = model.edited(push)
    # The whole last state of the source gives the source's own prediction.
    by_token = caseback.patch_reply(edited, pair, blocks=3)
    np.testing.assert_allclose(by_token.effect.squeeze("block"), by_token.source - by_token.target, atol=1e-4)
    assert by_token.source.sum() == pytest.approx(
        edited.score(pair.source, pair.source_answer).item(), abs=1e-4
    )
    whole = caseback.patch(edited, pair, position=slice(-1, None), blocks=3)
    assert whole.recovery.item() == pytest.approx(1, abs=1e-3)
    assert whole.source.item() != pytest.approx(caseback.patch(model, pair, blocks=3).source.item(), abs=0.01)


def test_the_edits_of_steering_and_projection_give_those_methods_log_odds():
    model = tiny.model("gpt2")
    way = caseback.direction(model, PROMPTS[:2], PROMPTS[2:])
    steered = model.edited(caseback.steering_edits(model, way, 0.4))
    projected = model.edited(caseback.projection_edits(model, way))
    for edited, wanted in (
        (steered, caseback.steer(model, PROMPTS, way, *WORDS, doses=0.4, blocks=2).log_odds.squeeze()),
        (projected, caseback.project_out(model, PROMPTS, way, *WORDS, control=0).projected),
    ):
        np.testing.assert_allclose(
            edited.score(PROMPTS, "Paris") - edited.score(PROMPTS, "Tokyo"), wanted, atol=1e-4
        )
    assert not model.in_force and "1 edit in force" in repr(steered)
    with pytest.raises(UnsupportedError, match="straight to the output"):
        caseback.direct_effect(projected, PAIR)
    with pytest.raises(CasebackError, match="along `dose`"):
        caseback.steering_edits(model, way, [0.1, 0.2])


def test_a_run_refuses_an_edited_model_and_writes_nothing(tmp_path):
    edited = tiny.model("llama").edited(SILENCE)
    with pytest.raises(UnsupportedError, match="plain model"):
        caseback.run(edited, "lens", tmp_path / "run", quick=True, progress=False)
    assert not list(tmp_path.glob("run/*"))
    with pytest.raises(CasebackError):
        caseback.load(edited)


def test_a_direction_remembers_that_edits_were_in_force(tmp_path):
    model, file = tiny.model("llama"), tmp_path / "way.safetensors"
    found = caseback.direction(model.edited(SILENCE), PROMPTS[0], PROMPTS[1])
    caseback.save_direction(found, file)
    xr.testing.assert_identical(caseback.load_direction(file, model.edited(SILENCE)), found)
    with pytest.warns(CasebackWarning, match="other edits in force .Replace at mlp 1"):
        caseback.load_direction(file, model)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.edited(WAY), "needs an edit"),
        (lambda m: m.edited(Add(Site("state", 9), ALL, WAY)), "no 'state' site at 9"),
        (lambda m: m.edited(Add(Site("state", 1), "subject", WAY)).states("It is"), "no span 'subject'"),
        (lambda m: next(m.edited(SILENCE).run(["It is"])), "is not one"),
        (
            lambda m: caseback.generate(
                m.edited(SILENCE), "It", edits=Rotate(Site("state", 1), ALL, PLANE, 1)
            ),
            "cannot reach new tokens",
        ),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(CasebackError, match=cause):
        call(tiny.model("llama"))


def test_the_code_of_a_claim_covers_the_edits_of_a_model_that_it_holds():
    def covered(model):
        return covering(lambda: model.score(PROMPTS, "May"))

    model = tiny.model("llama")
    first, again, other = (model.edited(caseback.projection_edits(model, WAY + step)) for step in (0, 0, 1))
    again.states(PROMPTS)  # Using an edit does not change it.
    assert covered(model) != covered(first) == covered(again) != covered(other)
