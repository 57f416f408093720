"""The claims of circuit, on held-out pairs that come in groups. A hypothesis is judged in the same way."""

import numpy as np
import xarray as xr

from calibration import noise, plans
from calibration.cases import Planted
from caseback.claims.findings import Measurement
from caseback.studies.circuit import analyse
from caseback.studies.circuit.design import Settings

TASK = "indirect_objects"
GROUPS = 16  # half of a built-in task's wordings
OTHER_PAIRS = 20  # of those in the other task, as many as a small model does
GAP = 3.0  # nats


def _settings(quick: bool) -> Settings:
    return plans.planned("circuit", quick).settings_as(Settings)


def _by_pair(rng: np.random.Generator, pairs: int, *draws: int) -> np.ndarray:
    """[*draws, pair]: skewed, with half of the variance common to a group."""
    of_groups = noise.skewed(rng, *draws, GROUPS)[..., np.arange(pairs) % GROUPS]
    return noise.mixed(of_groups, noise.skewed(rng, *draws, pairs), 0.5)


def _held_out(gaps: np.ndarray, **results: tuple) -> xr.Dataset:
    """Pairs whose targets score 0."""
    pairs = {
        "source": gaps,
        "target": np.zeros(len(gaps)),
        "held_out": np.ones(len(gaps), dtype=bool),
        "group": np.arange(len(gaps)) % GROUPS,
    }
    return xr.Dataset({name: ("pair", values) for name, values in pairs.items()} | results)


def _run(
    rng: np.random.Generator, reached: np.ndarray, random: np.ndarray, elsewhere: float = 0
) -> xr.Dataset:
    """The circuit alone reaches these shares [pair] of the gaps, and loses as much when it is cut.

    The `random` circuits [draw, control pair] do the same. The other task loses the share `elsewhere`.
    """
    gaps = GAP * (1 + 0.4 * _by_pair(rng, len(reached))).clip(0.01)
    other_gaps = GAP * (1 + 0.4 * noise.skewed(rng, OTHER_PAIRS)).clip(0.01)
    other_lost = elsewhere + 0.2 * noise.skewed(rng, OTHER_PAIRS)
    first, drawn = gaps[: random.shape[1]], ("draw", "control_pair")
    return _held_out(
        gaps,
        alone=("judged", reached * gaps),
        without=("judged", (1 - reached) * gaps),
        random_alone=(drawn, random * first),
        random_without=(drawn, (1 - random) * first),
        other_source=("other_pair", other_gaps),
        other_target=("other_pair", np.zeros(OTHER_PAIRS)),
        other_without=("other_pair", (1 - other_lost) * other_gaps),
    )


def _reaching(rng: np.random.Generator, truth: float, spread: float, elsewhere: float = 0) -> xr.Dataset:
    settings = _settings(quick=False)
    idle = np.zeros((settings.draws, settings.control_pairs))
    return _run(rng, truth - spread * _by_pair(rng, settings.pairs), idle, elsewhere)


def faithfulness(rng: np.random.Generator, truth: float) -> Measurement:
    """A few groups fall far short."""
    return analyse.enough(_reaching(rng, truth, spread=0.15))


def error(rng: np.random.Generator, truth: float) -> Measurement:
    """The circuit misses on either side, so its faithfulness is 1. Some groups are missed by far more."""
    settings = _settings(quick=False)
    misses = truth * (1 + 0.5 * _by_pair(rng, settings.pairs)) * rng.choice((-1, 1), settings.pairs)
    return analyse.enough(_run(rng, 1 + misses, np.zeros((settings.draws, settings.control_pairs))))


def lost(rng: np.random.Generator, truth: float) -> Measurement:
    """A few groups hardly need the circuit."""
    return analyse.needed(_reaching(rng, truth, spread=0.25))


def specific(rng: np.random.Generator, truth: float) -> Measurement:
    """The task loses nearly all of its gap, and the other task `truth` less."""
    return analyse.needed(_reaching(rng, 0.9, spread=0.1, elsewhere=0.9 - truth))


def shared(rng: np.random.Generator, truth: float, random: float = 0.05) -> Measurement:
    """Each random circuit has an overlap near `random`. So has the second circuit, if that is the `truth`."""
    settings = _settings(quick=False)
    means = random * rng.uniform(0.5, 1.5, settings.draws + 1)
    if truth != random:
        means[0] = truth
    shares = means[:, None] + 0.05 * _by_pair(rng, settings.pairs, len(means))
    each = np.ones_like(shares)
    sums = {"in_both": (("other", "judged"), shares), "in_each": (("other", "judged"), each)}
    return analyse.stable(_held_out(each[0], **sums).assign(edges_in_both=0))


def one_of_the_random(rng: np.random.Generator, _: float, cut: bool) -> Measurement:
    """In a quick run, every circuit does much of the task, and the found one is no better than the others."""
    settings = _settings(quick=True)
    reached = rng.normal(0.9, 0.1, (settings.draws + 1, 1)) + 0.1 * _by_pair(
        rng, settings.pairs, settings.draws + 1
    )
    captured = _run(rng, reached[0], reached[1:, : settings.control_pairs])
    return analyse.needed(captured) if cut else analyse.enough(captured)


CASES = [
    Planted(f"circuit.enough.{TASK}", "faithfulness", faithfulness, effect=0.99),
    Planted(f"circuit.enough.{TASK}", "error", error, effect=0.21),
    Planted(f"circuit.needed.{TASK}", "lost", lost, effect=0.9),
    Planted(f"circuit.needed.{TASK}", "specific", specific, effect=0.6),
    Planted(f"circuit.stable.{TASK}", "shared", shared, effect=0.8, costly=True),
]
