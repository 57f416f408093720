"""A sweep over the features of a dictionary on gpt2, against the same sweep with a hook.

The dictionary is random, with the size and sparsity of a published one. Its weights do not affect the time.
"""

import time
from statistics import median

import numpy as np
import torch

import caseback
from benchmarks.timing import verdict

DEPTH, FEATURES, ACTIVE, ROUNDS, TARGET = 7, 24_576, 32, 3, 5
PAIRS = {
    "the last token": "When Mary and John went to the store, John said that all of the friend{}",
    "the second token": "The friend{} of the doctor",
}


def hooked(model, pair, encode, decoder):
    """The hook is given each edit ready made, and only the features that differ are run, as in `patch`."""
    network, block = model.network.module, model.network.blocks[DEPTH]
    answers = [model.tokens.encode(f" {word}")[0] for word in (pair.source_answer, pair.target_answer)]
    source, target = (torch.tensor([model.prompt(text).ids]) for text in (pair.source, pair.target))

    def score(addition):
        with block.register_forward_pre_hook(lambda _, args: (args[0] + addition, *args[1:])):
            return -float(network(target, use_cache=False, logits_to_keep=1).logits[0, -1, answers].diff())

    def activations(ids):
        seen = []
        with block.register_forward_pre_hook(lambda _, args: seen.append(args[0][0])):
            network(ids, use_cache=False, logits_to_keep=1)
        return encode(seen[0])

    change, scores = activations(source) - activations(target), np.full(FEATURES, score(0))
    for feature in change.abs().amax(0).gt(1e-3).nonzero()[:, 0].tolist():
        scores[feature] = score(change[:, feature, None] * decoder[feature])
    return scores


@torch.no_grad()
def main():
    model = caseback.load("openai-community/gpt2", device="cpu")
    decoder = torch.randn(FEATURES, 768, generator=torch.Generator().manual_seed(0)) / 768**0.5

    def encode(states):
        scores = states @ decoder.T
        return scores * (scores >= scores.topk(ACTIVE).values[:, -1:])

    features = caseback.wrap_features(model, ("state", DEPTH), encode, decoder, check=False)
    for where, text in PAIRS.items():
        pair = caseback.Pair(text.format("s"), text.format(""), "are", "is")
        _compare(f"feature sweep, prompts that part at {where}", model, pair, features, encode)


def _compare(title, model, pair, features, encode):
    slow, fast = [], []
    for _ in range(ROUNDS):
        start = time.process_time()
        expected = hooked(model, pair, encode, features.coder.decoder)
        middle = time.process_time()
        got = caseback.patch(model, pair, features).logit_diff.values[0]
        slow.append(middle - start)
        fast.append(time.process_time() - middle)
        np.testing.assert_allclose(got, expected, atol=2e-3, rtol=0)
    print(
        f"{title}, {len(np.unique(got)) - 1} of {FEATURES:,} differ: "
        f"{verdict(np.divide(slow, fast), TARGET)}; "
        f"{median(slow):.2f} against {median(fast):.2f} s of processor time; "
        f"largest difference {np.abs(got - expected).max():.0e}"
    )
