"""What an explanation costs on SmolLM2-135M and 20 tokens: `python -m benchmarks explain`."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import torch

import caseback
from benchmarks.timing import seconds

MODEL = "HuggingFaceTB/SmolLM2-135M"
PROMPT = "After the long meeting had finally ended on Friday, the keys to the old cabinet in the back office"
ANSWER, AGAINST = " are", " is"
MOST_PASSES, MOST_SECONDS, ROUNDS = 3, 60, 7


def processor_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def shares():
    """Against a plain pass whose gradient stops at the embeddings, which is the cheaper kind."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    model = caseback.load(MODEL, device="cpu")
    module, ids = model.network.module.requires_grad_(False), model.network.row(model.prompt(PROMPT).ids)
    answer, against = (model.tokens.encode(word)[0] for word in (ANSWER, AGAINST))

    def plain():
        embedded = module.get_input_embeddings()(ids).requires_grad_()
        logits = module(inputs_embeds=embedded, use_cache=False, logits_to_keep=1).logits[0, -1]
        (logits[answer] - logits[against]).backward()

    def explained():
        caseback.explain(model, PROMPT, ANSWER, AGAINST)

    plain(), explained()  # The first explanation runs the self-check.
    rounds = [(processor_seconds(plain), processor_seconds(explained)) for _ in range(ROUNDS)]
    ratios = [ours / theirs for theirs, ours in rounds]
    print(
        f"Shares of {ids.shape[1]} tokens: {median(ratios):.2f} plain passes ({min(ratios):.2f} to "
        f"{max(ratios):.2f}), {median(ours for _, ours in rounds):.2f} s on one thread; "
        f"at most {MOST_PASSES} {'met' if median(ratios) <= MOST_PASSES else 'MISSED'}",
        flush=True,
    )
    torch.set_num_threads(threads)


def command():
    with TemporaryDirectory() as out:
        words = ["explain", MODEL, PROMPT, "--answer", ANSWER, "--against", AGAINST, "--out", out]
        program, before = Path(sys.executable).with_name("caseback"), os.times()
        elapsed, _ = seconds(lambda: subprocess.run([program, *words], check=True, capture_output=True))
        used = sum(os.times()[2:4]) - sum(before[2:4])
    print(
        f"The command: {elapsed:.0f} s, and {used:.0f} s of processor time; "
        f"under {MOST_SECONDS} s {'met' if elapsed < MOST_SECONDS else 'MISSED'}"
    )


def main():
    shares()
    command()
