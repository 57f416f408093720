"""Controls, projection, sampling, and directions in files."""

import numpy as np
import pytest
import tiny
import torch
import xarray as xr
from scipy.special import softmax

import caseback
from caseback import CasebackError, CasebackWarning
from caseback.maths.sampling import sampled
from caseback.trials import Add, Site

pytestmark = pytest.mark.filterwarnings("error::caseback.CasebackWarning")
GOOD, BAD = ["It is Paris", "Today it is Monday"], ["It is Tokyo", "Right now it is March"]
PROMPTS, WORDS = ["The capital of France is", "Today it is"], ("Paris", "Tokyo")


@pytest.fixture(scope="module")
def model():
    return tiny.model("llama")


@pytest.fixture(scope="module")
def direction(model):
    return caseback.direction(model, GOOD, BAD)


def test_over_several_positions_each_prompt_counts_once(model):
    good, bad = (model.states(side, positions=slice(1, None)).mean("position") for side in (GOOD, BAD))
    got = caseback.direction(model, GOOD, BAD, position=slice(1, None))
    np.testing.assert_allclose(got, good.mean("prompt") - bad.mean("prompt"), atol=1e-5)


def test_each_shuffle_is_the_direction_of_some_even_split(model):
    held = model.states(GOOD + BAD).values
    splits = [(held[[0, other]].sum(0) * 2 - held.sum(0)) / 2 for other in (1, 2, 3)]
    drawn = caseback.direction(model, GOOD, BAD, shuffles=12).values
    errors = np.array(
        [[abs(one - sign * split).max() for split in splits for sign in (1, -1)] for one in drawn]
    )
    assert (errors.min(1) < 1e-4).all() and len(set(errors.argmin(1))) > 2
    assert not caseback.direction(model, ["a is", "b is", "c is"], ["d is"], shuffles=3).sel(depth=0).any()


def test_a_planted_direction_beats_its_controls_which_are_steered_alike(model):
    rows = model.network.unembedding.weight.detach().numpy()
    toward = rows[model.tokens.encode(" Paris")[0]] - rows[model.tokens.encode(" Tokyo")[0]]
    got = caseback.steer(model, PROMPTS, toward, *WORDS, blocks=3, control=8, seed=1)
    assert (got.slope > got.control_slope).all() and got.control_slope.std("draw").min() > 0
    shuffled = caseback.direction(model, GOOD, BAD, shuffles=2)
    one = caseback.direction(model, GOOD, BAD).sel(depth=1)
    beside = caseback.steer(model, PROMPTS, one, *WORDS, blocks=3, control=shuffled).control
    alone = caseback.steer(model, PROMPTS, shuffled.sel(depth=1), *WORDS, blocks=3).log_odds
    np.testing.assert_allclose(beside, alone, atol=1e-4)


@pytest.mark.parametrize("depth", [2, slice(None)], ids=["one vector", "each depth's own"])
@pytest.mark.parametrize("options", [{}, {"to": "zero", "positions": slice(None)}], ids=["default", "zero"])
def test_projection_equals_torch_hooks(model, direction, depth, options):
    to, spared = options.get("to"), 0 if options else 1
    chosen, network = direction.sel(depth=depth), tiny.network("llama")
    for at, module in enumerate([network.model.embed_tokens, *network.model.layers]):
        unit = torch.nn.functional.normalize(torch.tensor(chosen.broadcast_like(direction).values[at]), dim=0)

        middle = torch.tensor(model.states(GOOD + BAD).mean("prompt").values[at]) * (to is None)

        def project(_, args, state, unit=unit, middle=middle):
            moved = state - ((state - middle) @ unit)[..., None] * unit
            return torch.cat([state[:, :spared], moved[:, spared:]], dim=1)

        module.register_forward_hook(project)
    ids = model.network.row(model.prompt(PROMPTS[0]).ids)
    paris, tokyo = network(ids).logits[0, -1, list(model.tokens.encode(" Paris Tokyo"))].tolist()
    got = caseback.project_out(model, PROMPTS[0], chosen, *WORDS, control=2, **options)
    assert got.projected.item() == pytest.approx(paris - tokyo, abs=1e-4)
    assert got.intact.item() == pytest.approx(-model.score(PROMPTS[0], WORDS).diff("prompt").item(), abs=1e-4)
    assert len({got.intact.item(), got.projected.item(), *got.control.values.flat}) == 4
    generated = network.generate(ids, max_new_tokens=6, do_sample=False, pad_token_id=0, use_cache=False)
    texts = caseback.generate(model, PROMPTS[0], chosen, project=True, tokens=6, control=1, **options)
    assert texts.sel(projected=True, vector="the direction") == model.tokens.text(
        generated[0, ids.shape[1] :].tolist()
    )
    assert (texts.sel(projected=False) == caseback.generate(model, PROMPTS[0], tokens=6)).all()


