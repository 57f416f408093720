"""Moving a prompt's word along a shape, and measuring how the output follows."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import xarray as xr
from scipy import special

from caseback.errors import CasebackError
from caseback.methods.geometry import Geometry
from caseback.methods.odds import titled
from caseback.methods.word_states import filled
from caseback.model import arguments, reading
from caseback.model.model import Model
from caseback.model.ready import ready
from caseback.network.tokens import Question
from caseback.trials import Activation, Add, Edit, LogProb, Site, Trial

_TITLES = {
    "moved": "Log-probability with the word moved along the shape",
    "control": "Log-probability with the word moved as far in a random direction",
    "shuffled": "Log-probability with the word moved along the curve of a shuffled order",
    "written": "Log-probability with the other word written in",
    "intact": "Log-probability with no edit",
    "follows": "Share of the way to the other word's output",
    "control_follows": "Share of the way to the other word's output, in a random direction",
    "shuffled_follows": "Share of the way to the other word's output, along a shuffled order",
}
_EDITED = {"": "moved", "control_": "control", "shuffled_": "shuffled"}  # by the prefix of their summaries


def move_along(
    model: Model,
    found: Geometry,
    prompt: str,
    word: str,
    answers: Sequence[str] | None = None,
    *,
    to: Sequence[str] | None = None,
    depth: int | None = None,
    control: int = 8,
    seed: int = 0,
) -> xr.Dataset:
    """Put `word` in place of the `{}` of `prompt`, and move its state to the place of each of the words `to`.

    Only the coordinates in the shape's subspace change, at the word's last token and at `depth`. By default
    that is the shape's own or the middle, whichever is earlier, so that blocks are left to read the change.
    `to` and `answers` are by default the shape's words.

    `moved` [to, answer] is each answer's log-probability, and `control` [to, draw, answer] is that after a
    move of the same length in a random direction. `shuffled` is that of a move along the same curve, fitted
    to the words in a shuffled order. `written` has the other word really written in, and `intact` has no
    edit. `follows` is the share of the way from `intact` to `written` that the answers' probabilities go,
    over all the moves; `control_follows` and `shuffled_follows` [draw] are the controls'. If the answers
    are numbers, `expected`, `control_expected`, `shuffled_expected` and `written_expected` are their means.
    """
    ready(model)
    if not isinstance(found, Geometry):
        raise CasebackError(f"Give one result of caseback.geometry or find_shapes, not {found!r:.60}.")
    if found.states.sizes["width"] != model.network.place(Site("state", 0)).size:
        raise CasebackError("This shape is of a model of another width. Find it in this one.")
    targets = found.order if to is None else arguments.words(to, "word")
    if strangers := [target for target in targets if target not in found.order]:
        raise CasebackError(f"{strangers[0]!r:.60} has no place on the shape. Choose from its `order`.")
    (word,) = arguments.words([word], "word")
    answers = found.order if answers is None else arguments.words(answers)
    if len(set(answers)) < max(len(answers), 2):
        raise CasebackError("Give two answers or more, each once, so that the output can move among them.")
    depth = _usual_depth(model, found) if depth is None else arguments.whole(depth, "depth")
    subspace, site = found.subspace_at(depth), Site("state", depth)
    start, position = filled(model, prompt, word)
    ((state,),) = model.run([Trial(start, [Activation(site, [position])])])
    moves = (found.curve.sel(word=targets).values - subspace.coordinates(state)) @ subspace.basis.T
    rng = np.random.default_rng(arguments.whole(seed, "seed", 0))
    # A draw turns every move by one random map, so that it is a shape too, in a subspace of no meaning.
    maps = rng.normal(size=(arguments.whole(control, "control", 1), *subspace.basis.T.shape))
    turned = moves @ np.linalg.qr(subspace.basis)[0] @ maps
    lengths, wanted = (np.linalg.norm(each, axis=-1, keepdims=True) for each in (turned, moves))
    turned *= wanted / lengths.clip(1e-30)
    nearest = found.order[np.square(found.curve.values - subspace.coordinates(state)).sum(1).argmin()]
    shuffled = [_shuffled(found, depth, word if word in found.order else nearest, targets, rng) for _ in maps]
    vectors = np.concatenate([[moves], turned, shuffled]).reshape(-1, moves.shape[-1])
    asked = reading.ask(model, start, answers)
    edited = _scores(model, asked, [[], *([Add(site, [position], vector)] for vector in vectors)])
    by_draw = edited[1:].reshape(-1, len(targets), len(answers))
    others = (reading.ask(model, filled(model, prompt, target)[0], answers) for target in targets)
    written = np.concatenate([_scores(model, questions, [[]]) for questions in others])
    variables = {
        "moved": (("to", "answer"), by_draw[0]),
        "control": (("to", "draw", "answer"), by_draw[1 : 1 + len(maps)].swapaxes(0, 1)),
        "shuffled": (("to", "draw", "answer"), by_draw[1 + len(maps) :].swapaxes(0, 1)),
        "written": (("to", "answer"), written),
        "intact": ("answer", edited[0]),
    }
    result = xr.Dataset(
        variables, {"to": targets, "answer": answers, "draw": range(len(maps)), "depth": depth}
    )
    return titled(_summarised(result), _TITLES)


def _shuffled(
    found: Geometry, depth: int, source: str, targets: Sequence[str], rng: np.random.Generator
) -> np.ndarray:
    """[target, width]: moves along the curve that the words would have in a random order.

    A curve that is fitted to the words holds a part of each one's own vector. An output that only looks
    the word up follows that part, and would beat random directions, but follows these moves as well.
    They keep their own lengths, so that they hold as much of those vectors as the true moves do.
    """
    curve = found.curve.copy(data=rng.permutation(found.curve.values))
    basis = np.linalg.pinv(curve.values, rtol=1e-6) @ found.states.sel(depth=depth).values
    return (curve.sel(word=targets).values - curve.sel(word=source).values) @ basis


def _usual_depth(model: Model, found: Geometry) -> int:
    early = [
        depth for depth in found.states.depth.values.tolist() if depth <= min(found.depth, model.blocks // 2)
    ]
    return max(early, default=found.depth)


def _scores(model: Model, questions: Sequence[Question], edits: Sequence[Sequence[Edit]]) -> np.ndarray:
    """[edit, question]. Answers that differ only in their last token share a trial."""
    sharing: dict[tuple, list[int]] = {}
    for index, question in enumerate(questions):
        sharing.setdefault((question.prompt.ids, question.answer[:-1]), []).append(index)
    trials = []
    for edit in edits:
        for (ids, opening), indices in sharing.items():
            last = len(ids) + len(opening) - 1
            reads = [LogProb([questions[index].answer[-1] for index in indices], slice(last, last + 1))]
            reads += [LogProb(opening, slice(len(ids) - 1, last))] if opening else []
            trials.append(Trial(questions[indices[0]].prompt, reads, edit, opening))
    results, scores = model.run(trials), np.empty((len(edits), len(questions)))
    for row in scores:
        for indices in sharing.values():
            ending, *before = next(results)
            row[indices] = ending + np.sum(before)
    return scores


def _summarised(result: xr.Dataset) -> xr.Dataset:
    """With `follows` and, for numbers, the means. Probabilities are among the answers."""
    odds = result.map(lambda scores: scores.copy(data=special.softmax(scores.values, axis=-1)))
    wanted = odds.written - odds.intact
    for prefix, source in _EDITED.items():
        along = ((odds[source] - odds.intact) * wanted).sum(("to", "answer"))
        result[f"{prefix}follows"] = along / (wanted**2).sum().where(abs(wanted).max() > 1e-5)
    with suppress(ValueError):
        numbers = result.answer.astype(float)
        for prefix, source in (_EDITED | {"written_": "written"}).items():
            result[f"{prefix}expected"] = (odds[source] * numbers).sum("answer")
    return result
