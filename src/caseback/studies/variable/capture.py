"""Fits subspaces on the choosing pairs in three ways, and swaps them and their controls on the others."""

import re
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
import xarray as xr

from caseback.errors import UnsupportedError
from caseback.maths import subspaces
from caseback.model.model import Model
from caseback.network.tokens import Tokens
from caseback.store.setup import Setup, Shape
from caseback.studies.variable import design, training
from caseback.studies.variable.design import Settings
from caseback.studies.variable.swapping import Swapping
from caseback.tasks import judging
from caseback.tasks.captures import joined, part
from caseback.tasks.sample import Sample, draw, scored
from caseback.tasks.schema import lengths, task_names
from caseback.trials.score import Score


def cost(setup: Setup, shape: Shape) -> float:
    """The work of `capture`, in tokens through the whole stack, if it swaps at the earliest depth."""
    settings, total = setup.settings_as(Settings), 0.0
    for name in task_names(setup):
        size = lengths(setup, name)
        pairs, ranks = min(settings.pairs, size.pairs), len(settings.ranks)
        trained = 3 * (ranks + settings.arbitrary) * settings.steps * settings.batch
        swapped = pairs * (len(design.METHODS) * ranks + 3 * settings.arbitrary)
        swapped += settings.draws * min(pairs, settings.control_pairs)
        total += 8 * pairs * size.whole + (trained + swapped) * size.changed * (1 - settings.earliest)
    return total


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """For each task, its pairs' scores, and the held-out scores under each swap."""
    parts = {}
    for name in task_names(setup):
        sample = draw(model.tokens, setup, name, setup.settings_as(Settings).pairs)
        parts[name] = captured = setup.parts.one(partial(scored, model, sample))
        if not judging.obstacle(captured):
            try:
                parts[name] = captured.merge(_swaps(model, sample, captured, setup, name))
            except UnsupportedError as lack:
                captured["missing"] = str(lack)
    return joined(parts)


def _swaps(model: Model, sample: Sample, captured: xr.Dataset, setup: Setup, name: str) -> xr.Dataset:
    settings, traced = setup.settings_as(Settings), part(setup.captures["trace"], name)
    if reason := judging.obstacle(traced):
        raise UnsupportedError(reason)
    place, rng = design.best_place(traced, settings), setup.rng(f"{name} subspaces")
    every, gaps = Swapping.at(model, sample.matches, place, setup.parts), judging.gaps(captured)
    usable = ~sample.held_out & (gaps > 0) & [difference.any() for difference in every.differences]
    checks = np.zeros_like(usable)
    checks[usable] = design.checking(sample.groups[usable])
    fits, width = usable & ~checks, every.sources[0].shape[1]
    if not checks.any():
        raise UnsupportedError("Fewer than two groups of choosing pairs differ where the swap would be made.")
    if not (ranks := sorted({rank for rank in settings.ranks if rank < width})):
        raise UnsupportedError(f"No rank of the plan is below the width of the state, {width}.")
    if not (first := design.control_pairs(captured, settings.control_pairs)).any():
        raise UnsupportedError("No held-out source prefers its own answer, so there is no answer to follow.")

    fitting, held = every.among(fits), every.among(sample.held_out)
    starts = _starts(fitting, ranks, rng)
    fitted = training.trained(fitting, captured.source.values[fits], list(starts.values()), settings)
    trained = dict(zip(ranks, fitted, strict=True))
    changes = every.among(checks).scores(fitted) - captured.target.values[checks, None]
    rank = design.chosen_rank(changes, gaps[checks], ranks)

    bases = [*_closed_forms(fitting, ranks), *fitted]
    random = [np.linalg.qr(rng.normal(size=(width, rank))).Q for _ in range(settings.draws)]
    words = [_two_words(model.tokens, rng) for _ in range(settings.arbitrary)]
    arbitrary = [_arbitrary(fitting, held, gaps[fits], starts[rank], two, settings) for two in words]
    return xr.Dataset(
        {
            "depth": place.depth,
            "span": place.span,
            "chosen_rank": rank,
            "basis": (("width", "direction"), trained[rank].astype(np.float32)),
            "whole": ("judged", held.moved(lambda difference: [difference])[:, 0]),
            "swapped": (
                ("judged", "fit", "rank"),
                held.scores(bases).reshape(-1, len(design.METHODS), len(ranks)),
            ),
            "random": (("control_pair", "draw"), held.among(first).scores(random, like=trained[rank])),
            "arbitrary_change": (("judged", "arbitrary"), np.transpose(arbitrary)),
            "arbitrary_words": (("arbitrary", "side"), [list(map(model.tokens.label, two)) for two in words]),
        },
        {"fit": list(design.METHODS), "rank": ranks},
    )


def _starts(fitting: Swapping, ranks: list[int], rng: np.random.Generator) -> dict[int, np.ndarray]:
    """Training starts from the main directions of the differences, which know nothing of the answers."""
    main = subspaces.principal(np.vstack(fitting.differences))
    filled = np.linalg.qr(np.hstack([main, rng.normal(size=(len(main), max(ranks)))])).Q
    return {rank: filled[:, :rank] for rank in ranks}


def _closed_forms(fitting: Swapping, ranks: list[int]) -> list[np.ndarray]:
    """The bases by difference of means at each rank, and then those by a probe."""
    kinds = pd.factorize(pd.Series([match.score for match in fitting.matches]))[0]
    samples = (
        np.vstack(fitting.sources),
        np.vstack(fitting.targets),
        kinds.repeat(list(map(len, fitting.positions))),
    )
    fitted = subspaces.by_means(*samples), subspaces.by_probe(*samples)
    return [directions[:, :rank] for directions in fitted for rank in ranks]


def _two_words(tokens: Tokens, rng: np.random.Generator) -> list[int]:
    """The ids of two random whole words or, in a vocabulary that has none, of any two tokens."""
    order = rng.permutation(len(tokens.tokenizer)).tolist()
    words = list(islice((id for id in order if re.fullmatch(" [a-z]{4,}", tokens.label(id))), 2))
    return words if len(words) == 2 else order[:2]


def _arbitrary(
    fitting: Swapping,
    held: Swapping,
    gaps: np.ndarray,
    start: np.ndarray,
    words: list[int],
    settings: Settings,
) -> np.ndarray:
    """[held-out pair]: the change in score when two arbitrary `words` stand in for the answers.

    Which word is the source's goes by the sign of the pair's difference along the main direction. No labels
    are easier to learn, and where the task has two classes, these are as a rule the classes.
    """
    forward = Score(((words[0],),), ((words[1],),))
    backward = Score(forward.target, forward.source)

    def relabelled(true_swapping: Swapping) -> Swapping:
        signs = [(difference @ start[:, 0]).sum() > 0 for difference in true_swapping.differences]
        pairs = zip(true_swapping.matches, signs, strict=True)
        return replace(
            true_swapping,
            matches=[replace(match, score=forward if sign else backward) for match, sign in pairs],
        )

    fitting, held, nothing = relabelled(fitting), relabelled(held), start[:, :0]
    aims = fitting.scores([nothing])[:, 0] + gaps
    before, after = held.scores([nothing, *training.trained(fitting, aims, [start], settings)]).T
    return after - before
