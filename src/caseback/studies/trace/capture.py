"""Maps each task on the choosing pairs, and patches the strongest heads and neurons on the held-out ones."""

import warnings
from functools import partial

import numpy as np
import xarray as xr

from caseback.engine.footprint import ModelSizes
from caseback.errors import CasebackError, CasebackWarning, UnsupportedError
from caseback.model.model import Model
from caseback.store.setup import Memory, Setup, Shape
from caseback.studies.trace import design, maps
from caseback.studies.trace.design import Settings
from caseback.tasks import judging
from caseback.tasks.captures import joined
from caseback.tasks.sample import draw, scored
from caseback.tasks.schema import lengths, task_names
from caseback.tasks.targets import Targets
from caseback.trials import Site

GROWTH = (1 / 8, 1 / 4, 1 / 2, 2, 4)  # other sizes of a chosen set, as multiples of the one that is judged


def cost(setup: Setup, shape: Shape) -> float:
    """The work of `capture`, in tokens through the whole stack. A patch reruns half of it, on average."""
    settings, head_sets, total = setup.settings_as(Settings), design.head_sets(setup), 0.0
    for name, head_set in head_sets.items():
        lacking = [
            head for head in head_set.members if head.block >= shape.blocks or head.number >= shape.heads
        ]
        if lacking and shape.heads and not shape.guessed:
            raise CasebackError(
                f"trace.head_sets.{name}: There is no head {lacking[0]} in {shape.blocks} blocks of "
                f"{shape.heads} heads. Both count from 0."
            )
    heads = design.set_size(settings.head_share, shape.blocks * shape.heads)
    alone = 2 * heads + 1.5 * settings.confirmed * len(design.KINDS)
    for name in task_names(setup):
        size = lengths(setup, name)
        pairs = min(settings.pairs, size.pairs)
        sets = 2 + sum(head_set.task == name for head_set in head_sets.values())
        runs = 2 + 2 * settings.steps + alone / 2 + 0.9 * (sets + 2 * len(GROWTH))
        random = 0.9 * sets * settings.draws * min(settings.control_pairs, pairs)
        by_span = min(settings.mapped, pairs) * len(design.PARTS) * shape.blocks
        total += pairs * (8 * size.whole + runs * size.changed) + (by_span + random) * size.changed
    return total


def memory_needed(setup: Setup, shape: Shape) -> Memory:
    """One batch with gradients."""
    sizes = ModelSizes(shape.blocks, shape.heads, shape.width)
    longest = max((lengths(setup, name).changed for name in task_names(setup)), default=0)
    return Memory(on_device=sizes.batch_bytes("sites", max(sizes.batch_tokens(on_cpu=True), longest)))


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """For each task, its pairs' scores, its maps, and the held-out scores under each set of units."""
    return joined({name: _task(model, setup, name) for name in task_names(setup)})


def _task(model: Model, setup: Setup, name: str) -> xr.Dataset:
    settings = setup.settings_as(Settings)
    sample = draw(model.tokens, setup, name, settings.pairs)
    captured = setup.parts.one(partial(scored, model, sample))
    if caveat := judging.caveat(captured):
        warnings.warn(f"In the task {name}: {caveat}", CasebackWarning, stacklevel=2)
    if judging.obstacle(captured):
        return captured

    def targets(among: np.ndarray) -> Targets:
        return Targets(model, sample.among(among).matches, setup.parts)

    choosing, held_out, unedited = ~sample.held_out, targets(sample.held_out), captured.target.values
    first = [held_out.matches[index] for index in judging.first_apart(captured, settings.control_pairs)]
    together = partial(_together, held_out, Targets(model, first, setup.parts), setup, name)
    usable = choosing & (judging.gaps(captured) > 0)
    mapped = usable & (usable.cumsum() <= settings.mapped)
    captured["is_mapped"] = "pair", mapped
    captured = captured.merge(maps.by_span(targets(mapped), unedited[mapped]))
    captured = captured.merge(_units(targets(choosing), unedited[choosing], setup, name))
    for kind, share in (("head", settings.head_share), ("neuron", settings.neuron_share)):
        if f"{kind}_missing" not in captured:
            order, key = _strongest_first(captured, kind), f"{kind}s"
            count = design.set_size(share, len(order))
            captured = captured.merge(together(kind, order[:count], key))
            captured = captured.merge(_growing(held_out, kind, order, count, key))
    for key, head_set in design.head_sets(setup).items():
        if head_set.task == name and "head_missing" not in captured:
            members = np.array(head_set.members)
            captured = captured.merge(together("head", members, f"named.{key}"))
    return captured


