"""nnsight in an expert's hands: it caches prefixes, skips blocks, and unembeds only the two answers."""

import copy
import inspect
from operator import attrgetter

import nnsight
import numpy as np
import torch
from transformers import DynamicCache

from benchmarks.peers import with_nnsight

FINAL_NORM = {"gpt2": "transformer.ln_f", "llama": "model.norm"}


class Contender(with_nnsight.Contender):
    def __init__(self, name, work):
        super().__init__(name, work)
        self.norm = attrgetter(FINAL_NORM[self.module.config.model_type])(self.model)

    def state(self, pairs):
        """A patch before the prompts part changes nothing. Any other runs from its own position on."""
        source, target = torch.tensor(pairs.source), torch.tensor(pairs.target)
        with self.model.trace(source, use_cache=False) as tracer:
            saved = nnsight.save([block.output for block in self.blocks])
            tracer.stop()
        plain = self._unedited(target, pairs)
        grid = np.tile(plain["difference"][:, None, None], (1, len(self.blocks), source.shape[1]))
        for position in range(int((source != target).any(0).int().argmax()), source.shape[1]):
            for level in range(len(self.blocks)):
                patched = plain["states"][level + 1][:, position:].clone()
                patched[:, 0] = saved[level][:, position]
                cache = _up_to(plain["cache"], position)
                with self.model.trace(target[:, position:], **{self.cache_keyword: cache}) as tracer:
                    for block in self.blocks[: level + 1]:
                        block.skip(patched)
                    final = nnsight.save(self.norm.output)
                    tracer.stop()
                grid[:, level, position] = self._difference(final, pairs)[:, 0]
        return grid

    def head(self, pairs):
        """Only the last token runs, in a row for each pair and head."""
        source, target = torch.tensor(pairs.source), torch.tensor(pairs.target)
        cell, last = torch.arange(heads := self.heads), target.shape[1] - 1
        with self.model.trace(source, use_cache=False) as tracer:
            saved = nnsight.save([self.projection(block).input[:, -1] for block in self.blocks])
            tracer.stop()
        plain, grid = self._unedited(target, pairs), []
        plain["cache"].batch_repeat_interleave(heads)
        rows = target[:, last:].repeat_interleave(heads, 0)
        for level, donated in enumerate(saved):
            entering = plain["states"][level][:, last:].repeat_interleave(heads, 0)
            with self.model.trace(rows, **{self.cache_keyword: _up_to(plain["cache"], last)}) as tracer:
                for block in self.blocks[:level]:
                    block.skip(entering)
                outputs = self.projection(self.blocks[level]).input.view(len(source), heads, heads, -1)
                outputs[:, cell, cell] = donated.view(len(source), heads, -1)
                final = nnsight.save(self.norm.output)
                tracer.stop()
            grid.append(self._difference(final, pairs))
        return np.stack(grid, axis=1)

    @property
    def cache_keyword(self):
        return "cache" if "cache" in inspect.signature(self.module.forward).parameters else "past_key_values"

    def _unedited(self, target, pairs):
        cache = DynamicCache(config=self.module.config)
        with self.model.trace(target, **{self.cache_keyword: cache}) as tracer:
            states = nnsight.save([self.blocks[0].input] + [block.output for block in self.blocks])
            final = nnsight.save(self.norm.output)
            tracer.stop()
        return {"cache": cache, "states": states, "difference": self._difference(final, pairs)[:, 0]}

    def _difference(self, final, pairs):
        """[pair, row of that pair], from the normed states of the rows' last tokens."""
        first, second = self.module.get_output_embeddings().weight[torch.tensor(pairs.answers.T)]
        return torch.einsum(
            "prw,pw->pr", final[:, -1].view(len(first), -1, first.shape[1]), first - second
        ).numpy()


def _up_to(cache, length):
    """A view of the cache's first positions. A block that adds to it makes new tensors."""
    view = copy.copy(cache)
    view.layers = [copy.copy(layer) for layer in cache.layers]
    for layer in view.layers:
        layer.keys, layer.values = layer.keys[:, :, :length], layer.values[:, :, :length]
    return view
