"""The first step of every method: is this a Model, and is it as its self-check left it?"""

import os

from caseback.errors import CasebackError
from caseback.model.model import Model


def ready(model: object) -> None:
    """Refuse what is not a Model, and have one keep up with its owner's changes."""
    if isinstance(model, Model):
        model.keep_up()
        return
    if isinstance(model, str | os.PathLike):
        given, loading = f"the text {os.fspath(model)!r:.80}", "name"
    else:
        given, loading = f"a {type(model).__name__}", "network, tokenizer=tokenizer"
    raise CasebackError(
        f"`model` must be a caseback.Model, and not {given}. Make one with caseback.load({loading})."
    )
