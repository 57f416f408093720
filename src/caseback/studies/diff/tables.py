"""The capture, as the page shows it."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import xarray as xr


class Token(NamedTuple):
    """A token of a quoted prompt. `at` is the capture at the position that predicts it, if that is scored."""

    text: str
    shade: int = 0
    is_worst: bool = False
    at: xr.Dataset | None = None


class Quote(NamedTuple):
    """A prompt, with its mean KL, and the capture at the position where the models disagree most."""

    place: str
    kl: float
    tokens: list[Token]
    worst: xr.Dataset


@dataclass(frozen=True)
class Tables:
    """What the section and the figures read."""

    found: xr.Dataset
    shades: ClassVar = (0.05, 0.25, 1, 4)  # the KL at which each darker shade begins, in nats

    @property
    def chosen(self) -> str:
        """As in "the final norm and blocks 3 and 5"."""
        names = self.found.candidate.values[self.found.chosen.values].tolist()
        numbers = [name.removeprefix("block ") for name in names if name.startswith("block ")]
        ends = [f"the {name}" for name in names if not name.startswith("block ")]
        blocks = [f"block{'s' * (len(numbers) > 1)} {_listed(numbers)}"] if numbers else []
        return _listed([*ends, *blocks])

    @property
    def quotes(self) -> list[Quote]:
        """Those of the quoted prompts on which the models differ at all."""
        means = np.sort(self.found.kl.values)[::-1]
        each = [self.found.isel(quoted=index) for index in range(self.found.sizes["quoted"])]
        return [
            Quote(one.quoted.item(), float(kl), _tokens(one), one.isel(position=one.worst.item()))
            for one, kl in zip(each, means, strict=False)
            if kl > 0
        ]


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _tokens(quote: xr.Dataset) -> list[Token]:
    """Each is shaded by the disagreement over what should stand in its place. The last may be yet to come."""
    kl, texts = quote.token_kl.values, [*quote.token.values, ""]
    tokens = [Token(texts[start := quote.start.item()])]
    for at in range(start, np.flatnonzero(~np.isnan(kl))[-1] + 1):
        shade = int(np.searchsorted(Tables.shades, kl[at], "right"))
        scored = Token(texts[at + 1] or "…", shade, at == quote.worst.item(), quote.isel(position=at))
        tokens.append(Token(texts[at + 1]) if np.isnan(kl[at]) else scored)
    return tokens
