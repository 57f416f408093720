"""Worlds for `faces`: a closed ring where the answer is read, and what only resembles one."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from calibration.known import World
from calibration.running import quick_plan, ran, real_model
from calibration.worlds.cycles import COUNTS, Code, Planted, code
from caseback.claims.findings import Finding


def _arc(turn: float, count: int) -> Code:
    """Even steps along so much of a `turn`, centred and of unit size."""
    angles = 2 * np.pi * turn * np.arange(count) / (count - 1)
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    points -= points.mean(0)
    return lambda places: points[places] / np.sqrt(points.var(0).sum())


def _held(
    seed: int,
    cycle: str,
    ring: float,
    turn: float | None = None,
    answers: bool = True,
    only_early: bool = False,
) -> Mapping[str, Finding]:
    """The values have the same layout at every depth or, `only_early`, none where the answer is read."""
    rng, count = np.random.default_rng(seed), COUNTS[cycle]
    early = code(rng, count, ring, _arc(turn, count) if turn else None)
    late = code(rng, count, 2 / (count - 1)) if only_early else early
    planted = Planted(
        rng, lambda table: late(table.start), lambda table: early(table.start), lambda _: answers
    )
    return planted.findings("faces", cycle, seed)


def _embeddings_under_untrained_blocks(seed: int) -> Mapping[str, Finding]:
    trained = real_model("openai-community/gpt2")
    model = trained.twin_maker(seed + 100)()
    embeddings = model.network.module.get_input_embeddings()
    embeddings.load_state_dict(trained.network.module.get_input_embeddings().state_dict())
    return ran(model, quick_plan("faces", seed))


WORLDS = [
    World(
        "mechanism",
        "a ring that holds half of the variance, where each value also has a direction of its own",
        partial(_held, cycle="months", ring=0.5),
        {"faces.months": "supported"},
    ),
    World(
        "source",
        "days with 0.56 of their variance on a ring",
        partial(_held, cycle="days", ring=0.56),
        {"faces.days": "supported"},
    ),
    *(
        World("impostor", what, partial(_held, cycle=cycle, **options), {f"faces.{cycle}": "not supported"})
        for what, cycle, options in [
            ("a straight line", "months", {"ring": 0.9, "turn": 0.01}),
            ("an arc of two thirds of a turn", "months", {"ring": 0.8, "turn": 2 / 3}),
            ("an arc of half a turn", "days", {"ring": 0.8, "turn": 0.5}),
            ("a ring that is gone where the answer is read", "days", {"ring": 0.8, "only_early": True}),
        ]
    ),
    World(
        "impostor",
        "a ring at every depth of a model that answers nothing",
        partial(_held, cycle="days", ring=0.8, answers=False),
        {"faces.days": "untestable"},
    ),
    World(
        "impostor",
        "gpt2's embeddings under untrained blocks",
        _embeddings_under_untrained_blocks,
        {f"faces.{cycle}": "not supported" for cycle in COUNTS},
        runs=3,
        slow=True,
    ),
]
