"""Random trials, with every kind of edit and read that a model has sites for."""

import numpy as np

from caseback.network import sites
from caseback.trials import (
    ALL,
    Activation,
    Add,
    Logits,
    LogProb,
    Norm,
    Patch,
    Pattern,
    Prompt,
    Replace,
    Rotate,
    SetCoordinates,
    Site,
    Subspace,
    Trial,
)

EDITS = ("patch", "replace", "add", "set", "rotate")


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_prompts(rng, count, longest):
    """From so few tokens that prompts often share a prefix, or are equal."""
    stem = rng.integers(1, 200, longest)
    prompts = []
    for index in range(count):
        ids = stem[: rng.integers(1, longest + 1)].copy()
        changed = rng.random(len(ids)) < 0.25
        ids[changed] = rng.integers(1, 4, changed.sum())
        prompts.append(Prompt(f"prompt {index}", tuple(ids.tolist())))
    return prompts


def find_every_site(model):
    """Some kinds are found and proved only when first used, which takes passes of their own."""
    for kind in sites.editable():
        model.network.levels(kind)


def random_site(rng, model):
    network = model.network
    kind = pick(rng, [kind for kind in sites.editable() if network.levels(kind)])
    units = rng.permutation(network.units(kind)).tolist()
    head = pick(rng, [None, units[0], units[0], tuple(units[:3])]) if sites.KINDS[kind].unit else None
    return Site(kind, pick(rng, network.levels(kind)), head)


def random_positions(rng, prompt):
    length = len(prompt.ids)
    some = rng.permutation(length)[: rng.integers(1, 4)].tolist()
    return pick(rng, [-1, ALL, slice(-1, None), int(rng.integers(length)), some])


def random_edit(rng, model, prompt, prompts, kind=None):
    site, kind = random_site(rng, model), kind or pick(rng, EDITS)
    if kind == "patch":
        source = pick(rng, prompts)
        count = rng.integers(1, min(len(prompt.ids), len(source.ids)) + 1)
        filled, taken = (rng.permutation(len(p.ids))[:count].tolist() for p in (prompt, source))
        return Patch(site, filled, source, taken)
    ((sample,),) = model.run([Trial(prompt, [Activation(site)])])
    vectors = rng.normal(size=(3, sample.shape[-1])) * sample.std()
    positions, plane = random_positions(rng, prompt), Subspace(vectors[:2].T, pick(rng, [None, vectors[2]]))
    return {
        "replace": Replace(site, positions, vectors[0]),
        "add": Add(site, positions, vectors[0]),
        "set": SetCoordinates(site, positions, plane, rng.normal(size=2)),
        "rotate": Rotate(site, positions, plane, rng.uniform(-3, 3)),
    }[kind]


def random_read(rng, model, prompt):
    positions, tokens = random_positions(rng, prompt), rng.integers(0, 200, 2).tolist()
    reads = [
        Activation(random_site(rng, model), positions),
        Norm(random_site(rng, model), positions),
        Logits(None, positions),
        Logits(tokens, positions),
        LogProb(tokens),
        *(
            Pattern(block, positions, random_positions(rng, prompt))
            for block in rng.permutation(model.network.levels("pattern"))[:1].tolist()
        ),
    ]
    return pick(rng, reads)


def random_trials(rng, model, count, longest=9):
    """Some reuse the edits of the one before, with another continuation, as scoring two answers does."""
    prompts, trials = random_prompts(rng, 4, longest), []
    for _ in range(count):
        if trials and rng.random() < 0.25:
            prompt, edits = trials[-1].prompt, trials[-1].edits
        else:
            prompt = pick(rng, prompts)
            edits = [random_edit(rng, model, prompt, prompts) for _ in range(rng.integers(4))]
        reads = [random_read(rng, model, prompt) for _ in range(rng.integers(1, 4))]
        trials.append(Trial(prompt, reads, edits, tuple(rng.integers(1, 4, rng.integers(3)).tolist())))
    return trials


def largest_difference(results, expected):
    pairs = [pair for both in zip(results, expected, strict=True) for pair in zip(*both, strict=True)]
    assert all(got.shape == wanted.shape for got, wanted in pairs)
    return max(np.abs(got - wanted).max() for got, wanted in pairs)
