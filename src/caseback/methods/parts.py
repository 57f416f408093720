"""Which parts of a model an ablation takes out: each in turn, some together, or all but some."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from caseback.errors import CasebackError
from caseback.methods.patch import chosen_units
from caseback.model import arguments
from caseback.model.model import Model
from caseback.network import sites
from caseback.trials import ALL, Positions, Site
from caseback.trials.values import is_whole, plain, refuse_a_mask

Part = int | tuple[int, int]  # a block, (block, head) or (block, neuron)
Indices = int | Iterable[int] | None
Sets = Iterable[Iterable[Part]] | Mapping[str, Iterable[Part]]
Kept = Iterable[Part] | Mapping[Part, Positions]
# The sites that one run has ablated, each with the positions at which it is spared.
Removal = dict[Site, Positions]
NOWHERE = ()


@dataclass(frozen=True)
class AblationDesign:
    """The `removals`, in the order of their `axes`. Each has the same number of random `controls`."""

    axes: dict[str, list]
    removals: list[Removal]
    controls: list[Removal] = field(default_factory=list)
    kept: int | None = None  # how many parts a circuit has


def each_in_turn(model: Model, kind: str, blocks: Indices, units: Indices) -> AblationDesign:
    """[block], or [block, unit] for a kind that is divided."""
    swept, unit = arguments.levels(blocks, model.network.require(kind)), sites.KINDS[kind].unit
    chosen = chosen_units(model, sites.KINDS[kind], units)
    if not unit:
        return AblationDesign({"block": swept}, [{Site(kind, block): NOWHERE} for block in swept])
    removals: list[Removal] = [{Site(kind, block, one): NOWHERE} for block in swept for one in chosen]
    return AblationDesign({"block": swept, unit: chosen}, removals)


def together(model: Model, kind: str, sets: Sets, controls: int, rng: np.random.Generator) -> AblationDesign:
    """[set], under the sets' own names if they have them."""
    form = "[[(0, 1), (1, 2)], [(1, 0)]]" if sites.KINDS[kind].unit else "[[0, 1], [2]]"
    misshapen = CasebackError(f"`sets` must be lists of one or more parts each, such as {form}.")
    if not isinstance(sets, Iterable):
        raise misshapen
    lists = sets.values() if isinstance(sets, Mapping) else sets
    groups = [named_sites(model, kind, parts, misshapen) for parts in lists]
    if not groups or not all(groups):
        raise misshapen
    names = list(map(str, sets)) if isinstance(sets, Mapping) else [" ".join(map(name, g)) for g in groups]
    drawn = [_random_like(model, kind, list(dict.fromkeys(g)), rng) for g in groups for _ in range(controls)]
    return AblationDesign({"set": names}, list(map(_everywhere, groups)), list(map(_everywhere, drawn)))


def all_but(model: Model, kind: str, keep: Kept, controls: int, rng: np.random.Generator) -> AblationDesign:
    """One removal, of every part but those to `keep`. A mapping gives the positions at which each is kept."""
    form = "[(0, 1), (1, 2)]" if sites.KINDS[kind].unit else "[0, 2]"
    listed = named_sites(model, kind, keep, CasebackError(f"`keep` must be a list of parts, such as {form}."))
    kept = list(dict.fromkeys(listed))
    places = list(map(arguments.positions, keep.values())) if isinstance(keep, Mapping) else [ALL] * len(kept)

    def removal(spared: list[Site]) -> Removal:
        return _everywhere(_others(model, kind, spared)) | dict(zip(spared, places, strict=True))

    drawn = [removal(_random_like(model, kind, kept, rng)) for _ in range(controls)]
    return AblationDesign({}, [removal(kept)], drawn, len(kept))


def named_sites(model: Model, kind: str, parts: Any, misshapen: CasebackError) -> list[Site]:
    """The site of each of `parts`, unless the model lacks it."""
    if isinstance(parts, str) or not isinstance(plain(parts), Iterable):
        raise misshapen
    found = []
    for part in parts:
        place = np.array(plain(part), dtype=object)
        if place.shape != ((2,) if sites.KINDS[kind].unit else ()) or not all(map(is_whole, place.flat)):
            raise misshapen
        found.append(Site(kind, *map(int, place.flat)))
        model.network.columns(found[-1])
    refuse_a_mask([(site.level, *site.units) if site.units else site.level for site in found], "The parts")
    return found


def name(site: Site) -> str:
    """Such as "3" for a block's part, and "3.1" for one of its heads or neurons."""
    return str(site.level) if site.head is None else f"{site.level}.{site.head}"


def _everywhere(group: list[Site]) -> Removal:
    """The units of one block become one site, and so take one edit."""
    units: dict[Site, set[int]] = defaultdict(set)
    for site in group:
        units[site.whole].update(site.units)
    return {whole._replace(head=tuple(sorted(indices)) or None): NOWHERE for whole, indices in units.items()}


def _in_block(model: Model, kind: str, block: int) -> list[Site]:
    if not sites.KINDS[kind].unit:
        return [Site(kind, block)]
    return [Site(kind, block, one) for one in range(model.network.found(kind)[block].units)]


def _others(model: Model, kind: str, spared: list[Site]) -> list[Site]:
    """Every other part. A block that has nothing spared is one site, and so takes one edit."""
    left, touched, others = set(spared), {site.level for site in spared}, []
    for block in model.network.require(kind):
        in_block = _in_block(model, kind, block) if block in touched else [Site(kind, block)]
        others += [site for site in in_block if site not in left]
    return others


def _random_like(model: Model, kind: str, group: list[Site], rng: np.random.Generator) -> list[Site]:
    """As many parts, at random. Blocks have neurons enough for those to come from the same blocks."""

    def drawn(blocks: Iterable[int], count: int) -> list[Site]:
        pool = [site for block in blocks for site in _in_block(model, kind, block)]
        return [pool[index] for index in rng.choice(len(pool), count, replace=False)]

    if kind != "neuron":
        return drawn(model.network.require(kind), len(group))
    by_block = {block: drawn([block], count) for block, count in Counter(s.level for s in group).items()}
    return [by_block[site.level].pop() for site in group]