def test_generation_is_steered_at_the_chosen_positions_alone(model, direction):
    got = caseback.generate(model, PROMPTS[0], direction, doses=3, block=0, positions=[1, 2], tokens=6)
    vector = direction.sel(depth=1).values
    edit = Add(Site("state", 1), [1, 2], 3 * got.norm.item() * vector / np.linalg.norm(vector))
    assert got.item() == caseback.generate(model, PROMPTS[0], edits=[edit], tokens=6).item()
    assert got.item() != caseback.generate(model, PROMPTS[0], direction, doses=3, block=0, tokens=6).item()


@pytest.mark.parametrize(("top_p", "kept"), [(1, 4), (0.8, 3), (0.01, 1)])
def test_tokens_are_drawn_in_proportion(top_p, kept):
    logits, rng = np.array([2.0, 1.0, 0.0, -1.0]), np.random.default_rng(0)
    drawn = np.bincount([sampled(logits, 2, top_p, rng) for _ in range(3000)], minlength=4) / 3000
    np.testing.assert_allclose(drawn[:kept], softmax(logits[:kept] / 2), atol=0.025)
    assert not drawn[kept:].any()


def test_a_sample_depends_on_its_seed_and_not_on_its_company_or_the_engine(model, direction):
    options = {"temperature": 1.0, "tokens": 5, "seed": 3}
    many = caseback.generate(model, PROMPTS, direction, doses=[0, 1e-6], samples=2, **options)
    alone = caseback.generate(tiny.model("llama", "reference"), PROMPTS[1], **options).item()
    assert many.dims == ("prompt", "sample", "dose")
    assert many.values[1, 0].tolist() == [alone, alone] and many.values[1, 1, 0] != alone
    assert caseback.generate(model, PROMPTS[1], **options | {"seed": 4}).item() != alone


def test_a_saved_direction_comes_back_whole_and_knows_its_weights(direction, tmp_path):
    network, file = tiny.network("llama"), tmp_path / "new" / "a.safetensors"
    tomorrow = caseback.load(network, tiny.tokenizer())
    for saved in (direction, direction.sel(depth=2), direction.expand_dims(label=["é"])):
        caseback.save_direction(saved, file)
        xr.testing.assert_identical(caseback.load_direction(file, tomorrow), saved)
    with torch.no_grad():
        network.model.layers[2].mlp.up_proj.weight[3, 5] += 1e-6
    with pytest.warns(CasebackWarning, match="other weights"):
        caseback.load_direction(file, tomorrow)
    with pytest.raises(CasebackError, match="width of 64"):
        caseback.load_direction(file, tiny.model("qwen3"))
    caseback.save_direction(torch.ones(32), file)
    with pytest.warns(CasebackWarning, match="does not say which weights"):
        caseback.load_direction(file, tomorrow)
    file.write_bytes(file.read_bytes()[:-9])
    for path, cause in ((file, "damaged"), (tmp_path / "none", "no file")):
        with pytest.raises(CasebackError, match=cause):
            caseback.load_direction(path, tomorrow)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"temperature": -1}, "from 0 up"),
        ({"samples": 2}, "`temperature` above 0"),
        ({"temperature": 1, "top_p": 90}, "at most 1"),
        ({"project": True}, "Give one too"),
        ({"direction": np.ones(32), "project": True, "doses": 1}, "Leave out `doses`"),
        ({"direction": np.zeros(32), "project": True}, "zero at every depth"),
        ({"direction": np.ones(32), "control": True}, "number of random directions"),
        ({"direction": xr.Dataset()}, "holds no direction"),
    ],
)
def test_bad_generation_is_refused(model, options, cause):
    with pytest.raises(CasebackError, match=cause):
        caseback.generate(model, PROMPTS, **options)
