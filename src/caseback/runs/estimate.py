"""What a run would cost, from a model's config and tokenizer and a brief test of the device."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch

from caseback.claims.plan import Plan, StudyPlan
from caseback.engine import kernels
from caseback.engine.settings import Kernel
from caseback.errors import CasebackError
from caseback.network import loading, memory
from caseback.network.attention import can_share_a_row
from caseback.network.tokens import Tokens
from caseback.planning import catalogue
from caseback.runs import room
from caseback.runs.footprint import Architecture, Footprint, costs, crowding
from caseback.runs.models import base_of
from caseback.runs.request import Request, refuse_what_cannot_run
from caseback.store.setup import Setup
from caseback.studies.previews import Items
from caseback.studies.study import Study

_EFFICIENCY = 0.45  # of a sweep, against bare matrix products


@dataclass(frozen=True)
class DryRun:
    """What a run would do, and what it would cost."""

    plan: Plan
    items: dict[str, list[Items]]  # by study
    warnings: list[str]  # those that concern no one set of items
    costs: dict[str, float]  # by capture, in tokens through the whole stack; 0 if unknown
    speed: float  # tokens a second
    memory: Footprint
    workers: int
    dtype: str
    device: str


def estimate(request: Request, model: str | os.PathLike) -> DryRun:
    """What the run in `request` would do on `model`."""
    planned, options, source = request.plan, request.loading, room.source(model, request)
    dtype, engine = options.get("dtype"), options.get("engine", "fast")
    architecture, device = Architecture.of(source), loading.checked_device(options.get("device"))
    config, prompting = architecture.config, options.keys() & {"bos", "chat", "special", "chat_options"}
    tokens = Tokens(source.tokenizer(), **{name: options[name] for name in prompting})
    if "base" in planned.roles:
        base_of(model, request)
    precision, warnings = loading.named_dtype(dtype or "bfloat16"), []
    try:
        precision = loading.fitting_dtype(config, dtype, device, source.trust_remote_code)
        if dtype is None and precision != torch.float32:
            warnings.append("The weights do not fit in float32, so the run would fall back to bfloat16.")
        elif dtype is None and (
            why := crowding(architecture, request.studies, planned, memory.free_bytes(device))
        ):
            precision = torch.bfloat16
            warnings.append(why)
    except CasebackError as too_large:
        warnings.append(str(too_large))
    shape = architecture.shape
    if engine == "fast" and not can_share_a_row(architecture.empty):
        engine = "batched"
        warnings.append("This model will probably get the batched engine, so the time is for that one.")
    items, context = {}, getattr(config.get_text_config(), "max_position_embeddings", None)
    budget: dict[str, float] = {}
    for name, study in planned.studies.items():
        try:
            refuse_what_cannot_run(request.studies, alone := Plan(studies={name: study}))
            budget |= costs(request.studies, alone, shape, engine)
        except CasebackError as refusal:
            warnings.append(f"{name} would refuse to run: {refusal}")
        warnings += _out_of_reach(request.studies[name], Setup(study, text=request.text))
        if previewed := list(request.studies[name].preview(tokens, Setup(study, text=request.text))):
            items[name] = _about_the_users(previewed, request.studies[name], tokens, study)
            longest = max((found.longest for found in items[name]), default=0)
            if context and longest > context:
                warnings.append(f"{name}: a prompt has {longest:,} tokens, and the model takes {context:,}.")
    placed = loading.best_device() if device == "auto" else device
    workers = request.workers or room.suitable_workers(model, request)
    peak = architecture.peak(request.studies, planned, precision, placed, workers)
    for place, needed in {device: peak.card, "cpu": peak.together}.items():
        if needed > (free := memory.free_bytes(place)):
            warnings.append(
                f"The run would use {needed / 1e9:.1f} GB on {place}, where {free / 1e9:.1f} are free."
            )
    return DryRun(
        planned,
        items,
        warnings,
        budget,
        _EFFICIENCY * _flops(shape.width, precision, placed) / (2 * architecture.block_weights),
        peak,
        workers,
        str(precision).removeprefix("torch."),
        placed,
    )


def _out_of_reach(study: Study, setup: Setup) -> Iterator[str]:
    """The claims whose bounds would miss their thresholds even if every trial agreed."""
    short = [
        id
        for id, estimates in study.best_case(setup).items()
        if id in setup.claims
        for name, best in estimates.items()
        if not (best.bounds and all(map(setup.claims[id].criteria[name].met_by, best.bounds)))
    ]
    by_remedy: dict[tuple[str, ...], list[str]] = {}
    for id in dict.fromkeys(short):
        by_remedy.setdefault(tuple(setup.claims[id].more), []).append(id)
    for keys, ids in by_remedy.items():
        remedy = f" A plan gives more through {', '.join(keys)}." if keys else ""
        yield f"Even perfect data could not support {', '.join(ids)}, as there are too few items.{remedy}"


def _about_the_users(previewed: list[Items], study: Study, tokens: Tokens, plan: StudyPlan) -> list[Items]:
    """Without the warnings that the built-in stimuli raise too, which the study's controls answer."""
    if not study.ships or not any(found.warnings for found in previewed):
        return previewed
    usual = catalogue.usual_plans(catalogue.select(study.name), plan.quick)[study.name]
    try:
        known = {(found.name, w) for found in study.preview(tokens, Setup(usual)) for w in found.warnings}
    except CasebackError:  # It has nothing to read but what the user gives.
        return previewed
    return [replace(f, warnings=[w for w in f.warnings if (f.name, w) not in known]) for f in previewed]


def _flops(width: int, dtype: torch.dtype, device: str) -> float:
    """The best of a few products of the size that a block makes."""
    width = min(width, 2048)
    rows, weight = (torch.ones(count, width, dtype=dtype, device=device) for count in (256, 2 * width))
    best = float("inf")
    choices: list[Kernel] = ["stock", *(kernels.others(dtype) if device == "cpu" else ())]
    for kernel in choices * 8:
        started = time.perf_counter()
        kernels.product(kernel, rows, weight)[0, 0].item()  # Reading waits for an accelerator.
        best = min(best, time.perf_counter() - started)
    return 2 * len(rows) * weight.numel() / best
