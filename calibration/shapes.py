"""How often shapes are found where none was planted, and where one was; the target for the first is 5%."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np
import torch

import caseback
from calibration import planted_shapes as planted
from calibration.rates import MANY, Rate, generator
from caseback.maths import closure, scales, shapes
from caseback.methods.word_states import CARRIERS, halves

RUNS, SEARCHES, DRAWS = 200, 30, 99
ORDERS = ("ring", "line")
MODELS = ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M")
# No test was shaped on these words.
KINDS = (
    "oak pine maple birch cedar willow palm elm rose tulip daisy lily fern moss",
    "piano violin guitar drum flute trumpet harp cello organ banjo horn bass clarinet saxophone",
    "chair table sofa bed desk shelf stool bench cabinet lamp mirror carpet curtain drawer",
    "car bus truck train boat ship plane bicycle tractor van taxi tram ferry helicopter",
    "tennis soccer golf hockey rugby cricket boxing skiing baseball basketball chess cycling rowing archery",
    "bread cheese rice soup pasta butter cake salad pizza steak yogurt honey sausage pie",
    "physics biology history law music economics geology poetry algebra medicine ethics grammar art logic",
    "Smith Jones Brown Miller Davis Wilson Taylor Clark Lewis Walker Young Allen Wright Scott",
)
Maker = Callable[[np.random.Generator], np.ndarray]


def _count(rng: np.random.Generator) -> int:
    return int(rng.integers(6, 17))


def _paired(places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return planted.with_a_pair(places, rng.uniform(0.5, 2), int(rng.integers(len(places) - 1)))


# Each is a maker of places, the shapes that are counted, and the most that their share may be.
_UNORDERED: dict[str, tuple[Maker, tuple[str, ...], float]] = {
    "Gaussian clouds, called a ring or a line": (lambda rng: planted.cloud(_count(rng), rng), ORDERS, 0.05),
    "clusters, called a ring or a line": (lambda rng: planted.kinds(_count(rng), rng), ORDERS, 0.05),
    "arcs of 270°, called a ring": (lambda rng: planted.arc(_count(rng), 270), ("ring",), 0.05),
    "arcs of 90° to 270°, called a ring": (
        lambda rng: planted.arc(_count(rng), rng.uniform(90, 270)),
        ("ring",),
        0.05,
    ),
    "wound arcs of 270°, called a ring": (
        lambda rng: planted.levelled(planted.arc(_count(rng), 270)),
        ("ring",),
        0.05,
    ),
    "arcs of 270° with a pair apart, called a ring": (
        lambda rng: _paired(planted.arc(_count(rng), 270), rng),
        ("ring",),
        0.05,
    ),
    "random walks, called a ring": (lambda rng: planted.walk(_count(rng), rng), ("ring",), 0.05),
    "rings of 7, found": (lambda rng: planted.arc(7), ("ring",), 1),
    "rings of 7 with a pair apart, found": (lambda rng: _paired(planted.arc(7), rng), ("ring",), 1),
    "wound rings of 12, found": (lambda rng: planted.levelled(planted.arc(12)), ("ring",), 1),
    "rings of 12, found": (lambda rng: planted.arc(12), ("ring",), 1),
    "straight lines of 12, found": (lambda rng: planted.arc(12, 1), ("line",), 1),
}
_VALUES = np.arange(1.0, 41)
_VALUED: dict[str, tuple[Maker, tuple[str, ...], float]] = {
    "values of no meaning, given a shape": (
        partial(planted.cloud, 40),
        ("line", "log", "ring", "helix"),
        0.05,
    ),
    "values along a walk, called a ring or a helix": (partial(planted.walk, 40), ("ring", "helix"), 0.05),
    "values along an arc of 270°, called a ring": (lambda rng: planted.arc(40, 270), ("ring",), 0.05),
    "values on a ring, found": (lambda rng: planted.arc(40), ("ring",), 1),
    "values on a helix, found": (lambda rng: planted.helix(_VALUES, rng.uniform(3, 12)), ("helix",), 1),
}


def measure(seed: int = 0, only: str = "", most: int = MANY) -> Iterator[Rate]:
    """Simulations, with noise from 0.1 to 1 times the shape's own spread; and then real weights."""
    for name, (make, counted, at_most) in (_UNORDERED | _VALUED).items():
        if only in name:
            rng, found = generator(seed, name), []
            # The clouds' test is exact, so their rate is at the target itself, and takes more runs.
            usual = RUNS // 2 if name in _VALUED else 5 * RUNS if name.startswith("Gaussian") else RUNS
            for _ in range(runs := min(most, usual)):
                grams = shapes.grams_of(planted.states(make(rng), rng.uniform(0.1, 1), rng))
                if name in _VALUED:
                    found.append(scales.arrangement(grams, _VALUES[:, None], rng, 19).shape)
                else:
                    dealt = rng.permutation(grams.shape[-1])
                    found.append(shapes.arrangement(grams[..., dealt[:, None], dealt], rng, DRAWS).shape)
            yield Rate(name, sum(shape in counted for shape in found), runs, at_most)
    if only in (name := "wound rings, whose ends are shown to lie apart"):
        rng, runs = generator(seed, name), min(most, 2 * RUNS)
        yield Rate(name, sum(_is_shown_open(rng) for _ in range(runs)), runs, 0.05)
    if only in (name := "searches of 20 sets, 3 planted: mean share of reports that are false"):
        yield _false_discoveries(name, generator(seed, name), min(most, RUNS))
    if only in (name := "gpt2: searches of 20 sets of nouns that report any"):
        rng, runs = generator(seed, name), min(most, SEARCHES)
        nouns = _nouns(caseback.load(MODELS[0]), rng)
        yield Rate(name, sum(any(_reported(list(islice(nouns, 20)), rng)) for _ in range(runs)), runs, 0.05)
    for name in MODELS:
        if only in f"{name}: real weights":
            yield from _real(name, generator(seed, name), min(most, RUNS))


