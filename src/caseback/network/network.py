"""A transformers model, addressed by site. The model's own modules do all the arithmetic."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from caseback.errors import CasebackError, UnsupportedError
from caseback.network import activated, activations, attention, borrowing, hooks, precision, sites, writes
from caseback.network.hooks import Arguments
from caseback.network.tracing import Place, Trace, discover, pattern_in
from caseback.network.types import CausalLM
from caseback.trials import Site

# Given a site's values [token, width], which it may change in place, or its weights [row, head, query, key].
Tap = Callable[[Tensor], None]
Change = Callable[[Tensor], Tensor]  # from a site's values [token, width] to those that take their place


class Network:
    """A model's blocks and sites, as found by running it on the token ids `probe`."""

    def __init__(self, module: CausalLM, probe: Sequence[int]) -> None:
        self.module, self.probe = module, tuple(probe)
        # The self-check of a lazy proof's kinds, which withdraws them if it fails.
        self.prove: Callable[[Network, sites.Proof], None] = lambda network, proof: None
        self.survey()

    @borrowing.borrowing
    def survey(self) -> None:
        """Find the parts of the model as it is now."""
        self.module = module = activated.wrapped(self.module)
        self.config = module.config.get_text_config(decoder=True)
        self.device: torch.device = module.device
        self.dtype: torch.dtype = module.dtype
        self.unembedding = module.get_output_embeddings()
        self.vocabulary: int = self.config.vocab_size
        self.context: int | None = getattr(self.config, "max_position_embeddings", None)
        hooks.set_aside(module.modules())
        borrowing.evaluate(module, "eager")
        traces = discover(module, self.row(self.probe))
        self.blocks: list[nn.Module] = [trace.block.module for trace in traces]
        self.depth = len(self.blocks)
        self._extra_outputs = [trace.block.extra_outputs for trace in traces]
        self.carries = [writes.of(trace).carry for trace in traces]  # by which each block scales its sum
        self.places: dict[str, dict[int, Place]] = {}  # by kind, and then by level
        for kind in sites.KINDS.values():
            if not kind.proof.lazy:
                self.places[kind.name] = _found(kind, traces)
        self.fused = activations.fused(module)
        self.unproved: dict[str, str] = {}  # site kinds, or "lens", that failed the self-check, and why
        self.slices_unembedding = type(self.unembedding) is nn.Linear and not self.unembedding.weight.is_meta
        self.resumes = self.takes_chunk_size = (
            False  # shortcuts among plain rows, which the self-check allows
        )
        self.block_weights: int = sum(w.numel() for block in self.blocks for w in block.parameters())
        # The cost of unembedding one state, in tokens through the whole stack.
        self.unembedding_share: float = self.unembedding.weight.numel() / self.block_weights

    def found(self, kind: str) -> dict[int, Place]:
        """Where a kind of site is, by level. A lazy kind is looked for, and proved, when first asked for."""
        if (row := sites.named(kind)).proof.lazy:
            self._find_late(row.proof)
        return self.places[kind]

    @borrowing.borrowing
    def _find_late(self, proof: sites.Proof) -> None:
        kinds = sites.proved_by(proof)
        if kinds[0] in self.places:
            return
        borrowing.leave_inference_mode()
        try:
            self.places |= borrowing.restoring(self._find_now)(kinds)
            if self.places[kinds[0]]:
                self.prove(self, proof)
        except BaseException:  # After Ctrl-C, what was found must not pass for proved.
            self.places = {kind: found for kind, found in self.places.items() if kind not in kinds}
            raise

    def _find_now(self, kinds: list[str]) -> dict[str, dict[int, Place]]:
        hooks.set_aside(self.module.modules())
        self.evaluate(weights=True)
        traces = discover(self.module, self.row(self.probe))
        return {kind: _found(sites.KINDS[kind], traces) for kind in kinds}

    @borrowing.borrowing
    def make_up(self) -> list[object]:
        """What a survey rests on. It differs once the model is moved or cast, or has a module replaced."""
        parts = [(part, vars(part).get("forward")) for part in self.module.modules()]
        return [self.module.device, self.module.dtype, self.config.vocab_size, parts]

    @property
    def kinds(self) -> list[sites.SiteKind]:
        """The rows of the table of sites, whether or not this model has them."""
        return list(sites.KINDS.values())

    @property
    def eager(self) -> bool:
        """Whether attention needs the family's own function rather than torch's fused one."""
        capped = getattr(self.config, "attn_logit_softcapping", None)
        return self.config._attn_implementation == "eager" or bool(capped)

    @property
    def has_linear_attention(self) -> bool:
        """Whether some blocks carry a state from token to token, a chunk of them at a time."""
        return "linear_attention" in (getattr(self.config, "layer_types", None) or ())

    @property
    def stable_length(self) -> int | None:
        """Past this many tokens, longrope makes a prefix's states depend on the total length."""
        rope = getattr(self.config, "rope_parameters", None) or {}
        return rope.get("original_max_position_embeddings") if rope.get("rope_type") == "longrope" else None

    @property
    def longest_row(self) -> int | None:
        """Past this many tokens, attention is scaled by a token's index in its row, not its position."""
        scaled = getattr(self.config, "attn_temperature_tuning", False)
        return self.config.floor_scale - 1 if scaled else None

    def row(self, values: Sequence[int] | np.ndarray | Tensor) -> Tensor:
        """[1, token]: token ids or positions, on the model's device."""
        return torch.as_tensor(values, dtype=torch.long, device=self.device)[None]

    def levels(self, kind: str) -> list[int]:
        """The depths (for states) or the blocks that have a site of this kind."""
        found = self.found(kind)
        return [] if kind in self.unproved else list(found)

    def require(self, kind: str) -> list[int]:
        """As `levels`, but a model with no such site raises `UnsupportedError`."""
        if not (levels := self.levels(kind)):
            why = self.unproved.get(kind, "none was found in any block")
            if kind in sites.writes() and (others := [name for name in sites.writes() if self.levels(name)]):
                why += f". Its blocks write through {' and '.join(map(repr, others))}"
            raise UnsupportedError(f"This model has no usable {kind!r} site: {why}.")
        return levels

    def writes(self, level: int) -> list[Site]:
        """What this block adds to the stream."""
        return [Site(kind, level) for kind in sites.writes() if level in self.levels(kind)]

    def units(self, kind: str) -> int:
        """How many units, such as heads, a site of this kind has in the block that has the most."""
        return max((place.units for place in self.found(kind).values()), default=0)

    def place(self, site: Site) -> Place:
        """Where `site` is. Refuses one that the model lacks."""
        if site.kind in self.unproved or site.level not in self.places.get(site.kind, ()):
            levels = self.require(site.kind)
            if site.level not in levels:
                raise UnsupportedError(f"There is no {site.kind!r} site at {site.level}; it is at {levels}.")
        return self.places[site.kind][site.level]

    def columns(self, site: Site) -> slice | np.ndarray:
        """Where `site` lies in the values of `site.whole`."""
        place, unit = self.place(site), sites.KINDS[site.kind].unit
        if site.head is None:
            return slice(0, place.units * place.size)
        if unit is None or not 0 <= min(site.units) <= max(site.units) < place.units:
            has = f"It has {place.units}, counted from 0" if unit else "That kind of site is not divided"
            raise CasebackError(f"{site!s:.80} names a {unit or 'head'} that is not there. {has}.")
        if isinstance(site.head, tuple):
            return (np.array(site.head)[:, None] * place.size + np.arange(place.size)).ravel()
        return slice(site.head * place.size, (site.head + 1) * place.size)

    def width(self, site: Site) -> int:
        """How many numbers `site` has for each token."""
        place = self.place(site)
        return place.size * (len(site.units) or place.units)

    def cells(self, rows: list[int], site: Site) -> tuple:
        """The index of `site` in these `rows` of the values [token, width] of `site.whole`."""
        columns = self.columns(site)
        return (rows, columns) if isinstance(columns, slice) else np.ix_(np.array(rows, dtype=int), columns)

    def tap(self, site: Site, tap: Tap) -> None:
        """Call `tap` with the values at `site`, until the borrowing function that asked for it ends."""
        kind, place = sites.KINDS[site.kind], self.place(site)

        def in_place(rows: Tensor) -> Tensor:
            # The model may hold a state elsewhere too. What a part of a block makes has one use.
            rows = rows.clone() if kind.axis == "depth" else rows
            tap(rows)
            return rows

        def on_weights(_: nn.Module, args: tuple, output: hooks.Output) -> None:
            pattern = pattern_in(output, output[0].shape[-2])
            assert pattern is not None
            tap(pattern)

        if kind.side == "weights":
            borrowing.after(place.module, on_weights)
        else:
            self.change(site, in_place)

    def change(self, site: Site, change: Change) -> None:
        """As `tap`, but the model goes on with what `change` returns, so gradients pass through it."""
        kind, place = sites.KINDS[site.kind], self.place(site)

        written: list[Tensor] = []  # by the earlier modules of a write that several make

        def note(scale: float, _: nn.Module, args: tuple, output: hooks.Output) -> None:
            written.append(scale * hooks.main_output(output).flatten(0, -2))

        def through(value: Tensor) -> Tensor:
            rows = value.reshape(-1, value.shape[-1])
            if place.columns is not None and len(place.columns) < rows.shape[1]:
                columns = torch.tensor(place.columns, device=rows.device)
                rows = rows.index_copy(1, columns, change(rows.index_select(1, columns)))
            elif place.earlier:
                rest = sum(written.pop() for _ in place.earlier)
                rows = (change(rows * place.scale + rest) - rest) / place.scale
            else:
                rows = change(rows) if place.scale == 1 else change(rows * place.scale) / place.scale
            return rows.reshape(value.shape)

        def on_input(_: nn.Module, args: tuple, kwargs: dict) -> Arguments:
            return hooks.with_main_input(args, kwargs, through(hooks.main_input(args, kwargs)))

        def on_output(_: nn.Module, args: tuple, output: hooks.Output) -> hooks.Output:
            return hooks.with_main_output(output, through(hooks.main_output(output)))

        for part in place.earlier:
            borrowing.after(part.module, partial(note, part.scale))
        if kind.side == "output" or site.level == self.depth:  # The last state enters no block.
            borrowing.after(place.module, on_output)
        else:
            borrowing.before(place.module, on_input)

    def evaluate(self, weights: bool = False, packed: bool = False) -> None:
        """For now, ready the model for a `packed` row, or for plain ones, whose `weights` may be wanted."""
        plain = "eager" if weights or self.eager else None
        borrowing.evaluate(self.module, attention.PACKED if packed else plain)
        if self.device.type != "cpu" and self.dtype == torch.float32:
            attention.repeat_shared_keys()

    @borrowing.borrowing
    def forward(
        self, ids: Sequence[int], positions: list[int], taps: Mapping[Site, Tap], cache: dict | None = None
    ) -> Tensor:
        """One plain forward pass: logits [position, vocabulary]. A `cache` is used and updated."""
        foreign = hooks.has_foreign(self.module)
        self.evaluate(weights=any(sites.KINDS[site.kind].side == "weights" for site in taps))
        for site, tap in taps.items():
            self.tap(site, tap)
        self.read_out()
        if not foreign:  # A caller's hook on the unembedding expects every position.
            borrowing.before(self.unembedding, lambda _, args, kwargs: ((args[0][:, positions],), kwargs))
        output = self.module(
            input_ids=self.row(ids), use_cache=cache is not None, **(cache or {}), **hooks.PLAIN_OUTPUT
        )
        if cache is not None:  # Models give their cache different names.
            cache.update({key: output[key] for key in output if key == "past_key_values" or "cache" in key})
        return (output.logits[0, positions] if foreign else output.logits[0]).float()

    @borrowing.borrowing
    def block_arguments(self, ids: Tensor, cached: int = 0, **inputs: object) -> list[Arguments]:
        """What each block would be passed for `ids` [row, token]. None runs, so all get depth 0.

        If the rows go on from so many `cached` tokens, their cache is among the `inputs`.
        """
        recorded: list[Arguments] = []

        def record(level: int, *args: object, **kwargs: object) -> hooks.Output:
            recorded.append((args, kwargs))
            if len(recorded) == self.depth:
                raise _Recorded
            return self._as_output(level, hooks.main_input(args, kwargs))

        for level, block in enumerate(self.blocks):
            borrowing.stand_in(block, partial(record, level))
        with suppress(_Recorded):
            # Without a mask, transformers reads gaps in the positions as packed sequences.
            mask = ids.new_ones(len(ids), cached + ids.shape[1])
            self.module(
                input_ids=ids, attention_mask=mask, use_cache=cached > 0, **inputs, **hooks.PLAIN_OUTPUT
            )
        return recorded

    @borrowing.borrowing
    def unembed(self, states: Tensor, tokens: Sequence[int] | None = None) -> Tensor:
        """Logits [state, token] for `states` [state, width], through the model's own norm, head and cap."""
        hooked = hooks.has_foreign(self.module)
        if hooked:  # What a caller's hook does within a block is in `states` already.
            hooks.set_aside(part for block in self.blocks for part in block.modules())
            hooked = hooks.has_foreign(self.module)
        if hooked and len(states) > 1:  # One on the norm or the head expects one prompt at a time.
            return torch.cat([self.unembed(state, tokens) for state in states.split(1)])
        final = states.to(self.device, self.dtype)[:, None]
        sliced = self.read_out(None if hooked else tokens)
        borrowing.evaluate(self.module)
        for level, block in enumerate(self.blocks):
            borrowing.stand_in(block, lambda *_, level=level, **__: self._as_output(level, final))
        chosen: slice | list[int] = slice(None) if tokens is None else list(tokens)
        ids = torch.zeros(len(states), 1, dtype=torch.long, device=self.device)
        mask = torch.ones_like(ids)
        logits = self.module(input_ids=ids, attention_mask=mask, use_cache=False, **hooks.PLAIN_OUTPUT).logits
        return (logits[:, 0] if sliced else logits[:, 0, chosen]).float()

    def read_out(self, tokens: Sequence[int] | None = None) -> bool:
        """For now, give logits in float32. Returns whether they will be those of `tokens` alone."""
        forward, sliced = self.unembedding.forward, tokens is not None and self.slices_unembedding
        if sliced:
            chosen, weight, bias = list(tokens or ()), self.unembedding.weight.detach(), self.unembedding.bias
            forward = partial(
                _linear_on_device, weight[chosen], None if bias is None else bias.detach()[chosen]
            )
        if self.dtype.itemsize < 4:
            borrowing.stand_in(self.unembedding, partial(precision.in_float32, forward))
        elif sliced:
            borrowing.stand_in(self.unembedding, forward)
        return sliced

    def recompute_blocks(self) -> None:
        """For now, have each block keep only its input for a backward pass, which then runs it again."""

        def recomputed(forward: Callable, *args: object, **kwargs: object) -> object:
            if not torch.is_grad_enabled():
                return forward(*args, **kwargs)
            # Stopping early would send an exception through the block, which not every backend survives.
            run = partial(forward, *args, **kwargs)
            return checkpoint(run, use_reentrant=False, preserve_rng_state=False, early_stop=False)

        for block in self.blocks:
            borrowing.stand_in(block, partial(recomputed, block.forward))

    def skip_blocks(self, levels: Iterable[int]) -> None:
        """For now, have these blocks pass on their input."""

        def skip(level: int, *args: object, **kwargs: object) -> hooks.Output:
            return self._as_output(level, hooks.main_input(args, kwargs))

        for level in levels:
            borrowing.stand_in(self.blocks[level], partial(skip, level))

    def fuse(self) -> None:
        """For now, compute each activation function in one pass."""
        for module, forward in self.fused.items():
            borrowing.stand_in(module, forward)

    def _as_output(self, level: int, state: Tensor) -> hooks.Output:
        extra = self._extra_outputs[level]
        return state if extra is None else (state, *[None] * extra)


def placement(module: CausalLM) -> str:
    """The device that holds a model, or "auto" if accelerate has spread it over several."""
    spread = len(set(getattr(module, "hf_device_map", {}).values())) > 1
    return "auto" if spread else str(module.device)


def _found(kind: sites.SiteKind, traces: list[Trace]) -> dict[int, Place]:
    found = {level: place for level, trace in enumerate(traces) if (place := kind.find(trace))}
    if kind.axis == "depth":
        found[len(traces)] = found[len(traces) - 1]
    return found


class _Recorded(Exception):
    """Ends a forward pass that has shown all that was wanted."""


def _linear_on_device(weight: Tensor, bias: Tensor | None, states: Tensor) -> Tensor:
    return nn.functional.linear(states.to(weight.device), weight, bias)
