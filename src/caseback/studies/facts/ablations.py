"""Whether each answer still ranks first without its relation's mover head, and without others."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from caseback.studies.facts.choices import Choices
from caseback.studies.facts.ranking import Ranking
from caseback.studies.heads import Head


def ablated(choices: Choices, ranking: Ranking, rng: np.random.Generator) -> xr.Dataset:
    """Every ablation that is `planned`, as it is `stored`."""
    ablations = list(planned(choices, rng))
    _, rows, heads = zip(*ablations, strict=True)
    return stored(ablations, ranking.first_without(rows, heads))


def stored(ablations: list[tuple[str, int, Head]], first: ArrayLike) -> xr.Dataset:
    """Along `ablation`: its `kind`, its `subject`, its `head` and whether the answer still ranks `first`."""
    kinds, rows, heads = zip(*ablations, strict=True)
    return xr.Dataset(
        {
            "ablation_kind": ("ablation", list(kinds)),
            "ablation_subject": ("ablation", list(rows)),
            "ablation_head": (("ablation", "place"), np.array(heads)),
            "ablation_first": ("ablation", np.asarray(first)),
        }
    )


def planned(choices: Choices, rng: np.random.Generator) -> Iterator[tuple[str, int, Head]]:
    """For each subject of a relation that was patched, the heads to ablate, with the kind of each.

    The "mover" is chosen without the subject's half. The "strong" are for the figure. The "other" heads are
    the control, which is dear, so only held-out subjects with an answer to lose get it.
    """
    captured, settings = choices.captured, choices.settings
    every = map(Head._make, product(captured.head_block.values.tolist(), range(captured.sizes["head"])))
    rest = [head for head in every if head not in choices.movers.values()]
    others = [rest[index] for index in rng.permutation(len(rest))[: settings.other_heads]]
    strong = {name: _strong(choices, name) for name in choices.names}
    about = (captured[name].values.tolist() for name in ("relation", "held_out", "ranked_first"))
    for row, (name, held_out, is_right) in enumerate(zip(*about, strict=True)):
        yield from (("strong", row, head) for head in strong.get(name, ()))
        if is_right and (mover := choices.movers.get((name, held_out))):
            yield "mover", row, mover
            yield from (("other", row, head) for head in others if held_out)


def _strong(choices: Choices, relation: str) -> list[Head]:
    """The relation's strongest heads and, if `every_head` is set, the rest of the best one's block."""
    patches, recoveries = choices.relations == relation, choices.captured.head_total
    tried = recoveries.head_block.values[np.isfinite(recoveries.values[patches]).all((0, 2))]
    ranked = choices.ranked_heads(patches, tried)
    beside = [head for head in ranked if head.block == ranked[0].block and choices.settings.every_head]
    return list(dict.fromkeys([*ranked[: choices.settings.ablated_heads], *beside]))
