"""The tokens and memory that a run will take, from its plan. benchmarks/memory.py checks the memory."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from caseback.claims.plan import Plan
from caseback.engine.outputs import ROWS_AT_ONCE
from caseback.engine.settings import Tuning
from caseback.network import loading
from caseback.network.architectures import from_config
from caseback.network.source import Source
from caseback.runs.room import has_room_for_copies
from caseback.store.setup import Memory, Setup, Shape
from caseback.studies.study import Study

# In bytes, as measured on Linux.
_LIBRARIES = 0.55e9  # in each process
_PAGE = 0.15e9  # the libraries that draw it
_KEPT_BY_THE_HEAP = 0.2e9
_HALF_PRECISION = 0.7e9  # A CPU keeps code and buffers for each shape of product in it.
_STATES_A_TOKEN = 64  # in a batch of trials, with what it reads


def costs(
    studies: Mapping[str, Study], plan: Plan, shape: Shape, engine: str = "fast", done: Container[str] = ()
) -> dict[str, float]:
    """By capture that is not `done`, the tokens that `engine` will put through the whole stack, or 0."""
    estimates = {}
    for name, planned in plan.studies.items():
        slowdown = 1 if engine == "fast" else getattr(studies[name].slowdown(), engine)
        for capture, role in planned.captures(name).items():
            if capture not in done:
                estimates[capture] = slowdown * studies[name].cost(Setup(planned, role=role), shape)
    return estimates


class Footprint(NamedTuple):
    """In bytes: of the largest process and of all together, in main memory; and on a card."""

    process: float
    together: float
    card: float


@dataclass(frozen=True)
class Architecture:
    """A model without its weights."""

    config: Any
    trust: bool
    empty: Any  # on the meta device
    is_adapter: bool = False

    @classmethod
    def of(cls, source: Source) -> "Architecture":
        """Builds it from the config of `source`."""
        config, trust = source.config(), source.trust_remote_code
        with torch.device("meta"):
            return cls(
                config, trust, from_config(config, torch.float32, trust), source.separate_base() is not None
            )

    @property
    def block_weights(self) -> int:
        """All but those of the embedding and the unembedding."""
        ends = {self.empty.get_input_embeddings().weight, self.empty.get_output_embeddings().weight}
        return self.empty.num_parameters() - sum(weight.numel() for weight in ends)

    @property
    def shape(self) -> Shape:
        """What the studies are told of it."""
        sizes, unembedding = self.config.get_text_config(), self.empty.get_output_embeddings().weight
        heads, share = getattr(sizes, "num_attention_heads", 0), unembedding.numel() / self.block_weights
        return Shape(sizes.num_hidden_layers, heads, share, width=unembedding.shape[1])

    def needs(self, studies: Mapping[str, Study], plan: Plan) -> dict[str, Memory]:
        """What each study says that it needs."""
        return {
            name: studies[name].memory_needed(Setup(planned), self.shape)
            for name, planned in plan.studies.items()
        }

    def held_beside(self, plan: Plan) -> int:
        """The most models that a study holds beside this one. An adapter shares its weights with its base."""
        shared = {"model", "base"} if self.is_adapter else {"model"}
        return max(len(set(study.beside) - shared) for study in plan.studies.values())

    def peak(
        self, studies: Mapping[str, Study], plan: Plan, dtype: torch.dtype, device: str, workers: int
    ) -> Footprint:
        """If there are several `workers`, the command's own process holds only the page."""
        needs, on_cpu = self.needs(studies, plan), device == "cpu"
        vocabulary, width = self.empty.get_output_embeddings().weight.shape
        weights = loading.weight_bytes(self.config, dtype, self.trust)
        # The copies of a twin or a base: in every worker if a study holds them, or in half if there is room.
        half, beside = max(workers // 2, 1), self.held_beside(plan)
        in_turn = plan.roles - {"model", *(role for study in plan.studies.values() for role in study.beside)}
        apart = len(in_turn) * has_room_for_copies(weights, device, half)
        others = weights * (workers * beside + half * apart)
        batch = 4 * (Tuning().batch_tokens * _STATES_A_TOKEN * width + 2 * ROWS_AT_ONCE * vocabulary)
        on_device = max(batch, *(need.on_device for need in needs.values()))
        idle = _LIBRARIES + _KEPT_BY_THE_HEAP
        if on_cpu:
            idle += weights + _HALF_PRECISION * (dtype.itemsize < 4)
        busy = [need.on_host + on_cpu * max(batch, need.on_device) for need in needs.values()]
        busiest = sorted(busy, reverse=True)[:workers]
        # The analysis of each study reads its own captures, and those of the studies that it builds on.
        page = _PAGE + sum(
            needs[read].captured * len(plan.studies[read].roles)
            for name, study in plan.studies.items()
            for read in (*study.needs, name)
            if read in needs
        )
        fullest = idle + on_cpu * weights * (beside + apart) + busiest[0]
        card = 0 if on_cpu else workers * (weights + on_device) + others
        if workers == 1:
            return Footprint(fullest + page, fullest + page, card)
        together = workers * idle + on_cpu * others + sum(busiest) + _LIBRARIES + page
        return Footprint(max(fullest, _LIBRARIES + page), together, card)


def crowding(model: Architecture, studies: Mapping[str, Study], plan: Plan, free: int) -> str | None:
    """Why to run in bfloat16, if weights in float32 would fit and leave a study too little room."""
    name, need = max(model.needs(studies, plan).items(), key=lambda item: item[1].on_device)
    weights = loading.weight_bytes(model.config, torch.float32, model.trust)
    if not weights < loading.FOR_WEIGHTS * free:  # The loader then chooses bfloat16 itself.
        return None
    if (weights := weights * (1 + model.held_beside(plan))) + need.on_device < free:
        return None
    return (
        f"In float32 the weights would leave {max(free - weights, 0) / 1e9:.1f} GB, and {name} needs "
        f"{need.on_device / 1e9:.1f} GB, so the model runs in bfloat16, where rounding can hide small "
        "effects. Pass dtype='bfloat16' to accept that."
    )
