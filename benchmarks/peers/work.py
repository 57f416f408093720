"""The four pieces of work, as plain data, so that every contender is given the same."""

from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

CAPITALS = {
    "France": "Paris",
    "Japan": "Tokyo",
    "Italy": "Rome",
    "Germany": "Berlin",
    "Spain": "Madrid",
    "Russia": "Moscow",
    "Egypt": "Cairo",
    "Greece": "Athens",
    "China": "Beijing",
    "Ireland": "Dublin",
    "Austria": "Vienna",
    "Poland": "Warsaw",
}
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
EXAMPLES = [(2, 2), (5, 3), (0, 3), (4, 2), (6, 2)]  # a day, and a shift that is never asked
SHIFTS = {1: "One day", 2: "Two days", 3: "Three days"}
CONTROLS, WINDOW, CORPUS = 20, 128, 30_000
DEPTH = 0.89  # of the stack: where the study `use` edits


@dataclass(frozen=True)
class Pairs:
    texts: list[tuple[str, str, str, str]]
    source: np.ndarray  # [pair, position]
    target: np.ndarray
    answers: np.ndarray  # [pair, the source's and the target's]


@dataclass(frozen=True)
class Swaps:
    """Trial t moves its last token's state at `depth`, within `bases[subspace[t]]`, to `coordinates[t]`."""

    depth: int
    ids: np.ndarray  # [trial, position]
    bases: np.ndarray  # [subspace, width, k], orthonormal
    subspace: np.ndarray
    coordinates: np.ndarray
    answer: np.ndarray  # the token whose log-probability is read


def pairs(model):
    facts = [(f"The capital of {country} is", f" {city}") for country, city in CAPITALS.items()]
    texts = [(a[0], b[0], a[1], b[1]) for a, b in combinations(facts, 2)]
    source, target, *answers = (np.array([model.tokens.encode(row[i]) for row in texts]) for i in range(4))
    assert source.shape == (66, 5) and answers[0].shape == (66, 1)
    return Pairs(texts, source, target, np.hstack(answers))


def swaps(model):
    """Each day's prompt is pushed to the next day's, in the days' own subspace and in 20 random ones."""
    shots = "".join(f"{SHIFTS[k]} after {DAYS[day]} is {DAYS[(day + k) % 7]}.\n" for day, k in EXAMPLES)
    prompts = [model.prompt(f"{shots}{SHIFTS[1]} after {day} is") for day in DAYS]
    depth, rng = round(DEPTH * model.blocks), np.random.default_rng(0)
    states = model.states(prompts).values[:, depth]
    spans = [(states[1:] - states[0]).T, *rng.standard_normal((CONTROLS, states.shape[1], 6))]
    bases = np.linalg.qr(np.stack(spans))[0].astype(np.float32)
    day, subspace = np.indices((7, len(bases))).reshape(2, -1)
    return Swaps(
        depth,
        np.array([prompt.ids for prompt in prompts])[day],
        bases,
        subspace,
        np.einsum("tw,twk->tk", states[(day + 1) % 7], bases[subspace]),
        np.array([model.tokens.encode(f" {name}")[0] for name in DAYS])[(day + 2) % 7],
    )


def windows(model):
    """[window, position]: the default text."""
    from caseback.inputs.text import DEFAULT_TEXT, cut, pieces

    runs = cut(pieces(DEFAULT_TEXT), model.tokens.encode, WINDOW, model.tokens.start)
    return np.array(list(islice(runs, -(-CORPUS // WINDOW))))
