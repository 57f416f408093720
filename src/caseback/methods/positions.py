"""The positions that a method was asked to read or edit."""

import warnings
from collections.abc import Iterable, Sequence

from caseback.errors import CasebackError, CasebackWarning
from caseback.trials import Positions, Prompt, Site, Trial


def located(prompt: Prompt, positions: Positions, continued: int = 0) -> list[int]:
    """As `Prompt.locate`, but a prompt that has none of the positions is refused."""
    if not (places := prompt.locate(positions, continued)):
        raise CasebackError(
            f"{prompt.text!r} has no token at {positions}. Lengthen the prompt, or choose other positions."
        )
    return places


def check_reach(trials: Sequence[Trial], sites: Iterable[Site], positions: Positions, blocks: int) -> None:
    """Make sure that an edit of some of `sites` at `positions` could change what these trials score.

    An edit reaches its own position and, if attention is still to come, the later ones.
    """
    text, places = trials[0].prompt.text, []
    for trial in trials:
        edited = located(trial.prompt, positions, len(trial.continuation))
        places.append((edited, [place for read in trial.reads for place in trial.locate(read.positions)]))
    if all(min(edited) > max(scored) for edited, scored in places):
        raise CasebackError(
            f"Nothing in {text!r} is scored after {positions!r}, so an edit there would change nothing. "
            "A token is predicted at the one before it. Give `answers` to score, or choose earlier positions."
        )
    are_last = [site.reach == blocks and site.kind not in ("key", "value") for site in sites]
    if are_last and all(are_last) and all(set(edited).isdisjoint(scored) for edited, scored in places):
        warnings.warn(
            "No attention follows the last block, so an edit there changes only its own positions, and none "
            "of these is scored. Its effect is 0 in any model. Choose earlier blocks, or slice(-1, None).",
            CasebackWarning,
            stacklevel=3,
        )
