"""Models that copy through a circuit, and models whose heads only look as if they did."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from calibration.known import World
from calibration.running import analysed, quick_plan, ran, real_model
from caseback.claims.findings import Finding
from caseback.store.setup import Setup
from caseback.studies.copying.design import Settings, head_sets

Scores = Mapping[tuple[int, int], float]  # by block and head
INDUCTION: Scores = {(3, 1): 0.7, (4, 6): 0.9, (4, 2): 0.8, (5, 0): 0.85}
PREVIOUS: Scores = {(2, 3): 0.8, (3, 2): 0.75, (5, 5): 0.99}
_CLAIMS = [f"copying.{name}" for name in ("in_context", "two_step", "heads", "specialists")]


def planted(
    seed: int,
    induction: Scores = INDUCTION,
    previous: Scores = PREVIOUS,
    second: float = 0.22,
    top_cost: float = 5,
    block_cost: float = 0,
    typical: float = 0.3,
    on_text: float = 0,
    shape: tuple[int, int] = (6, 12),
) -> xr.Dataset:
    """A capture of a model with heads of these scores, whose loss on a repeat is `second`.

    The costs of heads add up, in nats. The top set costs `top_cost` more than others, which cost a `typical`
    amount, and `block_cost` more if they are all in its blocks. Any one previous-token head costs 8. On
    ordinary text, the top set costs `on_text` and others about 0.091.
    """
    rng, setup = np.random.default_rng(seed), Setup(quick_plan("copying", seed).studies["copying"])
    settings = setup.settings_as(Settings)
    sequences, windows = settings.sequences, settings.windows
    losses = rng.normal(1, 0.2, (sequences, 2, settings.length - 1)) * [[13.6], [second]]
    read = xr.Dataset(
        {"token_loss": (("sequence", "pass", "offset"), losses)},
        {"offset": range(1, settings.length), "block": range(shape[0]), "head": range(shape[1])},
        {"scored": settings.scored},
    )
    for name, strong in (("induction", induction), ("previous_token", previous)):
        scores = rng.uniform(0.01, 0.03, shape)
        scores[*np.transpose(list(strong))] = list(strong.values())
        for dim, suffix, count in (("chooser", "_choosing", settings.choosing), ("sequence", "", sequences)):
            read[name + suffix] = (dim, "block", "head"), scores * rng.normal(1, 0.01, (count, *shape))
    sets = head_sets(
        read.induction_choosing.mean("chooser"), read.previous_token_choosing.mean("chooser"), settings, rng
    )
    size = sets.shape[1]
    costs = typical * rng.lognormal(-0.5, 1, shape) / size
    costs[np.unique(sets[0, :, 0])] += block_cost / size
    costs[*np.transpose(list(previous))] = 8
    costs[*sets[0].T] += top_cost / size
    repeats = costs[sets[..., 0], sets[..., 1]].sum(1) * rng.normal(1, 0.15, (sequences, len(sets)))
    intact = rng.normal(3.5, 0.5, windows)
    return read.assign(
        heads=(("set", "member", "place"), sets),
        repeat_baseline=("sequence", np.full(sequences, second)),
        repeat_loss=(("sequence", "set"), second + repeats),
        text_baseline=("window", intact),
        text_top=("window", intact + rng.normal(on_text, 0.03, windows)),
        text_random=("window", intact + 0.091 + rng.normal(0, 0.04, windows)),
        text_set=("window", 1 + np.arange(windows) % settings.random_sets),
    )


def _found(seed: int, **world: Any) -> dict[str, Finding]:
    return analysed("copying", quick_plan("copying", seed), {"copying": planted(seed, **world)})


def _real(name: str, seed: int) -> dict[str, Finding]:
    return ran(real_model(name), quick_plan("copying", seed))


WORLDS = [
    World(
        "mechanism",
        "induction heads beside previous-token heads that each cost more than they do",
        _found,
        dict.fromkeys(_CLAIMS, "supported"),
    ),
    World(
        "impostor",
        "induction heads that matter no more than any others of their blocks",
        partial(
            _found,
            previous={(0, 3): 0.8},
            induction={(5, n): 0.8 for n in range(4)},
            top_cost=0,
            block_cost=5,
            shape=(6, 20),
        ),
        {"copying.heads": "not supported", "copying.specialists": "not supported"},
    ),
    World(
        "impostor",
        "a previous-token head above the induction heads, which ordinary text needs too",
        partial(_found, previous={(5, 5): 0.99}, on_text=0.3),
        {"copying.two_step": "refuted", "copying.specialists": "refuted"},
    ),
    World(
        "impostor",
        "a second pass that is only somewhat easier",
        partial(_found, second=6),
        {"copying.in_context": "refuted", "copying.heads": "untestable"},
    ),
    World(
        "source",
        "16 of 448 heads that cost 3.8 nats on repeats and 0.047 on text",
        partial(
            _found,
            induction={(block, head): 0.7 for block in (3, 6, 16, 18, 19, 20, 21, 22) for head in (0, 1)},
            previous={(block, 5): 0.8 for block in (0, 1, 2, 15)},
            top_cost=3,
            typical=0.8,
            on_text=0.047,
            shape=(28, 16),
        ),
        dict.fromkeys(_CLAIMS, "supported"),
    ),
    *(
        World(
            "textbook",
            f"{name.partition('/')[2]}'s induction circuit",
            partial(_real, name),
            dict.fromkeys(claims, "supported"),
            runs=3,
            slow=True,
        )
        # A few random tokens cost Pythia hundreds of nats, so six sequences do not bound its ratio of losses.
        for name, claims in (("openai-community/gpt2", _CLAIMS[:3]), ("EleutherAI/pythia-160m", _CLAIMS[1:3]))
    ),
]