def _reported(sets: list[np.ndarray], rng: np.random.Generator) -> list[bool]:
    return list(map(shapes.is_discovery, shapes.discoveries(sets, rng, 999)))


def _is_shown_open(rng: np.random.Generator) -> bool:
    states = planted.states(planted.levelled(planted.arc(_count(rng))), rng.uniform(0.1, 1), rng)
    distances = shapes.squared_distances(shapes.grams_of(states)[0, 0])
    return shapes.is_beaten(closure.opening(distances, rng, DRAWS))


def _false_discoveries(name: str, rng: np.random.Generator, runs: int) -> Rate:
    """The adjustment bounds the mean of each search's own share. The share of all reports can be higher."""
    reported = np.zeros((runs, 20), dtype=bool)
    for search in reported:
        places = [planted.arc(7), planted.arc(9), planted.arc(8, 180)]
        places += [planted.cloud(int(rng.integers(6, 11)), rng) for _ in range(17)]
        search[:] = _reported(
            [shapes.grams_of(planted.states(one, rng.uniform(0.1, 1), rng)) for one in places], rng
        )
    false, every = reported[:, 3:].sum(1), reported.sum(1)
    shares = false / every.clip(1)
    note = f"mean {shares.mean():.2%} ± {shares.std() / runs**0.5:.2%}; {false.sum()} of {every.sum()} in all"
    return Rate(name, round(shares.sum()), runs, 0.05, note=note)


def _nouns(model: caseback.Model, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The grams of endless sets, each drawn from one kind of noun or from several."""
    states = halves(model, " ".join(KINDS).split(), CARRIERS, range(model.blocks + 1))
    by_kind = np.arange(states.shape[1]).reshape(len(KINDS), -1)
    while True:
        pool = rng.choice(by_kind, rng.choice([1, 2, 3, 4, 8]), replace=False).ravel()
        yield shapes.grams_of(states[:, rng.choice(pool, rng.integers(6, 15), replace=False)])


def _real(name: str, rng: np.random.Generator, runs: int) -> Iterator[Rate]:
    model, short = caseback.load(name), name.partition("/")[2]
    found = Counter(shapes.arrangement(grams, rng, DRAWS).shape for grams in islice(_nouns(model, rng), runs))
    yield Rate(f"{short}: nouns, called a ring or a line", found["ring"] + found["line"], runs, 0.05)
    yield Rate(
        f"{short}: untrained, searches that find any",
        bool(caseback.find_shapes(model.twin_maker()())),
        1,
        0.05,
    )
    embeddings = model.network.module.get_input_embeddings().weight.data
    embeddings.copy_(torch.from_numpy(rng.permuted(embeddings.numpy(), axis=0)))
    yield Rate(f"{short}: shuffled, searches that find any", bool(caseback.find_shapes(model)), 1, 0.05)