def _units(choosing: Targets, unedited: np.ndarray, setup: Setup, name: str) -> xr.Dataset:
    """For each kind, `KIND_estimate` and `KIND_exact` [block, unit], or the reason `KIND_missing`."""
    settings, model, result = setup.settings_as(Settings), choosing.model, xr.Dataset()
    for kind in design.KINDS:
        try:
            model.network.require(kind)
        except UnsupportedError as lack:
            result[f"{kind}_missing"] = str(lack)
    if not (kinds := [kind for kind in design.KINDS if f"{kind}_missing" not in result]):
        return result
    screen = setup.parts.one(partial(maps.screened, model, choosing.matches, kinds, settings.steps))
    if "no_gradients" in screen:
        if "head" in kinds:
            model.fall_back("The study trace has no gradients on this model, so it patches every head.")
            every = maps.ranked(maps.zeros(model, "head"))
            result["head_exact"] = maps.confirmed(choosing, unedited, "head", every)
        return result.assign({f"{kind}_missing": screen.no_gradients for kind in kinds if kind != "head"})
    for kind in kinds:
        rng = setup.rng(f"{name} confirmed {kind}")
        places = _to_confirm(screen[f"{kind}_estimate"].values, kind, settings, rng)
        result[f"{kind}_exact"] = maps.confirmed(choosing, unedited, kind, places)
    return result.merge(screen)


def _to_confirm(estimate: np.ndarray, kind: str, settings: Settings, rng: np.random.Generator) -> np.ndarray:
    """[place, 2]: the largest estimates, and half as many others, which could show what gradients miss."""
    by_size = maps.ranked(abs(estimate))
    places = [
        by_size[: settings.confirmed],
        rng.permutation(by_size[settings.confirmed :])[: settings.confirmed // 2],
    ]
    if kind == "head":  # Exact patches then choose among twice as many as are wanted.
        places.append(maps.ranked(estimate)[: 2 * design.set_size(settings.head_share, len(by_size))])
    return np.unique(np.concatenate(places), axis=0)


def _strongest_first(captured: xr.Dataset, kind: str) -> np.ndarray:
    """[rank, 2]. Heads are ranked by their exact effect where it is known. Neurons are too many for that."""
    if kind == "neuron":
        return maps.ranked(captured.neuron_estimate.values)
    return maps.ranked(captured.head_exact.fillna(captured.get("head_estimate", np.nan)).values)


def _together(
    held_out: Targets, first: Targets, setup: Setup, task: str, kind: str, members: np.ndarray, key: str
) -> xr.Dataset:
    """The held-out scores with `members` [member, 2] patched together, and the `first` with random sets."""
    rng, present = setup.rng(f"{task} random {key}"), np.isfinite(maps.zeros(held_out.model, kind))
    if not present[tuple(members.T)].all():
        return xr.Dataset({f"{key}_missing": "The plan names a head in a block that has no such head."})
    if kind == "head":
        pools = [(np.argwhere(present), len(members))]
    else:  # as many from each block
        places = np.argwhere(present)
        pools = [(places[places[:, 0] == block], n) for block, n in enumerate(np.bincount(members[:, 0]))]
    random = [
        np.concatenate([rng.choice(pool, count, replace=False) for pool, count in pools if count])
        for _ in range(setup.settings_as(Settings).draws)
    ]
    return xr.Dataset(
        {
            f"{key}_members": ((f"{key}_member", "place"), members),
            f"{key}_patched": ("judged", held_out.patched([_sites(kind, members)])[:, 0]),
            f"{key}_random": (
                ("control_pair", "draw"),
                first.patched([_sites(kind, units) for units in random]),
            ),
        }
    )


def _growing(held_out: Targets, kind: str, order: np.ndarray, count: int, key: str) -> xr.Dataset:
    """The held-out scores with fewer and with more of the strongest units than the `count` that is judged."""
    sizes = sorted({min(max(round(factor * count), 1), len(order)) for factor in GROWTH})
    scores = held_out.patched([_sites(kind, order[:size]) for size in sizes])
    return xr.Dataset({f"{key}_growing": (("judged", f"{key}_size"), scores)}, {f"{key}_size": sizes})


def _sites(kind: str, members: np.ndarray) -> list[Site]:
    """One site for each block of `members` [member, 2], with all of its units."""
    blocks, units = members.T
    return [Site(kind, block, tuple(units[blocks == block].tolist())) for block in np.unique(blocks).tolist()]
