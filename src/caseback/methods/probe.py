"""Linear probes: at which depths a label can be read from the state."""

import math
import warnings
from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from caseback.errors import CasebackError, CasebackWarning
from caseback.maths.classifiers import (
    chance_of_so_few,
    dealt_folds,
    fit_classifier,
    held_out_classes,
    shuffled_labels,
)
from caseback.methods.depths import Depths
from caseback.methods.positions import located
from caseback.methods.stamps import stamped
from caseback.methods.vectors import MIDPOINT
from caseback.model import arguments
from caseback.model.arguments import Prompts
from caseback.model.model import Model
from caseback.model.reading import tokenise
from caseback.model.ready import ready
from caseback.trials import Positions, Prompt
from caseback.trials.values import plain

BELOW_CHANCE = 0.003  # the probability under which so low an accuracy is not put down to luck
_TITLES = {
    "accuracy": "Held-out accuracy",
    "control": "Held-out accuracy with shuffled labels",
    "shuffled": "Held-out accuracy with shuffled labels",
    "recall": "Held-out accuracy for each label",
}


def probe(
    model: Model,
    prompts: Prompts,
    labels: Iterable[Hashable],
    groups: Iterable[Hashable] | None = None,
    *,
    position: Positions = -1,
    folds: int = 5,
    shuffles: int = 5,
    ridge: float = 0.1,
    seed: int = 0,
) -> xr.Dataset:
    """Fit a linear classifier of `labels` to the state at each depth, and judge it on held-out prompts.

    The state is that at `position`, or the mean over several. Each of `folds` parts is held out in turn.
    Prompts that share a value of `groups` are held out together, and so are duplicates. The classifier is a
    ridge regression on standardised states, with a penalty of `ridge` times the width, and it gives each
    label the same weight.

    - `accuracy` [depth] is the share of prompts whose `predicted` [prompt, depth] label is right, and
      `recall` [label, depth] is that share for each label.
    - `control` [depth] is the mean of `shuffled` [shuffle, depth], the accuracy with the labels shuffled.
      `majority` is the accuracy of always giving the commonest label.
    - `direction` holds the weights of a classifier fitted to all the prompts, for `steer`. With two labels
      it is [depth, width], and points to the later in sorted order, `direction.attrs["towards"]`. With more
      it is [label, depth, width], and each points to its label from the rest.
    """
    ready(model)
    folds, shuffles = arguments.whole(folds, "folds", 2), arguments.whole(shuffles, "shuffles", 1)
    ridge, position = arguments.positive(ridge, "ridge"), arguments.positions(position)
    rng = np.random.default_rng(arguments.whole(seed, "seed", 0))
    tokenised = tokenise(model, prompts)
    places = _places(tokenised, position)
    classes, names = coded(labels, "labels", prompts, len(tokenised))
    # A state depends only on the tokens up to its own, so prompts that agree so far are duplicates.
    together, _ = pd.factorize(
        pd.Series(p.ids[: max(positions) + 1] for p, positions in zip(tokenised, places, strict=True))
    )
    if groups is not None:
        together = _joined(together, coded(groups, "groups", prompts, len(tokenised))[0])
    _check_labels(classes, names, together)

    labelings = np.array([classes, *(shuffled_labels(classes, together, rng) for _ in range(shuffles))])
    splits = [dealt_folds(labeling, together, min(folds, len(classes)), rng) for labeling in labelings]
    guesses, weights, centres = [], [], []
    for points in model.track(_mean_states(model, tokenised, places), "depths"):
        with arguments.solving(ridge):
            each = zip(labelings, splits, strict=True)
            guesses.append([held_out_classes(points, *one, ridge) for one in each])
            weights.append(fit_classifier(points, classes, len(names), ridge).weights.T)
        centres.append(np.mean([points[classes == one].mean(0) for one in range(len(names))], axis=0))
    right = np.array(guesses) == labelings  # [depth, labeling, prompt]
    _warn_of_twins(np.array(guesses)[:, 0], classes, together)
    result = xr.Dataset(
        {
            "accuracy": ("depth", right[:, 0].mean(-1)),
            "control": ("depth", right[:, 1:].mean((1, 2))),
            "shuffled": (("shuffle", "depth"), right[:, 1:].mean(-1).T),
            "majority": np.bincount(classes).max() / len(classes),
            "recall": (
                ("label", "depth"),
                [right[:, 0, classes == one].mean(-1) for one in range(len(names))],
            ),
            "predicted": (("prompt", "depth"), names[np.array(guesses)[:, 0].T]),
        },
        {"depth": range(model.blocks + 1), "label": names, "prompt": [prompt.text for prompt in tokenised]},
    )
    for name, title in _TITLES.items():
        result[name].attrs["long_name"] = title
    direction = xr.DataArray(np.array(weights, dtype=np.float32), dims=("depth", "label", "width"))
    if len(names) == 2:
        direction = direction.isel(label=1).assign_attrs({MIDPOINT: np.array(centres)}, towards=str(names[1]))
    return result.assign(direction=stamped(model, direction.transpose(..., "depth", "width")))


