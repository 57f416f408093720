"""The spans of a pair, which stand for the same thing in every pair of a task whatever their lengths."""

from caseback.methods.pairs import Aligned
from caseback.trials import Patch, Site

SPANS = FIRST, BETWEEN, LATER, AFTER, LAST = (
    "first difference",
    "between",
    "later differences",
    "after",
    "last token",
)


def spans(match: Aligned) -> dict[str, list[int]]:
    """By span, the target's positions that have a counterpart. The last token is always a span by itself.

    What comes before the first difference is the same in both runs, so it is left out.
    """
    found: dict[str, list[int]] = {}
    for position, role in sorted(match.roles.items()):
        if role != "before":
            differing = LATER if BETWEEN in found else FIRST
            span = {"between": BETWEEN, "after": AFTER, "last": LAST}.get(role, differing)
            found.setdefault(span, []).append(position)
    return found


def from_source(match: Aligned, site: Site, positions: list[int] | None = None) -> Patch:
    """Gives the target the source's values at `site`, at `positions` or else in every span."""
    if positions is None:
        positions = sorted(position for position, role in match.roles.items() if role != "before")
    return Patch(site, positions, match.source, [match.counterpart[position] for position in positions])
