"""Grafts of MLP activations into SmolLM2-135M from its fine-tune, against hooks batched by hand."""

import time
from functools import partial
from statistics import median

import numpy as np
import torch

import caseback
from benchmarks.peers.work import CAPITALS
from benchmarks.timing import verdict

BASE, ROUNDS, TARGET = "HuggingFaceTB/SmolLM2-135M", 2, 5
FACTS = list(CAPITALS.items())[:6]
QUESTIONS = [[{"role": "user", "content": f"What is the capital of {country}?"}] for country, _ in FACTS]
TEXTS = [f"The capital of {country} is" for country, _ in FACTS]
CASES = {
    "conversations, at every position": (QUESTIONS, slice(None)),
    "plain prompts, at every position": (TEXTS, slice(None)),
    "plain prompts, at the last position": (TEXTS, slice(-1, None)),
}


@torch.no_grad()
def by_hand(base, tuned, prompts, positions):
    """One forward pass for each block, with a row for every prompt, and logits at the last position alone."""
    ids, saved = torch.tensor([tuned.prompt(prompt).ids for prompt in prompts]), []

    def logprobs(model):
        return model.network.module(ids, use_cache=False, logits_to_keep=1).logits[:, 0].log_softmax(-1)

    def transplant(values, module, args, output):
        output[:, positions] = values[:, positions]

    hooks = [
        block.mlp.register_forward_hook(lambda *call: saved.append(call[2])) for block in tuned.network.blocks
    ]
    wanted = logprobs(tuned)
    for hook in hooks:
        hook.remove()
    runs = [logprobs(base)]
    for block, values in zip(base.network.blocks, saved, strict=True):
        with block.mlp.register_forward_hook(partial(transplant, values)):
            runs.append(logprobs(base))
    before, *after = ((wanted.exp() * (wanted - got)).sum(-1) for got in runs)
    return (1 - torch.stack(after) / before).T.numpy()


def main():
    base, tuned = (caseback.load(name, device="cpu") for name in (BASE, f"{BASE}-Instruct"))
    for title, (prompts, positions) in CASES.items():
        slow, fast = [], []
        for _ in range(ROUNDS):
            start = time.process_time()
            expected = by_hand(base, tuned, prompts, positions)
            middle = time.process_time()
            got = caseback.graft(base, tuned, prompts, site="mlp", positions=positions).recovery.values
            slow.append(middle - start)
            fast.append(time.process_time() - middle)
            np.testing.assert_allclose(got, expected, atol=2e-3, rtol=2e-3)
        print(
            f"grafts of {len(prompts)} {title}: {verdict(np.divide(slow, fast), TARGET)}; "
            f"{median(slow):.2f} against {median(fast):.2f} s of processor time",
            flush=True,
        )
