"""Worlds for `languages`: Chinese days on the English circle, and what only resembles that."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from calibration.known import World
from calibration.worlds.cycles import Planted, code, results
from caseback.claims.findings import Finding

STATED, COMPUTED = "languages.stated.zh", "languages.computed.zh"


def _speaking(
    seed: int,
    shared: float,
    computes: bool = True,
    cognates: bool = False,
    noise: float = 0.4,
    **settings: int,
) -> Mapping[str, Finding]:
    """`shared` is the part of the Chinese days' variance that is in the English codes, and not their own.

    Each language keeps the start beside the answer. With `cognates`, the twin's days are shared too.
    """
    rng = np.random.default_rng(seed)
    english, chinese = ((code(rng, 7, 1 / 3), code(rng, 7, 0.7)) for _ in range(2))
    tokens = code(rng, 7, 1 / 3)

    def states(table: pd.DataFrame) -> np.ndarray:
        ends = results(table) if computes else table.start
        common, apart = (
            0.6 * start(table.start) + 0.8 * answer(ends) for start, answer in (english, chinese)
        )
        return np.sqrt(shared) * common + np.sqrt(1 - shared) * apart if "language" in table else common

    twin = (lambda table: 3 * tokens(table.start)) if cognates else None
    return Planted(rng, states, noise=noise, twin=twin).findings("languages", "days", seed, **settings)


WORLDS = [
    World(
        "mechanism",
        "codes that are mostly shared, with the start kept beside the answer",
        partial(_speaking, shared=0.8),
        {STATED: "supported", COMPUTED: "supported"},
    ),
    World(
        "source",
        "stated and computed days that land about 0.95 of the time, as in Qwen3-8B",
        partial(
            _speaking, shared=0.8, noise=1.7, wordings=32
        ),  # A quick run has the power for only some seeds.
        {STATED: "supported"},
    ),
    World(
        "impostor",
        "a ring of the language's own",
        partial(_speaking, shared=0),
        {STATED: "not supported", COMPUTED: "not supported"},
    ),
    World(
        "impostor",
        "shared tokens, and a state that stays at its start",
        partial(_speaking, shared=1, computes=False, cognates=True),
        {STATED: "not supported", COMPUTED: "refuted"},
    ),
]
