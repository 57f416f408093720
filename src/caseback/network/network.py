"""A transformers model, addressed by site. The model's own modules do all the arithmetic."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from caseback.errors import CasebackError, UnsupportedError
from caseback.network import activations, hooks
from caseback.network.structure import Block, discover, pattern_in
from caseback.trials import Site

# Given a site's values [token, width] (or a pattern), which it may change in place.
Tap = Callable[[Tensor], None]
Arguments = tuple[tuple, dict]


class Network:
    def __init__(self, module: Any, probe: Sequence[int]) -> None:
        self.module = module
        self.config = module.config.get_text_config(decoder=True)
        self.device: torch.device = module.device
        self.dtype: torch.dtype = module.dtype
        self.unembedding = module.get_output_embeddings()
        self.vocabulary: int = self.config.vocab_size
        self.context: int | None = getattr(self.config, "max_position_embeddings", None)
        self.blocks: list[Block] = discover(module, self.row(probe))
        self.depth = len(self.blocks)
        self.fused = activations.fused(module)
        self.unproved: dict[str, str] = {}  # site kinds, or "lens", that failed the self-check, and why
        self.slices_unembedding = type(self.unembedding) is nn.Linear and not self.unembedding.weight.is_meta
        self.block_weights: int = sum(w.numel() for block in self.blocks for w in block.module.parameters())
        # The cost of unembedding one state, in tokens through the whole stack.
        self.unembedding_share: float = self.unembedding.weight.numel() / self.block_weights

    @property
    def eager(self) -> bool:
        """Whether attention needs the family's own function rather than torch's fused one."""
        capped = getattr(self.config, "attn_logit_softcapping", None)
        return self.config._attn_implementation == "eager" or bool(capped)

    @property
    def stable_length(self) -> int | None:
        """Past this many tokens, longrope makes a prefix's states depend on the total length."""
        rope = getattr(self.config, "rope_parameters", None) or {}
        return rope.get("original_max_position_embeddings") if rope.get("rope_type") == "longrope" else None

    def row(self, values: Any) -> Tensor:
        return torch.as_tensor(values, dtype=torch.long, device=self.device)[None]

    def levels(self, kind: str) -> list[int]:
        """The depths (for states) or the blocks that have a site of this kind."""
        if kind in self.unproved:
            return []
        if kind == "state":
            return list(range(self.depth + 1))
        if kind in ("attention", "mlp"):
            return [level for level, block in enumerate(self.blocks) if kind in block.writes]
        if kind in ("head", "pattern"):
            return [level for level, block in enumerate(self.blocks) if block.heads]
        raise CasebackError(f"There is no site {kind!r}. Use 'state', 'attention', 'mlp' or 'head'.")

    def require(self, kind: str) -> list[int]:
        if not (levels := self.levels(kind)):
            why = self.unproved.get(kind, "none was found in any block")
            raise UnsupportedError(f"This model has no usable {kind!r} site: {why}.")
        return levels

    def columns(self, site: Site) -> slice:
        """Where `site` lies in the values of `site.whole`. Refuses a site that the model lacks."""
        if site.level not in (levels := self.require(site.kind)):
            raise UnsupportedError(f"There is no {site.kind!r} site at {site.level}; it is at {levels}.")
        if site.head is None:
            return slice(None)
        heads = self.blocks[site.level].heads if site.kind == "head" else None
        if heads is None or not 0 <= site.head < heads.count:
            raise CasebackError(f"{site} names a head that is not there. Heads count from 0 at 'head' sites.")
        return slice(site.head * heads.size, (site.head + 1) * heads.size)

    @contextmanager
    def tapped(self, taps: Mapping[Site, Tap]) -> Iterator[None]:
        with ExitStack() as stack:
            for site, tap in taps.items():
                stack.enter_context(self._hook(site, tap))
            yield

    def _hook(self, site: Site, tap: Tap) -> RemovableHandle:
        def through(value: Tensor, scale: float = 1.0) -> Tensor:
            rows = value.reshape(-1, value.shape[-1])
            # The model may hold a state elsewhere too. What a part of a block makes has one use.
            rows = rows * scale if scale != 1 or site.kind == "state" else rows
            tap(rows)
            return (rows if scale == 1 else rows / scale).reshape(value.shape)

        def on_input(_: nn.Module, args: tuple, kwargs: dict) -> Arguments:
            return hooks.with_main_input(args, kwargs, through(hooks.main_input(args, kwargs)))

        def on_output(_: nn.Module, args: tuple, output: Any, scale: float = 1.0) -> Any:
            return hooks.with_main_output(output, through(hooks.main_output(output), scale))

        def on_pattern(_: nn.Module, args: tuple, output: Any) -> None:
            pattern = pattern_in(output, output[0].shape[-2])
            assert pattern is not None
            tap(pattern)

        if site == Site("state", self.depth):
            return self.blocks[-1].module.register_forward_hook(on_output)
        block = self.blocks[site.level]
        if site.kind == "state":
            return block.module.register_forward_pre_hook(on_input, with_kwargs=True)
        if write := block.writes.get(site.kind):
            return write.module.register_forward_hook(partial(on_output, scale=write.scale))
        assert block.heads is not None
        if site.kind == "head":
            return block.heads.projection.register_forward_pre_hook(on_input, with_kwargs=True)
        return block.heads.attention.register_forward_hook(on_pattern)

    def logits(self, ids: Sequence[int], positions: list[int], patterns: bool = False) -> Tensor:
        """One plain forward pass: [position, vocabulary]."""
        keep = self.unembedding.register_forward_pre_hook(lambda _, args: args[0][:, positions])
        with keep, hooks.evaluating(self.module, "eager" if patterns or self.eager else None):
            output = self.module(input_ids=self.row(ids), use_cache=False)
        return output.logits[0].float()

    def block_arguments(self, ids: Tensor, positions: Tensor) -> list[Arguments]:
        """What the model would pass to each block. No block runs, so each is given the state at depth 0."""
        recorded: list[Arguments] = []

        def record(block: Block, *args: Any, **kwargs: Any) -> Any:
            recorded.append((args, kwargs))
            if len(recorded) == self.depth:
                raise _Recorded
            return _as_output(block, hooks.main_input(args, kwargs))

        try:
            with hooks.standing_in({block.module: partial(record, block) for block in self.blocks}):
                # Without a mask, transformers reads gaps in the positions as packed sequences.
                mask = torch.ones_like(ids)
                self.module(input_ids=ids, position_ids=positions, attention_mask=mask, use_cache=False)
        except _Recorded:
            pass
        return recorded

    def unembed(self, states: Tensor, tokens: Sequence[int] | None = None) -> Tensor:
        """Logits [state, token] for `states` [state, width], through the model's own norm, head and cap."""
        final = states.to(self.device, self.dtype)[:, None]
        forwards: dict[nn.Module, Callable] = {
            block.module: lambda *_, block=block, **__: _as_output(block, final) for block in self.blocks
        }
        chosen: Any = slice(None) if tokens is None else list(tokens)
        if tokens is not None and self.slices_unembedding:
            weight, bias = self.unembedding.weight, self.unembedding.bias
            forwards[self.unembedding] = partial(
                _linear_on_device, weight[chosen], None if bias is None else bias[chosen]
            )
            chosen = slice(None)
        with hooks.evaluating(self.module), hooks.standing_in(forwards):
            ids = torch.zeros(len(states), 1, dtype=torch.long, device=self.device)
            output = self.module(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False)
        return output.logits[:, 0, chosen].float()


def placement(module: Any) -> str:
    """The device that holds a model, or "auto" if accelerate has spread it over several."""
    spread = len(set(getattr(module, "hf_device_map", {}).values())) > 1
    return "auto" if spread else str(module.device)


class _Recorded(Exception):
    """Ends a forward pass that has shown all that was wanted."""


def _as_output(block: Block, state: Tensor) -> Any:
    return state if block.extra_outputs is None else (state, *[None] * block.extra_outputs)


def _linear_on_device(weight: Tensor, bias: Tensor | None, states: Tensor) -> Tensor:
    return nn.functional.linear(states.to(weight.device), weight, bias)
