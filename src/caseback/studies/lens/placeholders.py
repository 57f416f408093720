"""Finding the token that holds the answer's place in one kind of prompt, and scoring it on other wordings."""

from dataclasses import dataclass

import numpy as np

from caseback.claims.findings import Measurement
from caseback.claims.retrial import Retrial
from caseback.maths import clusters, intervals
from caseback.maths.intervals import Estimate

SPLITS = 20  # of the wordings into halves. With one alone, the share would swing with the seed.
_TIE_BREAK = 1e-3  # the weight of a token's probability, beside that of its leading at all


@dataclass(frozen=True)
class Tops:
    """The lens's top tokens for one kind's answered prompts, and where there is no question."""

    prompts: np.ndarray  # [prompt, depth]
    probabilities: np.ndarray  # [prompt, depth]
    barred: np.ndarray  # [prompt, depth]: whether it is faint, begins an answer, or is a word of its prompt
    wordings: np.ndarray  # [prompt]
    endings: np.ndarray  # [ending, depth]: on the last tokens of the kind's prompts, after ordinary text
    text: np.ndarray  # [position, depth], window after window of ordinary text
    windows: int


@dataclass(frozen=True)
class Placeholder:
    """The best candidate over all the wordings. It may lead in very few of them."""

    token: str
    depth: int
    leads: np.ndarray  # [prompt, depth]
    in_text: np.ndarray  # [position, depth]
    rates: np.ndarray  # [wording]: how often it leads at `depth`
    held_out: np.ndarray  # [wording]: the same, for the candidates that were found without it
    probability: float  # on average, where it leads at `depth`
    span: range  # the depths around `depth` at which it leads at least half as often

    @property
    def led(self) -> int:
        """The prompts in which it leads at its depth."""
        return int(self.leads[:, self.depth].sum())


def search(tops: Tops, most_endings: float, rng: np.random.Generator) -> Placeholder | None:
    """None if every top token is barred, or leads in over `most_endings` of the endings at its depth."""
    tokens, depths, hits = _candidates(tops, most_endings)
    if not len(tokens):
        return None
    members = np.unique(tops.wordings)[:, None] == tops.wordings
    weights = members / members.sum(1, keepdims=True)
    rates = weights @ hits
    merits = rates + _TIE_BREAK * weights @ (hits * tops.probabilities[:, depths])
    best = merits.sum(0).argmax()
    token, depth = tokens[best], int(depths[best])
    leads = (tops.prompts == token) & ~tops.barred
    return Placeholder(
        token=token,
        depth=depth,
        leads=leads,
        in_text=tops.text == token,
        rates=rates[:, best],
        held_out=_held_out(rates, merits, rng),
        probability=float(tops.probabilities[leads[:, depth], depth].mean()),
        span=_span((weights @ leads).mean(0), depth),
    )


def measured(tops: Tops, found: Placeholder | None) -> Measurement:
    """The held-out share of the wordings, and that over the token's rate on ordinary text."""
    count = len(np.unique(tops.wordings))
    if count < 2:
        return Measurement(
            untestable="Too few wordings were answered to find a token on some and score it on others. "
            "Give this kind more `rewordings`."
        )
    held_out, best = (found.held_out, found.rates) if found else np.zeros((2, count))
    in_text = found.in_text[:, found.depth] if found else np.zeros(len(tops.text))
    ordinary = intervals.mean([window.mean() for window in np.array_split(in_text, tops.windows)])

    def estimates(kept: np.ndarray) -> dict[str, Estimate]:
        share = _share(held_out[kept], best[kept])
        return {"share": share, "ratio": intervals.ratio(share, ordinary, least=1 / len(in_text))}

    details = {
        "answered": len(tops.prompts),
        "ordinary": ordinary.value,
        "token": found and found.token,
        "led": found.led if found else 0,
        "probability": found and found.probability,
        "lasts": found and len(found.span),
    }
    return Measurement(
        estimates(np.ones(count, dtype=bool)),
        n=len(tops.prompts),
        depth=found.depth if found else None,
        details=details,
        retrial=Retrial(estimates, range(count)),
    )


def _share(held_out: np.ndarray, best: np.ndarray) -> Estimate:
    """A search on half of the wordings can miss a placeholder, so the upper ends are the `best` one's."""
    low, high = (clusters.share(rates, range(len(rates))) for rates in (held_out, best))
    assert low.interval and low.bounds and high.interval and high.bounds
    interval = low.interval[0], max(low.interval[1], high.interval[1])
    return Estimate(low.value, interval, (low.bounds[0], max(low.bounds[1], high.bounds[1])), low.items)


def _candidates(tops: Tops, most_endings: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each one's token and depth, and [prompt, candidate]: whether it leads."""
    labels, codes = np.unique(tops.prompts, return_inverse=True)
    codes, count = codes.reshape(tops.prompts.shape), tops.prompts.shape[1]
    code, depths = np.divmod(np.unique((codes * count + np.arange(count))[~tops.barred]), count)
    is_rare = (tops.endings[:, depths] == labels[code]).mean(0) <= most_endings
    code, depths = code[is_rare], depths[is_rare]
    return labels[code], depths, (codes[:, depths] == code) & ~tops.barred[:, depths]


def _held_out(rates: np.ndarray, merits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[wording]: the mean of its `rates` for the candidates that the other half of each split chooses."""
    wordings = np.arange(len(rates))
    first = rng.permuted(np.tile(wordings % 2 == 0, (SPLITS, 1)), axis=1)
    by_first, by_second = ((half @ merits).argmax(1)[:, None] for half in (first, ~first))
    return rates[wordings, np.where(first, by_second, by_first)].mean(0)


def _span(shares: np.ndarray, depth: int) -> range:
    gaps = np.flatnonzero(shares < shares[depth] / 2)
    return range(gaps[gaps < depth].max(initial=-1) + 1, gaps[gaps > depth].min(initial=len(shares)))
