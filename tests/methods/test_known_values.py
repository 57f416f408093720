"""Real weights, against figures that others measured."""

import numpy as np
import pytest

import caseback
from caseback.trials import ALL, Logits, Patch, Prompt, Site, Trial

FRANCE = "The capital of France is"
PAIR = caseback.Pair(FRANCE, "The capital of Japan is", " Paris", " Tokyo")
# Measured with TransformerLens 4.5.0, in float32 with no BOS.
# By depth: the lens's top token, its probability, the entropy, and the last token's norm.
LENS = {
    "gpt2": {
        0: (" destro", 0.5327, 1.2448, 4.9377),
        3: (" now", 0.3662, 2.5019, 57.9091),
        6: (" now", 0.5517, 1.8776, 73.4418),
        9: (" now", 0.4227, 2.6426, 127.1637),
        12: (" the", 0.0846, 5.9984, 429.5976),
    },
    "smollm2": {
        0: (" is", 1.0, 0.0, 2.5636),
        6: (" ", 0.3332, 1.5982, 83.6875),
        12: (",", 0.4113, 1.2477, 117.8118),
        18: (" ", 0.7248, 0.8181, 175.8971),
        24: (" ", 0.434, 1.6911, 362.7199),
        30: (" the", 0.2617, 4.4119, 821.8931),
    },
}
ENDS = {"gpt2": (5.9324, -7.2621), "smollm2": (8.624, -9.6769)}
# The mean of each whole grid, and some of its cells by (block, position or head).
GRIDS = {
    ("gpt2", "state"): (-4.6927, {(2, 3): 5.8684, (1, 3): 5.7938, (10, 4): 3.3426, (4, 4): -6.9538}),
    ("gpt2", "attention"): (-7.0968, {(9, 4): -2.3616, (0, 3): -6.064, (8, 4): -6.9184, (5, 3): -7.3257}),
    ("gpt2", "mlp"): (-6.9864, {(0, 3): 3.8439, (8, 3): -6.1013, (9, 4): -6.8403, (7, 3): -7.0683}),
    ("gpt2", "head"): (-7.1947, {(9, 8): -2.0863, (11, 2): -6.4361, (11, 10): -7.7791, (9, 7): -7.4454}),
    ("smollm2", "state"): (-5.9177, {(20, 3): 9.1833, (18, 3): 9.0532, (15, 3): 8.8788, (6, 3): 8.7299}),
    ("smollm2", "attention"): (-9.5088, {(23, 4): 8.4191, (27, 4): -8.9918, (16, 4): -9.5104}),
    ("smollm2", "mlp"): (-9.4718, {(0, 3): 8.586, (23, 4): -7.9722, (7, 3): -8.295, (1, 3): -9.2633}),
    ("smollm2", "head"): (-9.5895, {(23, 4): 4.4158, (29, 2): -5.8313, (23, 3): -10.2549}),
}


@pytest.mark.parametrize("name", LENS)
def test_the_lens_and_the_states(request, name):
    model, depths = request.getfixturevalue(name), list(LENS[name])
    tokens, *numbers = zip(*LENS[name].values(), strict=True)
    read = caseback.lens(model, FRANCE).isel(prompt=0, depth=depths)
    norms = np.linalg.norm(model.states(FRANCE)[0, depths], axis=-1)
    assert tuple(read.top_token.values) == tokens
    np.testing.assert_allclose([read.top_prob, read.entropy, norms], numbers, atol=2e-3, rtol=0)


@pytest.mark.parametrize(("name", "site"), GRIDS)
def test_patching(request, name, site):
    patched = caseback.patch(request.getfixturevalue(name), PAIR, site).isel(pair=0)
    mean, cells = GRIDS[name, site]
    grid = patched.logit_diff.values
    got = [patched.source, patched.target, grid.mean(), *(grid[cell] for cell in cells)]
    np.testing.assert_allclose(got, [*ENDS[name], mean, *cells.values()], atol=2e-3, rtol=0)


def test_patching_every_head_equals_patching_the_attention(smollm2):
    source, target = smollm2.prompt(PAIR.source), smollm2.prompt(PAIR.target)
    heads = [Patch(Site("head", 23, head), ALL, source) for head in range(9)]
    edits = heads, [Patch(Site("attention", 23), ALL, source)], []
    by_head, whole, plain = smollm2.run(Trial(target, [Logits()], patches) for patches in edits)
    assert (smollm2.blocks, smollm2.heads) == (30, 9)
    np.testing.assert_allclose(by_head, whole, atol=1e-3)
    assert not np.allclose(by_head, plain, atol=1)


def test_each_row_of_a_batch_equals_its_run_alone(gpt2):
    prompts = [FRANCE, "Yesterday we learned that the capital of Spain is"]
    for prompt, row in zip(prompts, gpt2.states(prompts), strict=True):
        np.testing.assert_allclose(row, gpt2.states(prompt)[0], atol=1e-3)


def giving(first, second):
    story = f"After {first} and {second} went to the store, {{}} gave a bottle of milk to"
    return caseback.Pair(story.format(second), story.format(first), f" {first}", f" {second}")


@pytest.fixture(scope="module")
def with_bos(gpt2):
    """As in the TransformerLens demos and Wang et al. (2022), whose values the tests below quote."""
    return caseback.load(gpt2.network.module, tokenizer=gpt2.tokens.tokenizer, bos=True)


def test_published_loss_and_probability(with_bos):
    empty = Prompt("", with_bos.tokens.start)
    assert -with_bos.score(empty, "Hello world!").item() / 3 == pytest.approx(5.3319, abs=1e-3)
    assert np.exp(with_bos.score(giving("John", "Mary").target, " Mary").item()) == pytest.approx(
        0.7007, abs=1e-4
    )


def test_published_logit_differences(with_bos):
    direct = caseback.direct_effect(with_bos, giving("John", "Mary"))
    assert [direct.source.item(), direct.target.item()] == pytest.approx([4.276, -2.738], abs=1e-3)


def test_published_name_movers(with_bos):
    """They were found over many names. For John and Mary alone, head 10.6 outranks 10.0."""
    names = [("John", "Mary"), ("Tom", "Sarah"), ("Anna", "David"), ("Paul", "Laura"), ("Kate", "Mark")]
    effects = caseback.direct_effect(with_bos, [giving(*two) for two in names]).effect.mean("pair")
    ranked = effects.to_series().sort_values(ascending=False).index.tolist()
    assert set(ranked[:3]) == {(9, 9), (9, 6), (10, 0)}
    assert set(ranked[-2:]) == {(10, 7), (11, 10)}