def _places(prompts: list[Prompt], position: Positions) -> list[list[int]]:
    """The positions that are read in each prompt."""
    places = [located(prompt, position) for prompt in prompts]
    at_start = [prompt.text for prompt, positions in zip(prompts, places, strict=True) if 0 in positions]
    if 0 < len(at_start) < len(prompts):
        warnings.warn(
            f"Some prompts, such as {at_start[0]!r}, are read at their first token, whose state is unlike "
            "any other. Put some words before every prompt, or load the model with bos=True.",
            CasebackWarning,
            stacklevel=3,
        )
    return places


def _warn_of_twins(guesses: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> None:
    """A probe that has learnt a prompt's near twin `guesses` [depth, prompt] the twin's label for it."""
    chances = [chance_of_so_few(row, classes, groups.max() + 1) for row in guesses]
    if min(chances) < BELOW_CHANCE:
        depth = int(np.argmin(chances))
        warnings.warn(
            f"The accuracy at depth {depth} is {np.mean(guesses[depth] == classes):.2f}, far below chance. "
            "That happens when prompts that are nearly alike have different labels, and one is learnt while "
            "the other is held out. Give such prompts the same value of `groups`.",
            CasebackWarning,
            stacklevel=3,
        )


def _mean_states(model: Model, prompts: list[Prompt], places: list[list[int]]) -> np.ndarray:
    """[depth, prompt, width]"""
    depths = Depths(model)
    shape = len(depths.labels), len(prompts), depths.width
    means = arguments.padded(shape, math.prod(shape))
    for index, result in enumerate(model.run(list(map(depths.trial, prompts, places)))):
        means[:, index] = depths.states(result).mean(0)
    return means


def coded(given: object, name: str, prompts: object, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A value for each prompt, as codes [prompt] from 0, and the sorted values that the codes stand for."""
    if isinstance(given, pd.DataFrame) and given.shape[1] == 1:
        given = given.iloc[:, 0]
    unordered = str | bytes | Mapping | set | frozenset | pd.DataFrame
    if isinstance(given, unordered) or not isinstance(plain(given), Iterable):
        raise CasebackError(f"`{name}` must be a list or a column, with a value for each prompt.")
    values = list(map(plain, plain(given)))
    if len(values) != count:
        raise CasebackError(f"There are {count} prompts and {len(values)} {name}. Give one for each.")
    arguments.check_order(prompts, given, name)
    for index, value in enumerate(values):
        if not pd.api.types.is_scalar(value) or pd.isna(value):
            raise CasebackError(
                f"Each of `{name}` must be one name or number, and number {index + 1} is {value!r:.60}. "
                "Mend it, or drop that prompt."
            )
    codes, distinct = pd.factorize(pd.Series(values), sort=True)
    return codes, distinct.to_numpy()


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[item]: the smallest groups that split no group of either grouping."""
    size = len(first)
    links = coo_array((np.ones(size), (first, second + size)), shape=(2 * size, 2 * size))
    _, component = connected_components(links, directed=False)
    return pd.factorize(component[first])[0]


def _check_labels(classes: np.ndarray, names: np.ndarray, groups: np.ndarray) -> None:
    if len(names) < 2:
        raise CasebackError(f"Every prompt has the label {plain(names[0])!r}. Give two labels or more.")
    if len(lone := names[pd.Series(groups).groupby(classes).nunique() < 2]):
        raise CasebackError(
            f"The labels {lone.tolist()!r:.80} each have only one prompt, or one group, so they cannot be "
            "both learnt and held out. Add prompts or merge labels. Labels are classes, so put quantities "
            "in bins. Prompts that are the same up to `position` count as one."
        )
