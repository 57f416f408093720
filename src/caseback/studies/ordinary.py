"""The ordinary text of a run, as the studies that read it cut it up."""

from collections.abc import Iterator

from caseback.inputs.text import windows
from caseback.model.model import Model
from caseback.store.setup import Setup, reads_users_text
from caseback.trials import Prompt


def ordinary_windows(model: Model, setup: Setup, length: int) -> Iterator[Prompt]:
    """Consecutive prompts of `length` tokens. Those of a user's text go by number, so nothing quotes them."""
    start, is_private = model.tokens.start, reads_users_text(setup.plan)
    for number, window in enumerate(windows(setup.text, model.tokens.encode, length, start), 1):
        label = f"window {number}" if is_private else model.tokens.text(window.ids[len(start) :])
        yield Prompt(label, window.ids)
