"""TransformerLens, with its own patching functions, hooks and cache."""

from functools import partial

import numpy as np
import torch
from transformer_lens import patching
from transformer_lens.model_bridge import TransformerBridge

from benchmarks.peers import by_hand


class Contender:
    def __init__(self, name, work):
        self.model = TransformerBridge.boot_transformers(name, device="cpu", dtype=torch.float32).eval()
        self.blocks = range(self.model.cfg.n_layers)

    def state(self, pairs):
        cells = patching.make_df_from_ranges([len(self.blocks), pairs.source.shape[1]], ["layer", "pos"])
        return self._patched(pairs, "resid_post", patching.layer_pos_patch_setter, cells)

    def head(self, pairs):
        cells = patching.make_df_from_ranges(
            [len(self.blocks), 1, self.model.cfg.n_heads], ["layer", "pos", "head"]
        )
        cells["pos"] = pairs.source.shape[1] - 1
        return self._patched(pairs, "z", patching.layer_pos_head_vector_patch_setter, cells)

    def _patched(self, pairs, activation, setter, cells):
        def metric(logits):
            first, second = logits[:, -1].gather(1, torch.tensor(pairs.answers)).T
            return first - second

        names = [patching.utils.get_act_name(activation, block) for block in self.blocks]
        _, cache = self.model.run_with_cache(torch.tensor(pairs.source), names_filter=names)
        result = patching.generic_activation_patch(
            self.model,
            torch.tensor(pairs.target),
            cache,
            metric,
            setter,
            activation,
            index_df=cells,
            reduce="none",
        )
        return result.values.T.reshape(len(pairs.source), len(self.blocks), -1).numpy()

    def swaps(self, swaps):
        def swap(states, hook, rows):
            states[:, -1] = by_hand.swapped(states[:, -1], swaps, rows)
            return states

        results = []
        for rows in by_hand.batches(swaps.ids):
            hooks = [(f"blocks.{swaps.depth - 1}.hook_resid_post", partial(swap, rows=rows))]
            logits = self.model.run_with_hooks(
                torch.tensor(swaps.ids[rows]), fwd_hooks=hooks, logits_to_keep=1
            )
            results.append(by_hand.log_probability(logits, swaps.answer[rows]))
        return np.concatenate(results)

    def residual(self, windows):
        kinds = ("hook_resid_post", "hook_attn_out", "hook_mlp_out", "attn.hook_pattern")
        names = [[f"blocks.{block}.{kind}" for block in self.blocks] for kind in kinds]
        names[0].insert(0, "blocks.0.hook_resid_pre")
        statistics, wanted = by_hand.Statistics(), [name for group in names for name in group]
        for rows in by_hand.batches(windows):
            _, cache = self.model.run_with_cache(
                torch.tensor(windows[rows]), names_filter=wanted, logits_to_keep=1
            )
            statistics.add(*([cache[name] for name in group] for group in names))
        return statistics.result()
