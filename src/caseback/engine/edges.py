"""Running a model edge by edge.

A receiver's input is the stream of a *baseline*, usually the target's run, plus each earlier sender's change
from that baseline times the mask at their edge. A mask of 1 gives the source's run, and 0 the baseline.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from caseback.engine.gradients import EMBEDDING
from caseback.engine.heads import Heads, Projected
from caseback.engine.mixing import Mixer
from caseback.engine.rows import Loss, PairRows, Values
from caseback.network import borrowing, hooks
from caseback.network.network import Network
from caseback.network.wiring import Reader, find_wiring, graph_of
from caseback.trials import Site


class Group(NamedTuple):
    """Receivers that read the stream at one point, and so hear the same senders."""

    kind: str  # "attention", "mlp" or "logits"
    level: int
    receivers: int
    senders: int
    edges: slice


class Edges:
    """A model's graph, and the means to mask its edges."""

    def __init__(self, network: Network, bypassed: bool) -> None:
        """If the stream is `bypassed`, some block also hands values straight to a later one."""
        self.network, self.wiring = network, find_wiring(network, bypassed)
        self.graph = graph = graph_of(self.wiring, network.width(EMBEDDING), bypassed)
        # By depth, how far the blocks below have scaled the stream. Changes are kept at the scale of depth 0.
        self.gains: list[float] = np.cumprod([1.0, *network.carries]).tolist()
        self.heads = [Heads(network, level, wiring) for level, wiring in enumerate(self.wiring)]
        self.senders = [EMBEDDING]  # the sites at which they write, in order
        self.streams = [Site("state", network.depth)]  # the sites from which `stream` is made
        for level, wiring in enumerate(self.wiring):
            self.senders += [Site("head" if wiring.output else "attention", level), Site("mlp", level)]
            self.streams += [Site("state", level), *([] if wiring.parallel else [Site("attention", level)])]
        self.sites = list(dict.fromkeys(self.senders + self.streams))  # all that a baseline holds
        points = [
            (node.kind, network.depth if node.block is None else node.block) for node in graph.receivers
        ]
        self.groups = []
        for point in dict.fromkeys(points):
            first, count = points.index(point), points.count(point)
            edges = slice(int(graph.first_edge[first]), int(graph.first_edge[first + count]))
            self.groups.append(Group(*point, count, int(graph.heard[first]), edges))

    def reader(self, group: Group) -> Reader:
        """The attention or the MLP that these receivers are."""
        return getattr(self.wiring[group.level], group.kind)

    def stream(self, group: Group, values: Values) -> Tensor:
        """[token, width]: what these receivers read, in a run that had these `values`."""
        state = values[Site("state", group.level)]
        if group.kind == "mlp" and not self.wiring[group.level].parallel:
            return state + values[Site("attention", group.level)]
        return state

    def writes(self, site: Site, change: Tensor) -> Tensor:
        """[sender, token, width]: what a `change` [token, width of the site] adds to the stream."""
        if (gain := self.gains[site.level]) != 1:
            change = change / gain
        return self.heads[site.level].writes(change) if site.kind == "head" else change[None]

    def mask(self, kept: np.ndarray) -> Tensor:
        """[edge]: 1 at the edges that are `kept`, and 0 at the rest."""
        return torch.tensor(kept, dtype=torch.float32, device=self.network.device)

    def scores(self, rows: PairRows, baseline: Values, mask: Tensor) -> Tensor:
        """[pair]: the sources' scores under `mask` [edge]."""
        return rows.run("source", partial(self._apply, baseline, mask.detach()))

    def gradient(self, rows: PairRows, baseline: Values, mask: Tensor, loss: Loss) -> Tensor:
        """[edge]: of the `loss` of those scores, at the `mask`."""
        leaf = mask.detach().requires_grad_()
        return rows.gradients("source", partial(self._apply, baseline, leaf), [leaf], loss)[0]

    def _apply(self, baseline: Values, mask: Tensor) -> None:
        network = self.network
        mixer = Mixer(len(self.graph.senders), baseline[EMBEDDING], mask.requires_grad)

        def write(site: Site, values: Tensor) -> Tensor:
            mixer.write(site, self.writes(site, values.to(baseline[site]) - baseline[site]))
            return values

        def read(group: Group, incoming: Tensor, like: Tensor) -> Tensor:
            weights = self.gains[group.level] * incoming.view(group.receivers, -1)
            return mixer.read(weights, self.stream(group, baseline)).to(like)

        def normed(group: Group, incoming: Tensor, like: Tensor) -> Tensor:
            return self.reader(group).norm(read(group, incoming, like))

        def projected(group: Group, incoming: Tensor, like: Tensor) -> Projected:
            return self.heads[group.level].project(normed(group, incoming, like).unflatten(0, (3, -1)))

        for site in self.senders:
            network.change(site, partial(write, site))
        for wiring in self.wiring:
            if wiring.output and wiring.output.stored:  # Nothing reads the model's own sum of the heads.
                borrowing.stand_in(wiring.output.module, partial(_zeros, self.graph.width))
        sizes = [group.receivers * group.senders for group in self.groups]
        for group, incoming in zip(self.groups, mask.split(sizes), strict=True):
            if group.kind == "logits":
                network.change(Site("state", group.level), partial(read, group, incoming))
            elif group.receivers > 1:
                self.heads[group.level].attend_by(partial(projected, group, incoming))
            else:
                change_input(self.reader(group).module, partial(normed, group, incoming))


def _zeros(width: int, like: Tensor) -> Tensor:
    return like.new_zeros(*like.shape[:-1], width)


def change_input(module: nn.Module, change: Callable[[Tensor], Tensor]) -> None:
    """For now, give `module` what `change` makes of its input [token, width]."""

    def hook(_: nn.Module, args: tuple, kwargs: dict) -> hooks.Arguments:
        states = hooks.main_input(args, kwargs)
        return hooks.with_main_input(args, kwargs, change(states.flatten(0, -2)).view(states.shape))

    borrowing.before(module, hook)
