import numpy as np
import pytest
import tiny
import torch

import caseback
from caseback.trials import ALL

PROMPTS = ["The capital of France is Paris", "Today is Monday and the month is May"]


def losses(network, ids):
    return -network(ids).logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])[:, 0]


@torch.no_grad()
@pytest.mark.parametrize("to", ["mean", "zero"])
def test_a_head_ablation_equals_one_made_with_plain_hooks(to):
    model = tiny.model("llama")
    network = model.network.module
    projection = network.model.layers[1].self_attn.o_proj
    rows = [torch.tensor([model.prompt(prompt).ids]) for prompt in PROMPTS]
    seen = []
    with projection.register_forward_pre_hook(lambda _, args: seen.append(args[0][0, 1:, 16:24].clone())):
        intact = [losses(network, ids).mean() for ids in rows]

    def overwrite(_, args):
        args[0][0, 1:, 16:24] = torch.cat(seen).mean(0) if to == "mean" else 0

    with projection.register_forward_pre_hook(overwrite):
        ablated = [losses(network, ids).mean() for ids in rows]
    result = caseback.ablate(model, PROMPTS, to=to)
    assert result.cost.dims == ("prompt", "block", "head")
    np.testing.assert_allclose(result.baseline, intact, atol=1e-5)
    np.testing.assert_allclose(result.cost.sel(block=1, head=2), np.subtract(ablated, intact), atol=1e-5)
    assert abs(result.cost.sel(block=1, head=2)).min() > 1e-4


@pytest.mark.parametrize(("family", "blocks"), [("gpt2", [0, 1, 2, 3]), ("lfm2", [1, 3])])
def test_the_means_of_all_heads_make_the_mean_of_the_attention(family, blocks):
    model = tiny.model(family)
    heads = caseback.ablate(model, PROMPTS, sets=[[(block, head) for head in range(4)] for block in blocks])
    whole = caseback.ablate(model, PROMPTS, "attention").sel(block=blocks)
    np.testing.assert_allclose(heads.cost, whole.cost, atol=1e-5)
    assert heads.set.values[-1] == "3.0 3.1 3.2 3.3"


def test_a_silent_mlp_costs_nothing_and_the_others_do():
    network = tiny.network("llama")
    network.model.layers[2].mlp.down_proj.weight.data.zero_()
    model = caseback.load(network, tokenizer=tiny.tokenizer())
    cost = abs(caseback.ablate(model, PROMPTS, "mlp", to="zero", positions=ALL).cost).max("prompt")
    assert (cost > 1e-4).values.tolist() == [True, True, False, True]


def test_whole_answers_are_scored_against_the_mean_of_the_reference():
    model, prompt = tiny.model("llama"), "The capital of France is"
    options = {"answers": "42", "positions": -1}
    by_itself = caseback.ablate(model, prompt, "mlp", reference=prompt, **options)
    other = caseback.ablate(model, prompt, "mlp", reference="Today is", **options)
    np.testing.assert_allclose(by_itself.baseline, -model.score(prompt, "42"), atol=1e-5)
    assert abs(by_itself.cost).max() < 1e-4 < abs(other.cost).max()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"site": "state"}, "no site 'state'"),
        ({"to": "noise"}, "'mean' or 'zero'"),
        ({"sets": []}, "such as"),
        ({"sets": [[]]}, "such as"),
        ({"sets": [(1, 2)]}, "such as"),
        ({"sets": [[1.2]]}, "such as"),
        ({"sets": [1, 2], "site": "mlp"}, "such as"),
        ({"sets": [[(1, 9)]]}, "head that is not there"),
        ({"sets": [[(9, 1)]]}, "no 'head' site at 9"),
        ({"positions": -1}, "change nothing"),
        ({"positions": slice(50, None)}, "has no token"),
        ({"scored": ALL}, "first token"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(caseback.CasebackError, match=message):
        caseback.ablate(tiny.model("llama"), PROMPTS[0], **options)
