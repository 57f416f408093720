"""What excites a neuron or a feature: its activation at each token of prompts, or its peaks in a corpus."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import tee
from typing import NamedTuple

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.inputs.text import DEFAULT_TEXT
from caseback.methods import parts
from caseback.methods.corpus import Corpus, windows
from caseback.model import arguments
from caseback.model.arguments import Prompts
from caseback.model.encoding import check_features, encoded
from caseback.model.model import Model
from caseback.model.reading import tokenise
from caseback.model.ready import ready
from caseback.sparse.features import Features
from caseback.trials import ALL, Activation, Prompt, Site, Trial
from caseback.trials.score import Ids
from caseback.trials.values import is_whole, plain

# Each neuron as (block, index), or each feature as its index.
Neurons = tuple[int, int] | Iterable[tuple[int, int]] | int | Iterable[int]
MOST_CONTEXTS = 1000
BEFORE, AFTER = 12, 3  # the tokens that a context shows on each side of its peak


def neuron_activations(
    model: Model, prompts: Prompts, neurons: Neurons, *, site: str | Features = "neuron"
) -> xr.Dataset:
    """`activation` [neuron, prompt, position] at each `token` [prompt, position]. Padding is NaN.

    `neurons` is one (block, index) or several. An activation is what the MLP's last projection takes in.
    With `Features` as the `site`, they are the indices of features, and the first axis is `feature`.
    """
    ready(model)
    (axis, names, read), tokenised = _units(model, neurons, site), tokenise(model, prompts)
    lengths = [len(prompt.ids) for prompt in tokenised]
    values = arguments.padded((len(names), len(tokenised), max(lengths)), len(names) * sum(lengths))
    tokens = np.full(values.shape[1:], "", dtype=object)
    for row, (prompt, activations) in enumerate(zip(tokenised, read(tokenised), strict=True)):
        values[:, row, : len(prompt.ids)] = activations
        tokens[row, : len(prompt.ids)] = _spelt(model, prompt.ids)
    return xr.Dataset(
        {"activation": ((axis, "prompt", "position"), values)},
        {
            axis: names,
            "prompt": [prompt.text for prompt in tokenised],
            "position": range(max(lengths)),
            "token": (("prompt", "position"), tokens),
        },
    )


def top_contexts(
    model: Model,
    neurons: Neurons,
    text: Corpus = DEFAULT_TEXT,
    *,
    site: str | Features = "neuron",
    top: int = 10,
    lowest: bool = False,
    tokens: int | None = None,
    window: int = 128,
    seed: int = 0,
) -> xr.Dataset:
    """The `top` places in `text` (a string, several, or a `Path`) where each of `neurons` is highest.

    `neurons` is one (block, index) or several. The text, or about its first `tokens`, is streamed a `window`
    at a time, and only the contexts are kept. A context is a peak with the 12 tokens before it and the 3
    after. It is listed once however often it recurs, and peaks lie more than 3 tokens apart. A window's
    first token is never a peak, since it is unlike all others. `lowest` looks for the most negative values.

    - [neuron, sample, rank]: the `peak` activation and the context's `text`. The `sample` "top" is ranked
      from 1. The `sample` "random" is the control: as many places, drawn evenly from all that was read.
    - [neuron, sample, rank, offset]: the `activation` at each `token`. Offset 0 is the peak.
    - [neuron]: the `mean` activation, and the share of tokens at which it is `positive`, over all `tokens`.

    With `Features` as the `site`, `neurons` are the indices of features, and the first axis is `feature`.
    A place where a feature is inactive is never among its top contexts, so some ranks may be empty.
    """
    ready(model)
    (axis, names, read), top = _units(model, neurons, site), arguments.whole(top, "top", 1)
    if top > MOST_CONTEXTS:
        raise CasebackError(
            f"`top` can be at most {MOST_CONTEXTS:,}. For every token, use neuron_activations."
        )
    sign = -1 if arguments.switch(lowest, "lowest") else 1
    rng = np.random.default_rng(arguments.whole(seed, "seed", 0))
    floor = 0 if isinstance(site, Features) else -np.inf
    kept = [_Samples(_Highest(top, floor), _Highest(top)) for _ in names]
    total, positive, count = np.zeros(len(names)), np.zeros(len(names)), 0
    ahead, behind = tee(windows(model, text, window, tokens))
    for activations, prompt in zip(read(ahead), behind, strict=True):
        ids, lots = prompt.ids, rng.random(len(prompt.ids))
        for samples, values in zip(kept, activations, strict=True):
            samples.top.offer(ids, values, sign * values)
            samples.random.offer(ids, values, lots)
        total += activations[:, 1:].sum(1, dtype=np.float64)
        positive += (activations[:, 1:] > 0).sum(1)
        count += len(ids) - 1
    found = _dataset(model, kept, axis).assign_coords({axis: names})
    return found.assign(mean=(axis, total / count), positive=(axis, positive / count), tokens=count)


@dataclass(frozen=True)
class _Context:
    score: float
    first: int  # the offset of its first token from the peak
    ids: Ids
    activations: np.ndarray


class _Highest:
    """The `size` contexts with the highest scores so far, highest first. Each is above the `floor`."""

    def __init__(self, size: int, floor: float = -np.inf) -> None:
        self.size, self.floor = size, floor
        self.contexts: list[_Context] = []

    def offer(self, ids: Ids, activations: np.ndarray, scores: np.ndarray) -> None:
        """Consider every position of one window but its first."""
        peaks: list[int] = []
        for peak in 1 + np.argsort(-scores[1:], kind="stable"):
            if scores[peak] <= (self.contexts[-1].score if len(self.contexts) == self.size else self.floor):
                return
            if all(abs(peak - higher) > AFTER for higher in peaks):
                peaks.append(peak)
                shown = slice(max(peak - BEFORE, 0), peak + AFTER + 1)
                self._add(_Context(scores[peak], shown.start - peak, ids[shown], activations[shown].copy()))

    def _add(self, context: _Context) -> None:
        distinct: dict[tuple[int, Ids], _Context] = {}
        for one in sorted([*self.contexts, context], key=lambda one: -one.score):
            distinct.setdefault((one.first, one.ids), one)
        self.contexts = list(distinct.values())[: self.size]


class _Samples(NamedTuple):
    top: _Highest
    random: _Highest


def _dataset(model: Model, kept: list[_Samples], axis: str) -> xr.Dataset:
    ranks = max(len(sample.contexts) for samples in kept for sample in samples)
    dims, offsets = (axis, "sample", "rank", "offset"), range(-BEFORE, AFTER + 1)
    shape = len(kept), len(_Samples._fields), ranks, len(offsets)
    activations = np.full(shape, np.nan, dtype=np.float32)
    tokens, texts = np.full(shape, "", dtype=object), np.full(shape[:-1], "", dtype=object)
    for neuron, sample in np.ndindex(shape[:2]):
        for rank, context in enumerate(kept[neuron][sample].contexts):
            shown = slice(BEFORE + context.first, BEFORE + context.first + len(context.ids))
            activations[neuron, sample, rank, shown] = context.activations
            tokens[neuron, sample, rank, shown] = _spelt(model, context.ids)
            texts[neuron, sample, rank] = model.tokens.text(context.ids)
    return xr.Dataset(
        {
            "peak": (dims[:-1], activations[..., BEFORE]),
            "text": (dims[:-1], texts),
            "activation": (dims, activations),
        },
        {
            "sample": list(_Samples._fields),
            "rank": range(1, ranks + 1),
            "offset": offsets,
            "token": (dims, tokens),
        },
    )


def _spelt(model: Model, ids: Ids) -> list[str]:
    """Each token's text. A character that is split over several tokens goes to the one that completes it."""
    texts, start, given = [], 0, ""
    for end, token in enumerate(ids, 1):
        text = model.tokens.text(ids[start:end])
        complete = text.rstrip("\N{REPLACEMENT CHARACTER}")
        stands_alone = start == end - 1 and complete == text
        texts.append(model.tokens.label(token) if stands_alone else complete[len(given) :])
        start, given = (end, "") if complete == text else (start, complete)
    return texts


