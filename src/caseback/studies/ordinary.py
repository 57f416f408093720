"""The ordinary text of a run, as the studies that read it cut it up."""

from collections.abc import Iterator

from caseback.inputs.text import windows
from caseback.model.model import Model
from caseback.store.setup import Setup
from caseback.trials import Prompt


def ordinary_windows(model: Model, setup: Setup, length: int) -> Iterator[Prompt]:
    """Consecutive prompts of `length` tokens. Each has its own words for its text, for the page to list."""
    start = model.tokens.start
    for window in windows(setup.text, model.tokens.encode, length, start):
        yield Prompt(model.tokens.text(window.ids[len(start) :]), window.ids)
