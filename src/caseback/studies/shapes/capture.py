"""The products of the words' states for each set, given or proposed, and the output as words are moved."""

from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np
import xarray as xr
from scipy import special

from caseback.maths import shapes
from caseback.methods.geometry import Geometry, described
from caseback.methods.moving import move_along
from caseback.methods.word_states import halves, proposals
from caseback.model.model import Model
from caseback.store.setup import Setup, Shape
from caseback.studies.shapes.arranging import arranged
from caseback.studies.shapes.design import Settings, Use, given_sets, set_of

_USUAL_WORDS = 10  # in a set that is proposed
_KEPT = ("follows", "control_follows", "shuffled_follows")


def cost(setup: Setup, shape: Shape) -> float:
    """The words share their sentences' openings, so each costs its own token or two."""
    settings = setup.settings_as(Settings)
    given = sum(len(setup.stimuli[table][name]["words"]) for table, name in given_sets(setup.stimuli))
    proposed = len(setup.stimuli["searches"]) * settings.sets * _USUAL_WORDS
    # A move reruns the word and what follows it, through about half of the blocks.
    per_edit = sum(
        np.mean([len(prompt[prompt.index("{}") :].split()) for prompt in use["prompts"]]) / 2
        + shape.unembedding
        for use in setup.stimuli["uses"].values()
    )
    edits = settings.moves * (2 * settings.draws + 5)
    return float(2 * (given + proposed) * len(setup.stimuli["carriers"]) + edits * per_edit)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """The sets, as `packed` gives them, and a row [move] for each move along a shape."""
    sets = [(table, name, setup.stimuli[table][name]["words"]) for table, name in given_sets(setup.stimuli)]
    for name, search in setup.stimuli["searches"].items():
        proposed = proposals(
            model, search["words"], setup.settings_as(Settings).sets, setup.rng(f"proposals {name}")
        )
        sets += [("searches", name, words) for words in proposed]
    depths, grams, moves = list(range(model.blocks + 1)), [], []
    for table, name, words in sets:
        states = halves(model, words, setup.stimuli["carriers"], depths)
        grams.append(shapes.grams_of(states).astype(np.float32))
        if uses := [use for use in setup.stimuli["uses"] if set_of(setup.stimuli, use) == (table, name)]:
            found = described(arranged(setup, table, name, grams[-1]), words, states, depths)
            moves += [
                row for use in uses if found.shape != "none" for row in _moves(model, setup, use, found)
            ]
    held = packed(sets, grams, len(depths))
    return held.merge(xr.concat(moves, "move", data_vars="all")) if moves else held


def packed(
    sets: Sequence[tuple[str, str, list[str]]], grams: Sequence[np.ndarray], depths: int
) -> xr.Dataset:
    """[set] `table`, `entry` and `count`; and, set after set, `word` and `grams` [half, depth, cell]."""
    cells = np.concatenate([np.empty((2, depths, 0)), *(one.reshape(2, depths, -1) for one in grams)], -1)
    variables = {
        "table": ("set", np.array([table for table, _, _ in sets], dtype=str)),
        "entry": ("set", np.array([name for _, name, _ in sets], dtype=str)),
        "count": ("set", np.array([len(words) for *_, words in sets], dtype=int)),
        "word": ("member", np.array([word for *_, words in sets for word in words], dtype=str)),
        "grams": (("half", "depth", "cell"), cells.astype(np.float32)),
    }
    return xr.Dataset(variables, {"depth": range(depths)})


def _moves(model: Model, setup: Setup, name: str, found: Geometry) -> Iterator[xr.Dataset]:
    """Each word in turn is moved to the place of a random other, in each prompt in turn.

    Writing the other word in moves the answers' probabilities by `distance`, or `changed` in total variation.
    If the answers are numbers, the shifts are those of their mean.
    """
    settings, use = setup.settings_as(Settings), Use.model_validate(setup.stimuli["uses"][name])
    rng, count = setup.rng(f"moves {name}"), len(found.order)
    words = rng.permutation(found.order).tolist()
    steps = np.repeat(rng.permutation(np.arange(1, count)), count)[: settings.moves]
    for index, (step, prompt) in enumerate(zip(steps, cycle(use.prompts))):
        word, target = words[index % count], words[(index + step) % count]
        # Every move has the same seed, so that a draw is one subspace, or one order, throughout.
        moved = move_along(
            model,
            found,
            prompt,
            word,
            use.answers,
            to=[target],
            depth=use.depth,
            control=settings.draws,
            seed=setup.plan.seed,
        ).squeeze("to")
        intact, written = (special.softmax(moved[source].values) for source in ("intact", "written"))
        start = intact @ moved.answer.values.astype(float) if "expected" in moved else np.nan
        row = {
            "use": name,
            "prompt": prompt,
            "source": word,
            "target": target,
            "edited_depth": moved.depth.item(),
        }
        row |= {"distance": np.linalg.norm(written - intact), "changed": abs(written - intact).sum() / 2}
        for prefix in ("", "written_", "control_", "shuffled_"):
            row[f"{prefix}shift"] = float(np.mean(moved.get(f"{prefix}expected", np.nan)) - start)
        yield moved[list(_KEPT)].fillna(0).reset_coords(drop=True).drop_attrs().assign(row)
