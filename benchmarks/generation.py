"""Steered generation, against `transformers`' own `generate` on one padded batch with a hook.

Times are the processor's, on one thread. Both sides must write the same texts.
"""

import time
from functools import partial
from statistics import median
from unittest.mock import patch

import numpy as np
import torch
import xarray as xr
from transformers import AutoModelForCausalLM, AutoTokenizer

import caseback
from benchmarks.timing import verdict
from caseback.engine import tuning
from caseback.engine.settings import Tuning

MODELS = {"openai-community/gpt2": "fast", "HuggingFaceTB/SmolLM2-135M": "batched"}
TOKENS, ROUNDS = 12, 3
OPENINGS = ["I thought", "When we came home we said that", "Everyone I know says"]
APART = [
    f"{opening} the {thing} was" for opening in OPENINGS for thing in ("film", "meal", "new job", "trip")
]
REVIEW = (
    "We went to the new restaurant by the harbour on Friday evening, with two friends who were visiting from "
    "abroad. We had the soup, the fish of the day and a bottle of the house wine. On the whole the {} was"
)
SHARED = [REVIEW.format(thing) for thing in ("meal", "service")]
DOSES, CONTROLS = (-0.3, 0.3), 2


def with_hook(module, tokenizer, prompts, pushes, block):
    """Each prompt gets its row of `pushes` [text, width], from its last token on."""

    def push(_, args, output):
        (output[0] if isinstance(output, tuple) else output)[:, -1] += pushes

    batch = tokenizer(prompts, return_tensors="pt", padding=True, add_special_tokens=False)
    with block.register_forward_hook(push):
        ids = module.generate(**batch, max_new_tokens=TOKENS, do_sample=False, pad_token_id=0)
    return tokenizer.batch_decode(ids[:, batch.input_ids.shape[1] :], skip_special_tokens=True)


def with_caseback(model, prompts, vectors, doses):
    control = vectors[1:] if len(vectors) > 1 else 0
    texts = caseback.generate(model, prompts, vectors[0].values, doses=doses, control=control, tokens=TOKENS)
    return texts.values.ravel().tolist()


def race(title, baseline, ours, target):
    def timed(work):
        start = time.process_time()
        return work(), time.process_time() - start

    ours()  # Pages the weights in, and runs the self-check.
    slow, fast = [], []
    for _ in range(ROUNDS):
        (expected, slow_time), (got, fast_time) = timed(baseline), timed(ours)
        assert got == expected, (got, expected)
        slow.append(slow_time)
        fast.append(fast_time)
    ratios = verdict(np.divide(slow, fast), target)
    print(f"{title}: {ratios}; {median(slow):.2f} s against {median(fast):.2f} s", flush=True)


def main():
    torch.set_num_threads(1)
    for name, engine in MODELS.items():
        module = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
        tokenizer.pad_token = tokenizer.eos_token
        model = caseback.load(module, tokenizer, engine=engine, bos=False)
        kernel = tuning.for_few_rows(model.network)
        drawn = np.random.default_rng(0).normal(size=(1 + CONTROLS, module.config.hidden_size))
        vectors = xr.DataArray(drawn, dims=("draw", "width"))
        for what, prompts, used, doses, target in (
            ("12 prompts", APART, vectors[:1], DOSES[1:], 1),
            ("2 long prompts × 3 vectors × 2 doses", SHARED, vectors, DOSES, 1.5),
        ):
            edits = [caseback.steering_edits(model, one, dose) for one in used for dose in doses]
            pushes = torch.tensor(np.array([edit.vector for (edit,) in edits] * len(prompts))).float()
            rows, block = [p for p in prompts for _ in edits], model.network.blocks[model.blocks // 2]
            baseline = partial(with_hook, module, tokenizer, rows, pushes, block)
            ours = partial(with_caseback, model, prompts, used, doses)
            title = f"{what}, {name} on the {engine} engine"
            race(f"{title}, with the kernel {kernel}", baseline, ours, target)
            if prompts is APART and kernel != "stock":
                with model.engine.tuned_as(Tuning()), patch.object(tuning, "FEWEST_WEIGHTS", np.inf):
                    race(f"{title}, with torch's kernel", baseline, ours, target)
