"""What excites a neuron: its activation at each token of some prompts, or its peaks in a whole corpus."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.inputs.text import DEFAULT_TEXT
from caseback.methods import parts
from caseback.methods.corpus import Corpus, windows
from caseback.methods.patch import run_jobs
from caseback.model import arguments
from caseback.model.arguments import Prompts
from caseback.model.model import Model
from caseback.model.reading import tokenise
from caseback.model.ready import ready
from caseback.trials import ALL, Activation, Site, Trial
from caseback.trials.score import Ids
from caseback.trials.values import is_whole, plain

Neurons = tuple[int, int] | Iterable[tuple[int, int]]  # each as (block, index)
MOST_CONTEXTS = 1000
BEFORE, AFTER = 12, 3  # the tokens that a context shows on each side of its peak


def neuron_activations(model: Model, prompts: Prompts, neurons: Neurons) -> xr.Dataset:
    """`activation` [neuron, prompt, position] at each `token` [prompt, position]. Padding is NaN.

    `neurons` is one (block, index) or several. An activation is what the MLP's last projection takes in.
    """
    ready(model)
    sites, tokenised = _sites(model, neurons), tokenise(model, prompts)
    lengths = [len(prompt.ids) for prompt in tokenised]
    values = arguments.padded((len(sites), len(tokenised), max(lengths)), len(sites) * sum(lengths))
    tokens = np.full(values.shape[1:], "", dtype=object)
    results = model.run([Trial(prompt, [Activation(site, ALL) for site in sites]) for prompt in tokenised])
    for row, (prompt, result) in enumerate(zip(tokenised, results, strict=True)):
        values[:, row, : len(prompt.ids)] = np.hstack(result).T
        tokens[row, : len(prompt.ids)] = _spelt(model, prompt.ids)
    return xr.Dataset(
        {"activation": (("neuron", "prompt", "position"), values)},
        {
            "neuron": list(map(parts.name, sites)),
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
    """
    ready(model)
    sites, top = _sites(model, neurons), arguments.whole(top, "top", 1)
    if top > MOST_CONTEXTS:
        raise CasebackError(
            f"`top` can be at most {MOST_CONTEXTS:,}. For every token, use neuron_activations."
        )
    sign = -1 if arguments.switch(lowest, "lowest") else 1
    rng = np.random.default_rng(arguments.whole(seed, "seed", 0))
    kept = [_Samples(_Highest(top), _Highest(top)) for _ in sites]
    reads = [Activation(site, ALL) for site in sites]
    total, positive, count = np.zeros(len(sites)), np.zeros(len(sites)), 0
    jobs = ((prompt.ids, [Trial(prompt, reads)]) for prompt in windows(model, text, window, tokens))
    for ids, (result,) in run_jobs(model, jobs):
        activations, lots = np.hstack(result).T, rng.random(len(ids))
        for samples, values in zip(kept, activations, strict=True):
            samples.top.offer(ids, values, sign * values)
            samples.random.offer(ids, values, lots)
        total += activations[:, 1:].sum(1, dtype=np.float64)
        positive += (activations[:, 1:] > 0).sum(1)
        count += len(ids) - 1
    found = _dataset(model, kept).assign_coords(neuron=list(map(parts.name, sites)))
    return found.assign(mean=("neuron", total / count), positive=("neuron", positive / count), tokens=count)


@dataclass(frozen=True)
class _Context:
    score: float
    first: int  # the offset of its first token from the peak
    ids: Ids
    activations: np.ndarray


class _Highest:
    """The `size` contexts with the highest scores so far, highest first."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.contexts: list[_Context] = []

    def offer(self, ids: Ids, activations: np.ndarray, scores: np.ndarray) -> None:
        """Consider every position of one window but its first."""
        peaks: list[int] = []
        for peak in 1 + np.argsort(-scores[1:], kind="stable"):
            if len(self.contexts) == self.size and scores[peak] <= self.contexts[-1].score:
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


def _dataset(model: Model, kept: list[_Samples]) -> xr.Dataset:
    ranks = max(len(sample.contexts) for samples in kept for sample in samples)
    dims, offsets = ("neuron", "sample", "rank", "offset"), range(-BEFORE, AFTER + 1)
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


def _sites(model: Model, neurons: object) -> list[Site]:
    misshapen = CasebackError(f"A neuron is (block, index), as in (5, 300), not {neurons!r:.60}.")
    if not isinstance(plain(neurons), Iterable) or not (given := list(map(plain, plain(neurons)))):
        raise misshapen
    is_one = is_whole(given[0])
    return list(dict.fromkeys(parts.named_sites(model, "neuron", [given] if is_one else given, misshapen)))
