"""Where a dictionary reads and writes, in terms of the sites that the engine has.

Four more kinds of `Site` are known here, each made from those: "middle", the state after attention;
"attention_input" and "mlp_input", which follow a norm; and "bare_mlp_input", without that norm's weights.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from caseback.errors import CasebackError, UnsupportedError
from caseback.network import borrowing, hooks, writes
from caseback.network.network import Network
from caseback.network.tracing import Trace, discover, has_matrix, same
from caseback.sparse.coder import Function
from caseback.sparse.files import Hook
from caseback.trials import Site

# TransformerLens' names within a block, and the kind of each. "output" is the state at the next depth.
_LENS_NAMES = {
    "state": ("hook_resid_pre", "hook_in"),
    "output": ("hook_resid_post", "hook_out"),
    "middle": ("hook_resid_mid", "hook_mlp_in", "ln2.hook_in"),
    "attention": ("hook_attn_out", "attn.hook_out"),
    "query": ("attn.hook_q",),
    "key": ("attn.hook_k",),
    "value": ("attn.hook_v",),
    "head": ("attn.hook_z",),
    "bare_mlp_input": ("ln2.hook_normalized",),
    "mlp_input": ("mlp.hook_in", "ln2.hook_out"),
    "neuron": ("mlp.hook_post",),
    "mlp": ("hook_mlp_out", "mlp.hook_out"),
}
_IN_A_BLOCK = re.compile(r"(?:[A-Za-z_]+\.)+(\d{1,4})(?:\.([\w.]+))?")
NAME_IT = "Say where it goes, as in site=('state', 7)."


class Point(NamedTuple):
    """The sum of the values at `sites`, after the `norm` if there is one. Edits go to the last site."""

    sites: tuple[Site, ...]
    norm: Function | None = None

    def of(self, values: Sequence[Tensor]) -> Tensor:
        """[token, width], from the `values` at each site."""
        total = sum(values[1:], values[0])
        return total if self.norm is None else self.norm(total)


class Points:
    """Finds points in one model. Where a name would leave a doubt, it goes by the values in a run."""

    def __init__(self, network: Network) -> None:
        self.network = network

    def named(self, hook: Hook) -> Site:
        """The site that a name of TransformerLens', or the path of a module, stands for."""
        if not (parsed := _IN_A_BLOCK.fullmatch(hook.name)):
            raise CasebackError(f"The dictionary's place, {hook.name!r:.80}, names no block. {NAME_IT}")
        level, part = int(parsed[1]), parsed[2]
        if level >= self.network.depth:
            raise CasebackError(
                f"The dictionary is for {hook.name!r}, and this model has only {self.network.depth} blocks. "
                "Load it with the model that it was trained on."
            )
        kind = next((kind for kind, names in _LENS_NAMES.items() if part in names), None)
        if part is None:
            kind = "state" if hook.is_input else "output"
        elif part in ("hook_mlp_in", "ln2.hook_in") and self._is_parallel(level):
            kind = "state"
        if kind is None:
            return self._of_module(hook, level, part)
        return Site("state", level + 1) if kind == "output" else Site(kind, level, hook.head)

    def at(self, site: Site) -> Point:
        """The point of a site. One that the model lacks is refused."""
        if site.kind == "middle":
            self.network.place(Site("attention", site.level))
            if self._is_parallel(site.level) or self.network.carries[site.level] != 1:
                raise UnsupportedError("This model has no state between a block's attention and its MLP.")
            return self._middle(site.level)
        if site.kind in ("attention_input", "mlp_input"):
            return self._input(Site(site.kind.removesuffix("_input"), site.level))
        if site.kind == "bare_mlp_input":
            sites, norm = self._input(Site("mlp", site.level))
            return Point(sites, partial(_bare_norm, self.centres, self._epsilon) if norm else None)
        if site.kind == "pattern":
            raise CasebackError(f"Attention weights have no features. {NAME_IT}")
        self.network.columns(site)
        return Point((site,))

    @cached_property
    def centres(self) -> bool:
        """Whether the model's norms take out the mean over the width, which then has no effect."""
        return any("LayerNorm" in type(module).__name__ for module in self.network.blocks[0].modules())

    @property
    def _epsilon(self) -> float:
        names = ("rms_norm_eps", "layer_norm_epsilon", "layer_norm_eps", "norm_eps")
        return next(filter(None, (getattr(self.network.config, name, None) for name in names)), 1e-5)

    @cached_property
    def _traces(self) -> list[Trace]:
        return discover(self.network.module, self.network.row(self.network.probe))

    def _middle(self, level: int) -> Point:
        return Point((Site("state", level), Site("attention", level)))

    def _is_parallel(self, level: int) -> bool:
        return len(self._input(Site("mlp", level)).sites) == 1

    def _input(self, write: Site) -> Point:
        """What the part that makes `write` is given: a state, and usually a norm of it."""
        module, trace = self.network.place(write).module, self._traces[write.level]
        first = next((call for call in writes.of(trace).branches[module] if has_matrix(call.module)), None)
        given = first.input if first else None
        norms = [c for c in trace.calls if same(c.output, given) and not has_matrix(c.module)]
        norm = partial(_through, norms[0].module, self.network.device, self.network.dtype) if norms else None
        states = [Point((Site("state", write.level),))]
        if write.kind == "mlp" and write.level in self.network.levels("attention"):
            states.append(self._middle(write.level))
        error, point = min(
            ((self._error(Point(s.sites, norm), given), s) for s in states), key=lambda e: e[0]
        )
        if error > trace.tolerance:
            raise UnsupportedError(
                f"What this model's {write.kind} in block {write.level} is given is not a norm of the "
                "stream, so no dictionary can read it. Use an autoencoder of its output."
            )
        return Point(point.sites, norm)

    def _of_module(self, hook: Hook, level: int, path: str) -> Site:
        module = dict(self.network.blocks[level].named_modules()).get(path)
        trace = self._traces[level]
        if (call := next((call for call in trace.calls if call.module is module), None)) is None:
            raise CasebackError(
                f"The dictionary is for {hook.name!r}, which this model lacks. Load it with the model that "
                f"it was trained on. {NAME_IT}"
            )
        wanted = call.input if hook.is_input else call.output
        for site, point in self._in_block(level):
            if self._error(point, wanted) <= trace.tolerance:
                return site
        raise UnsupportedError(
            f"The {'input' if hook.is_input else 'output'} of {hook.name!r} is not a site of this model: a "
            "norm or a scale may stand between it and the stream. Use a dictionary of a state or a write."
        )

    def _in_block(self, level: int) -> Iterator[tuple[Site, Point]]:
        for kind in ("mlp", "attention", "mlp_input", "attention_input", "head", "neuron", "middle"):
            try:
                yield Site(kind, level), self.at(Site(kind, level))
            except UnsupportedError:
                continue

    @borrowing.borrowing
    def _error(self, point: Point, wanted: Tensor | None) -> float:
        """How far the point's values on the probe are from `wanted`, as a share of each token's length."""
        seen: dict[Site, Tensor] = {}

        def keep(site: Site, values: Tensor) -> None:
            seen[site] = values.to("cpu", torch.float32, copy=True)

        hooks.set_aside(self.network.module.modules())
        self.network.forward(self.network.probe, [-1], {site: partial(keep, site) for site in point.sites})
        found = point.of([seen[site] for site in point.sites])
        if wanted is None or wanted.shape != found.shape:
            return float("inf")
        return float(((found - wanted).norm(dim=-1) / wanted.norm(dim=-1).clamp_min(1e-30)).mean())


@borrowing.borrowing
def _through(norm: nn.Module, device: torch.device, dtype: torch.dtype, states: Tensor) -> Tensor:
    weight = next(norm.parameters(), None)
    if weight is not None and not weight.is_meta:  # The model may have been moved or cast since.
        device, dtype = weight.device, weight.dtype
    with torch.no_grad():
        return norm.forward(states.to(device, dtype)).to(states)


def _bare_norm(centres: bool, epsilon: float, states: Tensor) -> Tensor:
    states = states - states.mean(-1, keepdim=True) if centres else states
    return states * (states.square().mean(-1, keepdim=True) + epsilon).rsqrt()
