"""Where to patch. The last token is patched everywhere, and shows where the dearer patches are needed."""

import numpy as np

from caseback.methods.pairs import ROLES
from caseback.model.model import Model
from caseback.studies.facts.choices import Choices
from caseback.studies.facts.patches import DONOR, Wanted

_SUBJECT, _LAST = ROLES.index("subject end"), ROLES.index("last")


def waypoints(blocks: int) -> range:
    """The few blocks at which the subject is patched however far off the hand-off is."""
    return range(0, blocks, max(blocks // 4, 1))


def first(model: Model, dissected: np.ndarray, moving: np.ndarray) -> Wanted:
    """The last token at every block, block 0's writes at the subject, and the whole of the `dissected`."""
    whole = np.broadcast_to(dissected[:, None, None], (len(dissected), model.blocks, len(ROLES)))
    at_last = whole | (np.arange(len(ROLES)) == _LAST)
    wanted = {"state": at_last}
    if model.network.levels("attention"):
        wanted |= {"attention": at_last, "attention_window": whole}
    if model.network.levels("mlp"):
        wanted |= {"mlp": whole, "mlp_window": at_last}
    if model.network.writes(0):
        wanted["writes"] = _first_block(model.blocks, moving)
    return wanted


def second(choices: Choices, moving: np.ndarray, heads: int) -> Wanted:
    """The subject near each relation's hand-off, the likeliest blocks' heads, and the donors' patches."""
    captured, dissected = choices.captured, choices.captured.dissected.values
    blocks, roles = captured.block.values, np.arange(len(ROLES))
    starts = {name: choices.first_near(name) for name in choices.names}
    near = blocks >= np.array([starts[name] for name in choices.relations])[:, None]
    subject = (near | np.isin(blocks, waypoints(len(blocks)))) & ~dissected[:, None]
    wanted = {"state": subject[..., None] & (roles == _SUBJECT)}
    donated = {"state": near[..., None] & np.isin(roles, (_SUBJECT, _LAST))}
    for sweep in filter(captured.__contains__, ("attention", "mlp_window")):
        donated[sweep] = (blocks == choices.peaks(sweep)[:, None])[..., None] & (roles == _LAST)
    if "first_writes" in captured:
        donated["writes"] = _first_block(len(blocks), moving)
    if heads:
        tried = np.zeros(near.shape, dtype=bool)
        tried[dissected] = choices.settings.every_head
        for (name, _), choosers in choices.halves():
            if choosers.any():
                tried[np.ix_(choices.relations == name, choices.head_blocks(choosers))] = True
        wanted["heads"] = tried[..., None].repeat(heads, -1)
    return wanted | _from_donors(choices, donated)


def third(choices: Choices, heads: int) -> Wanted:
    """Each patch's mover head, from its donor."""
    cells = np.zeros((len(choices.relations), choices.captured.sizes["block"], heads), dtype=bool)
    for half, head in choices.movers.items():
        cells[choices.of(half), head.block, head.number] = True
    return _from_donors(choices, {"heads": cells})


def _from_donors(choices: Choices, wanted: Wanted) -> dict[str, np.ndarray]:
    given = choices.captured.donor.values[:, None, None] >= 0
    return {DONOR + sweep: cells & given for sweep, cells in wanted.items()}


def _first_block(blocks: int, moving: np.ndarray) -> np.ndarray:
    """At the end of the subject, whose role is "last" if nothing follows it."""
    cells = np.zeros((len(moving), blocks, len(ROLES)), dtype=bool)
    cells[np.arange(len(moving)), 0, np.where(moving, _SUBJECT, _LAST)] = True
    return cells
