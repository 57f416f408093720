"""Numbers and tokens, as people read them."""

import math
import re
import unicodedata
from collections.abc import Sequence

NOTHING = "–"


def number(value: float | None, digits: int = 3) -> str:
    """About `digits` significant figures. Whole numbers stay whole."""
    if value is None:
        return NOTHING
    if not math.isfinite(value):
        raise ValueError("A value that is not finite was about to be shown.")
    whole = value == round(value)
    decimals = 0 if whole else min(max(digits - 1 - math.floor(math.log10(abs(value))), 0), digits)
    if 1e-6 <= abs(value) < 10**-digits:
        decimals = 1 - math.floor(math.log10(abs(value)))
    elif 0 < abs(value) < 10**-digits:
        return f"{value:.1e}".replace("-", "−")
    return f"{value + 0:,.{decimals}f}".replace("-", "−")


def percent(share: float | None) -> str:
    """A share, where 1 is "100%". Near an end it keeps two decimals, so as not to seem to reach it."""
    if share is None:
        return NOTHING
    near_an_end = 0 < share < 0.01 or 0.99 < share < 1
    return f"{100 * share:.{2 if near_an_end else 0}f}%".replace("-", "−")


def degrees(angle: float | None) -> str:
    """An angle that is already in degrees, to one decimal."""
    return NOTHING if angle is None else f"{round(angle, 1) + 0.0:.1f}°".replace("-", "−")


def probability(p: float | None) -> str:
    """Two significant figures."""
    return NOTHING if p is None else f"{p:.2g}"


def interval(ends: tuple[float, float] | None) -> str:
    """Its two ends, as in "0.120 to 0.480"."""
    if ends is None:
        return NOTHING
    # Beside a far larger end, the digits of a tiny one say nothing.
    least = min(max(map(abs, ends)) / 100, 5e-4)
    shown = (f"{end:.3f}" if 0 < abs(end) < least else number(end) for end in ends)
    return " to ".join(shown).replace("-", "−")


def counted(count: float, noun: str, plural: str | None = None) -> str:
    """A number with its noun, as in "1 claim" and "2 claims"."""
    shown = re.sub(r"(\.\d*[1-9])0+$", r"\1", number(count))
    return f"{shown} {noun if count == 1 else plural or noun + 's'}"


def listed(parts: Sequence[str]) -> str:
    """As in "days, months and hours"."""
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last


def short_name(model: str) -> str:
    """A model's name without its owner on the hub."""
    return re.sub(r"^[\w.-]+/(?=[^/]+$)", "", model)


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that they cannot act on a terminal or hide on a page."""
    spelt = re.sub("[^ -~]", lambda found: _spelt(found[0]), text)
    # A reply that is cut at its first wrong token can end inside a character, which decodes as U+FFFD.
    return re.sub("\ufffd+", "⟨part of a character⟩", spelt)


def _spelt(character: str) -> str:
    return repr(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cf", "Cs") else character


def token(text: str) -> str:
    """A token's text with its spaces, tabs and newlines visible."""
    return printable(text.translate(str.maketrans(" \t\n", "·⇥↵")))
