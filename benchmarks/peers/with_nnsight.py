"""nnsight, with batches built by hand and `logits_to_keep`."""

from operator import attrgetter

import nnsight
import numpy as np
import torch
from transformers import AutoModelForCausalLM

from benchmarks.peers import by_hand

# The block list; and, in a block, the attention and its output projection.
PARTS = {
    "gpt2": ("transformer.h", "attn", "attn.c_proj"),
    "llama": ("model.layers", "self_attn", "self_attn.o_proj"),
}
LAST_ONLY = {"use_cache": False, "logits_to_keep": 1}


class Contender:
    def __init__(self, name, work):
        attention = "eager" if work == "residual" else "sdpa"  # Only eager attention gives its weights.
        module = AutoModelForCausalLM.from_pretrained(
            name, dtype=torch.float32, attn_implementation=attention
        )
        self.module = module
        self.heads, self.model = module.config.num_attention_heads, nnsight.NNsight(module)
        blocks, self.attention, self.projection = map(attrgetter, PARTS[module.config.model_type])
        self.blocks = list(blocks(self.model))

    def state(self, pairs):
        cell = torch.arange(cells := pairs.source.shape[1])
        with self.model.trace(torch.tensor(pairs.source), **LAST_ONLY):
            saved = nnsight.save([block.output for block in self.blocks])
        grid = []
        for block, source in zip(self.blocks, saved, strict=True):
            with self.model.trace(torch.tensor(pairs.target).repeat_interleave(cells, 0), **LAST_ONLY):
                block.output.view(len(source), cells, cells, -1)[:, cell, cell] = source
                logits = nnsight.save(self.model.output.logits)
            grid.append(_difference(logits, pairs))
        return np.stack(grid, axis=1)

    def head(self, pairs):
        cell = torch.arange(cells := self.heads)
        with self.model.trace(torch.tensor(pairs.source), **LAST_ONLY):
            saved = nnsight.save([self.projection(block).input[:, -1] for block in self.blocks])
        grid = []
        for block, source in zip(self.blocks, saved, strict=True):
            with self.model.trace(torch.tensor(pairs.target).repeat_interleave(cells, 0), **LAST_ONLY):
                last = self.projection(block).input[:, -1].view(len(source), cells, cells, -1)
                last[:, cell, cell] = source.view(len(source), cells, -1)
                logits = nnsight.save(self.model.output.logits)
            grid.append(_difference(logits, pairs))
        return np.stack(grid, axis=1)

    def swaps(self, swaps):
        results = []
        for rows in by_hand.batches(swaps.ids):
            with self.model.trace(torch.tensor(swaps.ids[rows]), **LAST_ONLY):
                states = self.blocks[swaps.depth - 1].output
                states[:, -1] = by_hand.swapped(states[:, -1], swaps, rows)
                logits = nnsight.save(self.model.output.logits)
            results.append(by_hand.log_probability(logits, swaps.answer[rows]))
        return np.concatenate(results)

    def residual(self, windows):
        statistics = by_hand.Statistics()
        for rows in by_hand.batches(windows):
            attention, mlp, patterns, states = [], [], [], []
            with self.model.trace(torch.tensor(windows[rows]), **LAST_ONLY):
                states.append(self.blocks[0].input)
                for block in self.blocks:
                    written, pattern = self.attention(block).output[:2]
                    attention.append(written)
                    patterns.append(pattern[..., :1].clone())
                    mlp.append(block.mlp.output)
                    states.append(block.output)
            statistics.add(states, attention, mlp, patterns)
        return statistics.result()


def _difference(logits, pairs):
    logits, rows = logits.view(len(pairs.answers), -1, logits.shape[-1]), np.arange(len(pairs.answers))
    return (logits[rows, :, pairs.answers[:, 0]] - logits[rows, :, pairs.answers[:, 1]]).numpy()
