"""The positions that a method was asked to read or edit."""

from caseback.errors import CasebackError
from caseback.trials import Positions, Prompt


def located(prompt: Prompt, positions: Positions, continued: int = 0) -> list[int]:
    """As `Prompt.locate`, but a prompt that has none of the positions is refused."""
    if not (places := prompt.locate(positions, continued)):
        raise CasebackError(
            f"{prompt.text!r} has no token at {positions}. Lengthen the prompt, or choose other positions."
        )
    return places
