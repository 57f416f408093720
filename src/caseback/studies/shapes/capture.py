"""The products of the words' states in each half of the sentences, for each set, given or proposed."""

import numpy as np
import xarray as xr

from caseback.maths import shapes
from caseback.methods.word_states import halves, proposals
from caseback.model.model import Model
from caseback.store.setup import Setup, Shape
from caseback.studies.shapes.design import Settings

_USUAL_WORDS = 10  # in a set that is proposed


def cost(setup: Setup, shape: Shape) -> float:
    """The words share their sentences' openings, so each costs its own token or two."""
    given = sum(
        len(entry["words"]) for table in ("sets", "scales") for entry in setup.stimuli[table].values()
    )
    proposed = len(setup.stimuli["searches"]) * setup.settings_as(Settings).sets * _USUAL_WORDS
    return 2 * (given + proposed) * len(setup.stimuli["carriers"])


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """[set] `table`, `entry` and `count`; and, set after set, `word` and `grams` [half, depth, cell]."""
    sets = [
        (table, name, entry["words"])
        for table in ("sets", "scales")
        for name, entry in setup.stimuli[table].items()
    ]
    for name, search in setup.stimuli["searches"].items():
        proposed = proposals(
            model, search["words"], setup.settings_as(Settings).sets, setup.rng(f"proposals {name}")
        )
        sets += [("searches", name, words) for words in proposed]
    depths = range(model.blocks + 1)
    grams = [shapes.grams_of(halves(model, words, setup.stimuli["carriers"], depths)) for *_, words in sets]
    cells = np.concatenate(
        [np.empty((2, len(depths), 0)), *(one.reshape(2, len(depths), -1) for one in grams)], -1
    )
    variables = {
        "table": ("set", np.array([table for table, _, _ in sets], dtype=str)),
        "entry": ("set", np.array([name for _, name, _ in sets], dtype=str)),
        "count": ("set", np.array([len(words) for *_, words in sets], dtype=int)),
        "word": ("member", np.array([word for *_, words in sets for word in words], dtype=str)),
        "grams": (("half", "depth", "cell"), cells.astype(np.float32)),
    }
    return xr.Dataset(variables, {"depth": depths})
