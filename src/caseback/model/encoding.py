"""Reading features: the engine reads a dictionary's inputs, which are then encoded in batches."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from caseback.errors import CasebackError, CasebackWarning
from caseback.sparse.features import Features
from caseback.trials import Result, Trial

if TYPE_CHECKING:
    from caseback.model.model import Model

TOKENS_AT_ONCE = 256  # enough that reading the encoder's weights is not most of the work


class Encoded(NamedTuple):
    """`activations` [position, feature], and the `scales` [position, 1] that multiply the decoder."""

    activations: np.ndarray
    scales: np.ndarray


def check_features(model: Model, features: Features) -> None:
    """Refuse features that cannot be this model's, and warn of those that were loaded for another."""
    widths = [model.network.width(site) for site in (features.inputs.sites[0], features.edited)]
    if (model.blocks, *widths) != (features.blocks, features.coder.width, features.coder.decoder.shape[1]):
        raise CasebackError(
            f"These features were loaded for {features.model!r}, which has another shape. Use that model."
        )
    if features.model != model.origin.name:
        warnings.warn(
            f"These features were loaded for {features.model!r}, and this model is {model.origin.name!r}. "
            "Load them again with this one, which checks that they fit it.",
            CasebackWarning,
            stacklevel=3,
        )


def encoded(
    model: Model, features: Features, trials: Iterable[Trial], total: int | None = None
) -> Iterator[Encoded]:
    """The features in each of `trials`, whose reads are `features.reads`. It is lazy, as `Model.run` is."""
    for results in _batches(model.run(trials, total)):
        activations, scales = features.encode([np.concatenate(rows) for rows in zip(*results, strict=True)])
        ends = np.cumsum([len(result[0]) for result in results[:-1]], dtype=int)
        yield from map(Encoded, np.split(activations, ends), np.split(scales, ends))


def _batches(results: Iterable[Result]) -> Iterator[list[Result]]:
    batch: list[Result] = []
    tokens = 0
    for result in results:
        batch.append(result)
        if (tokens := tokens + len(result[0])) >= TOKENS_AT_ONCE:
            yield batch
            batch, tokens = [], 0
    if batch:
        yield batch
