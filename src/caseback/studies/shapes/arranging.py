"""The shape of a set that a user gave. The capture moves along the very one that the analysis judges."""

import numpy as np

from caseback.maths import scales, shapes
from caseback.store.setup import Setup
from caseback.studies.shapes.design import Settings


def arranged(setup: Setup, table: str, name: str, grams: np.ndarray) -> shapes.Arrangement:
    """Of the entry `name` of `table`, from its `grams` [half, depth, word, word] as they are stored."""
    settings, entry, grams = setup.settings_as(Settings), setup.stimuli[table][name], grams.astype(float)
    if table == "scales":
        values = np.array(entry["values"], dtype=float)
        return scales.arrangement(grams, values, setup.rng(f"shuffles {name}"), settings.shuffles)
    rng = setup.rng(f"clouds {name}")
    dealt = rng.permutation(
        np.argsort(entry["words"])
    )  # so that the order of the file cannot help the search
    return shapes.arrangement(grams[..., dealt[:, None], dealt], rng, settings.clouds).renumbered(dealt)