class _Units(NamedTuple):
    """Some neurons or features, and what `read`s their activations [unit, position] in each prompt."""

    axis: str
    names: list
    read: Callable[[Iterable[Prompt]], Iterator[np.ndarray]]


def _units(model: Model, given: object, site: str | Features) -> _Units:
    if isinstance(given, Features):
        raise CasebackError("Give the indices of some features, and the dictionary as `site=features`.")
    if isinstance(site, Features):
        check_features(model, site)
        chosen = site.indices(given, "`neurons`")

        def of_features(prompts: Iterable[Prompt]) -> Iterator[np.ndarray]:
            found = encoded(model, site, (Trial(prompt, site.reads(ALL)) for prompt in prompts))
            return (activations[:, chosen].T for activations, _ in found)

        return _Units("feature", chosen, of_features)
    arguments.site(site, ["neuron"], "read here, other than features")
    sites = _sites(model, given)
    reads = [Activation(neuron, ALL) for neuron in sites]

    def of_neurons(prompts: Iterable[Prompt]) -> Iterator[np.ndarray]:
        return (np.hstack(result).T for result in model.run(Trial(prompt, reads) for prompt in prompts))

    return _Units("neuron", list(map(parts.name, sites)), of_neurons)


def _sites(model: Model, neurons: object) -> list[Site]:
    misshapen = CasebackError(f"A neuron is (block, index), as in (5, 300), not {neurons!r:.60}.")
    if not isinstance(plain(neurons), Iterable) or not (given := list(map(plain, plain(neurons)))):
        raise misshapen
    is_one = is_whole(given[0])
    return list(dict.fromkeys(parts.named_sites(model, "neuron", [given] if is_one else given, misshapen)))
