"""One prompt's score as an affine function of its embeddings, and how it divides among the model's parts."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from caseback.engine.gradients import EMBEDDING
from caseback.network import borrowing, holding, hooks
from caseback.network.network import Network
from caseback.trials import Site
from caseback.trials.score import Ids

KINDS = ("head", "neuron")


class Unit(NamedTuple):
    """One head or neuron, at one position."""

    kind: str
    block: int
    position: int
    number: int

    @property
    def site(self) -> Site:
        """Where it is edited."""
        return Site(self.kind, self.block, self.number)


class HeldRun:
    """A run of `ids` under the rule of `network/holding.py`. It is made and used in one borrowing function.

    The score is the logit of `answer` less that of `against`. None stands for the likeliest token as the
    answer, and for the mean logit against it.
    """

    def __init__(
        self,
        network: Network,
        ids: Ids,
        answer: int | None,
        against: int | None,
        kinds: Sequence[str] = KINDS,
    ) -> None:
        self.network = network
        self.sites = [Site(kind, level) for kind in kinds for level in network.levels(kind)]
        self._made: dict[Site, Tensor] = {}  # each [position, width], as the part made it
        self._taken: dict[Site, Tensor] = {}  # the same, as the model went on with it
        self._stopped: list[Unit] = []  # No gradient goes on through these.
        borrowing.leave_inference_mode()
        self._knob = torch.zeros((), device=network.device, requires_grad=True)
        self.logits = self._forward(ids)  # [vocabulary]
        self.answer = int(self.logits.argmax()) if answer is None else answer
        self.score = self.logits[self.answer] - (
            self.logits.mean() if against is None else self.logits[against]
        )
        *gradients, self.biases = self._backward(self.score, None, [*self._taken.values(), self._knob])
        self._gradients = dict(zip(self._taken, gradients, strict=True))

    def shares(self, site: Site) -> Tensor:
        """[position, unit]: the values at `site`, times the score's gradient there."""
        return self._shares(site, self._gradients[site])

    def carried(self, units: Sequence[Unit]) -> Tensor:
        """The part of the score that passes through any of `units`. A path through two counts once."""
        return self._arriving(self.score, None, units, with_tokens=False).sum()

    def edges(self, units: Sequence[Unit]) -> Tensor:
        """[unit + 1, position + unit]: what each unit, and then the score, gets from each token and unit.

        An edge is the part of the score that goes from its sender to its receiver through no other of
        `units`. So a sender's edges add up to its share.
        """
        rows = []
        for unit in units:
            site, cells = unit.site.whole, (unit.position, self.network.columns(unit.site))
            gradient = torch.zeros_like(self._gradients[site])
            gradient[cells] = self._gradients[site][cells]
            rows.append(self._arriving(self._made[site], gradient, units))
        return torch.stack([*rows, self._arriving(self.score, None, units)])

    def _forward(self, ids: Ids) -> Tensor:
        network = self.network
        network.evaluate()
        network.fuse()
        borrowing.differentiate(network.module)
        network.change(EMBEDDING, self._start)
        for site in self.sites:
            network.change(site, partial(self._watch, site))
        network.read_out()
        if not hooks.has_foreign(
            network.module
        ):  # A caller's hook on the unembedding expects every position.
            borrowing.before(network.unembedding, lambda _, args, kwargs: ((args[0][:, -1:],), kwargs))

        @borrowing.restoring
        def run() -> Tensor:
            holding.hold(network.module, self._knob)
            return network.module(input_ids=network.row(ids), use_cache=False, **hooks.PLAIN_OUTPUT).logits

        return run()[0, -1].float()

    def _start(self, states: Tensor) -> Tensor:
        self._taken[EMBEDDING] = states.detach().requires_grad_()
        return self._taken[EMBEDDING].clone()  # The model may go on to change it in place.

    def _watch(self, site: Site, values: Tensor) -> Tensor:
        # A hook that held the run would keep its graph alive, out of the collector's sight.
        valve = values.view_as(values)
        valve.register_hook(partial(_stop, self.network, site, self._stopped))
        self._made[site], self._taken[site] = values, valve.view_as(valve)
        return self._taken[site]

    def _arriving(
        self, output: Tensor, gradient: Tensor | None, units: Sequence[Unit], with_tokens: bool = True
    ) -> Tensor:
        """[position + unit]: what `output` gets from each, through no other of `units`."""
        sites = [*[EMBEDDING] * with_tokens, *dict.fromkeys(unit.site.whole for unit in units)]
        self._stopped[:] = units
        gradients = self._backward(output, gradient, [self._taken[site] for site in sites])
        shares = {site: self._shares(site, found) for site, found in zip(sites, gradients, strict=True)}
        of_units = [shares[unit.site.whole][unit.position, unit.number, None] for unit in units]
        return torch.cat([shares[EMBEDDING][:, 0], *of_units] if with_tokens else of_units)

    def _backward(self, output: Tensor, gradient: Tensor | None, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        return torch.autograd.grad(output, inputs, gradient, retain_graph=True, materialize_grads=True)

    def _shares(self, site: Site, gradient: Tensor) -> Tensor:
        products = self._taken[site].detach().float() * gradient.float()
        return products.unflatten(1, (self.network.place(site).units, -1)).sum(-1).to(self.network.device)


def _stop(network: Network, site: Site, stopped: Sequence[Unit], gradient: Tensor) -> Tensor:
    for unit in stopped:
        if unit.site.whole == site:
            gradient = gradient.clone()
            gradient[unit.position, network.columns(unit.site)] = 0
    return gradient
