"""Erasing a concept from the states, so that no linear probe can read it."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from caseback.errors import CasebackError
from caseback.formats import counted
from caseback.maths.classifiers import shuffled_labels
from caseback.maths.leace import fit_leace
from caseback.methods.positions import located
from caseback.methods.probe import coded
from caseback.methods.scored import AFTER_FIRST
from caseback.model import arguments
from caseback.model.arguments import Prompts
from caseback.model.model import Model
from caseback.model.reading import tokenise
from caseback.model.ready import ready
from caseback.trials import Activation, Edit, Positions, Prompt, SetCoordinates, Site, Trial
from caseback.trials.oblique import ObliqueSubspace
from caseback.trials.score import Ids


@dataclass(frozen=True, eq=False, repr=False)
class Eraser:
    """Edits that erase a concept. Give it wherever edits are taken, as in `model.edited(eraser)`.

    Each of `controls` is the same from shuffled labels. The concept was read at `position`, and `seen` holds
    the token ids of the prompts that the eraser was fitted on.
    """

    edits: tuple[Edit, ...]
    controls: tuple[tuple[Edit, ...], ...]
    position: Positions
    seen: frozenset[Ids]

    def __iter__(self) -> Iterator[Edit]:
        return iter(self.edits)

    def __repr__(self) -> str:
        depths = [edit.site.level for edit in self.edits]
        return f"<caseback.Eraser at depths {depths}, with {counted(len(self.controls), 'control')}>"


def fit_eraser(
    model: Model,
    prompts: Prompts,
    labels: Iterable[Hashable],
    groups: Iterable[Hashable] | None = None,
    *,
    depths: int | Iterable[int] | None = None,
    position: Positions = -1,
    positions: Positions = AFTER_FIRST,
    ridge: float = 0.1,
    shuffles: int = 5,
    seed: int = 0,
) -> Eraser:
    """Fit LEACE: the least change to the state after which every one of `labels` has the same mean.

    The state is that at `position`, or the mean over several. The eraser acts at `positions` (by default, all
    but the first) and at `depths` (by default, the middle). With several, each is fitted with the earlier
    ones in force.

    Each variance is raised by the share `ridge`, which spares text that is unlike the prompts. The means
    become equal with any `ridge`, and with 0 the eraser is the paper's.

    So many `shuffles` of the labels give its controls. They respect `groups`, as those of `probe` do.
    """
    ready(model)
    position, positions = arguments.positions(position), arguments.positions(positions)
    middle = model.blocks // 2 if depths is None else depths
    levels = sorted(set(arguments.levels(middle, list(range(model.blocks + 1)), "depths")))
    ridge, shuffles = (
        arguments.positive(ridge, "ridge", or_zero=True),
        arguments.whole(shuffles, "shuffles", 0),
    )
    rng, tokenised = np.random.default_rng(arguments.whole(seed, "seed", 0)), tokenise(model, prompts)
    classes, names = coded(labels, "labels", prompts, len(tokenised))
    if not 1 < len(names) < len(tokenised):
        raise CasebackError(
            f"There are {counted(len(names), 'label')} among {counted(len(tokenised), 'prompt')}. Give two "
            "labels or more, and several prompts with each. Labels are classes, so put quantities in bins."
        )
    together = (
        np.arange(len(classes)) if groups is None else coded(groups, "groups", prompts, len(classes))[0]
    )
    _check_positions(tokenised, position, positions)
    first = _mean_states(model, tokenised, levels[0], position)

    def fitted(labeling: np.ndarray) -> tuple[Edit, ...]:
        edits: list[Edit] = []
        for depth in levels:
            is_first = depth == levels[0]
            points = first if is_first else _mean_states(model.edited(edits), tokenised, depth, position)
            with arguments.solving(ridge):
                mean, basis, dual = fit_leace(points, labeling, ridge)
            if basis.size:
                subspace = ObliqueSubspace(basis, mean, dual=dual)
                edits.append(SetCoordinates(Site("state", depth), positions, subspace, np.zeros(len(dual))))
        return tuple(edits)

    labelings = [classes, *(shuffled_labels(classes, together, rng) for _ in range(shuffles))]
    edits, *controls = map(fitted, model.track(labelings, "erasers"))
    if not edits:
        raise CasebackError(
            f"Every label has the same mean state at the depths {levels}, so there is nothing to erase. "
            "Choose later depths, or a `position` at which the prompts differ."
        )
    return Eraser(edits, tuple(controls), position, frozenset(prompt.ids for prompt in tokenised))


def _check_positions(prompts: list[Prompt], read: Positions, edited: Positions) -> None:
    for prompt in prompts:
        if missed := set(located(prompt, read)) - set(prompt.locate(edited)):
            raise CasebackError(
                f"{prompt.text!r} is read at position {min(missed)}, where the eraser would not act. Put "
                "some words before it, or change `position` or `positions`."
            )


def _mean_states(model: Model, prompts: list[Prompt], depth: int, position: Positions) -> np.ndarray:
    """[prompt, width]"""
    reads = [Activation(Site("state", depth), position)]
    return np.array([states.mean(0) for (states,) in model.run([Trial(prompt, reads) for prompt in prompts])])
