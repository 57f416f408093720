"""Patching sweeps, against plain forward hooks batched by hand."""

from functools import partial

import numpy as np
import torch

import caseback
from benchmarks.peers.work import CAPITALS
from benchmarks.timing import compare

# For each model: its block list, a block's output projection, and the target for the state sweep.
MODELS = {
    "openai-community/gpt2": ("transformer.h", "attn.c_proj", 7),
    "HuggingFaceTB/SmolLM2-135M": ("model.layers", "self_attn.o_proj", 10),
}


def capital_pairs():
    facts = [(f"The capital of {country} is", f" {city}") for country, city in CAPITALS.items()][:8]
    return [caseback.Pair(a[0], b[0], a[1], b[1]) for a, b in zip(facts, facts[1:] + facts[:1], strict=True)]


@torch.no_grad()
def by_hand(model, pairs, site):
    """One forward pass for each block, with a row for every pair and position (or head)."""
    network, encode = model.network.module, model.tokens.tokenizer.encode
    path, projection, _ = MODELS[model.origin.name]
    blocks = network.get_submodule(path)
    source, target, first, second = (
        torch.tensor([encode(getattr(pair, part)) for pair in pairs], device=network.device)
        for part in ("source", "target", "source_answer", "target_answer")
    )
    cells = source.shape[1] if site == "state" else model.heads
    cell = torch.arange(cells)

    def hook(block, function):
        if site == "state":
            return block.register_forward_hook(lambda _, args, output: function(output))
        return block.get_submodule(projection).register_forward_pre_hook(lambda _, args: function(args[0]))

    def transplant(saved, values):
        if site == "state":
            values.view(len(pairs), cells, *values.shape[1:])[:, cell, cell] = saved
        else:
            last = values[:, -1].view(len(pairs), cells, cells, -1)
            last[:, cell, cell] = saved[:, -1].view(len(pairs), cells, -1)

    saved = []
    hooks = [hook(block, lambda values: saved.append(values.clone())) for block in blocks]
    network(source, use_cache=False, logits_to_keep=1)
    for handle in hooks:
        handle.remove()
    grid = []
    for block, values in zip(blocks, saved, strict=True):
        with hook(block, partial(transplant, values)):
            logits = network(target.repeat_interleave(cells, 0), use_cache=False, logits_to_keep=1).logits
        logits, rows = logits.view(len(pairs), cells, -1), torch.arange(len(pairs))
        grid.append((logits[rows, :, first[:, 0]] - logits[rows, :, second[:, 0]]).cpu().numpy())
    return np.stack(grid, axis=1)


def swept(model, pairs, site):
    return caseback.patch(model, pairs, site, position=-1 if site == "head" else None).logit_diff.values


def main():
    pairs = capital_pairs()
    for name, (*_, state_target) in MODELS.items():
        model = caseback.load(name)
        for site, target in (("state", state_target), ("head", 5)):
            title = f"{site} sweep, {len(pairs)} pairs, {name} on {model.network.device.type}"
            compare(title, partial(by_hand, model, pairs, site), partial(swept, model, pairs, site), target)
