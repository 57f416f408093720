"""The ordered sets, and the form in which their states are kept."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import xarray as xr
from pydantic import Field

from caseback.errors import CasebackError
from caseback.inputs import checking
from caseback.maths import components
from caseback.store.setup import Setup
from caseback.studies.entries import Carriers, Texts

NUMBERS = "numbers"
BASE = 10
TWIN_CARRIERS = 4  # of the numbers. The twin gets no interval, which is what the others are for.
Score = Literal["ring", "component", "read-out"]
_Carriers = Annotated[Carriers, Field(min_length=2, max_length=20)]


class Settings(checking.Table):
    """The `[settings]` of plan.toml, which explains each."""

    number_carriers: int


class OrderedSet(checking.Table):
    """Words in their order, and the sentences in which each is read."""

    shape: Literal["ring", "line"]
    words: Annotated[Texts, Field(min_length=3, max_length=200)]
    carriers: _Carriers
    scored_by: Literal["component", "read-out"] = "component"  # for a line

    @property
    def score(self) -> Score:
        """How its order is scored."""
        return "ring" if self.shape == "ring" else self.scored_by


class Layout(NamedTuple):
    """One depth's words [word, component]: their means over the fitting carriers, and over the held-out."""

    fitted: np.ndarray
    shown: np.ndarray


def checked(stimuli: Mapping[str, Any]) -> dict[str, OrderedSet]:
    """Every set, with the numbers last."""
    if NUMBERS in stimuli["sets"]:
        raise CasebackError(f"The name {NUMBERS!r} is taken by the number line. Give the set another.")
    numbers = {"shape": "line", "words": [str(value) for value in range(BASE**2)]}
    shared = {"carriers": checking.checked(_Carriers, stimuli["carriers"], "manifolds.carriers")}
    tables = checking.checked(dict[str, dict], stimuli["sets"], "manifolds.sets")
    written = {name: shared | entry for name, entry in tables.items()}
    return {
        **checking.checked(dict[str, OrderedSet], written, "manifolds.sets"),
        NUMBERS: checking.checked(OrderedSet, stimuli[NUMBERS] | numbers, "manifolds.numbers"),
    }


def budgeted(setup: Setup) -> dict[str, OrderedSet]:
    """Every set, with as many of the numbers' carriers as the model of `setup` is given."""
    sets, count = checked(setup.stimuli), setup.settings_as(Settings).number_carriers
    carriers = sets[NUMBERS].carriers[: min(count, TWIN_CARRIERS) if setup.role == "twin" else count]
    return sets | {NUMBERS: sets[NUMBERS].model_copy(update={"carriers": carriers})}


def spelt(name: str, ids: np.ndarray) -> xr.Dataset:
    """One set's token `ids` [carrier, word, piece], padded with −1."""
    return xr.Dataset({f"tokens.{name}": ((f"carrier.{name}", f"word.{name}", f"piece.{name}"), ids)})


def length_kinds(name: str, captured: xr.Dataset) -> np.ndarray | None:
    """[word]: a number that words of one length in tokens share, or None if some words share a token.

    A token that all of them have in one place, such as a space, tells none apart.
    """
    ids = captured[f"tokens.{name}"].values
    for words in ids:
        telling = words[:, (words != words[0]).any(0)]
        held = [token for word in telling for token in set(word[word >= 0])]
        if len(held) > len(set(held)):
            return None
    return np.unique((ids >= 0).sum(-1), axis=1, return_inverse=True)[1].ravel()


def stored(name: str, states: np.ndarray) -> xr.Dataset:
    """One set's `states` [carrier, word, depth, width], along the components of the fitting carriers.

    Each carrier is centred first. The analysis can see nothing else, and this does not grow with the width.
    """
    levels = []
    for level in np.moveaxis(states, 2, 0):
        centred = level - level.mean(1, keepdims=True, dtype=np.float64)
        scale = np.linalg.norm(level, axis=-1).mean()
        levels.append(components.coordinates(_halves(centred).fitted, centred, scale))
    dims = (f"carrier.{name}", f"word.{name}", "depth", f"component.{name}")
    return xr.Dataset({f"coordinates.{name}": (dims, np.stack(levels, axis=2).astype(np.float32))})


def layouts(name: str, captured: xr.Dataset) -> dict[int, Layout]:
    """By depth, the words [word, component] in the fitting carriers and in the held-out ones.

    A depth at which every word has the same state has no layout.
    """
    levels = np.moveaxis(captured[f"coordinates.{name}"].values.astype(np.float64), 2, 0)
    halves = enumerate(map(_halves, levels))
    return {depth: both for depth, both in halves if both.fitted.any() and both.shown.any()}


def layout(name: str, captured: xr.Dataset, depth: int) -> Layout:
    """One depth of `layouts`."""
    return _halves(captured[f"coordinates.{name}"].values[:, :, depth].astype(np.float64))


def _halves(points: np.ndarray) -> Layout:
    half = len(points) // 2
    return Layout(points[:half].mean(0), points[half:].mean(0))


def without_each_carrier(name: str, captured: xr.Dataset, depth: int) -> list[Layout]:
    """The layout at `depth` with each carrier left out in turn, or none if a half has only one."""
    points = captured[f"coordinates.{name}"].values[:, :, depth].astype(np.float64)
    fitting, held_out = points[: len(points) // 2], points[len(points) // 2 :]
    if len(fitting) < 2:
        return []
    whole = _halves(points)
    return [
        *(Layout(np.delete(fitting, row, 0).mean(0), whole.shown) for row in range(len(fitting))),
        *(Layout(whole.fitted, np.delete(held_out, row, 0).mean(0)) for row in range(len(held_out))),
    ]
