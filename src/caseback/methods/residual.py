"""Statistics of the residual stream over a corpus, which is read one window at a time."""

import warnings
from collections import defaultdict
from itertools import islice

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from caseback.errors import CasebackWarning
from caseback.inputs.text import DEFAULT_TEXT
from caseback.maths.spectra import (
    TOKENS_PER_DIMENSION,
    Covariance,
    anchors,
    directions_needed,
    participation_ratio,
    without_anchors,
)
from caseback.methods.corpus import Corpus, windows
from caseback.methods.covariances import covariances
from caseback.methods.lens import read_out
from caseback.model import arguments
from caseback.model.model import Model
from caseback.model.ready import ready
from caseback.network import sites
from caseback.trials import ALL, Activation, Norm, Pattern, Prompt, Read, Result, Site, Trial

SETTLED = 16  # Before this position, even attention spread evenly gives the first token a large share.
_AXES = {
    "tokens": (),
    "norm": ("depth",),
    "first_norm": ("depth",),
    "anchors": ("depth",),
    "longest_norm": ("depth",),
    "longest_position": ("depth",),
    "agreement": ("depth",),
    "entropy": ("depth",),
    "cosine": ("block",),
    "growth": ("block",),
    **{f"{kind}_norm": ("block",) for kind in sites.writes()},
    "sink": ("block",),
}


class FewTokensWarning(CasebackWarning):
    """The corpus is too short for a fair count of directions."""


def residual_statistics(
    model: Model,
    text: Corpus = DEFAULT_TEXT,
    *,
    tokens: int | None = None,
    window: int = 128,
    lens_positions: int = 4,
    seed: int = 0,
) -> xr.Dataset:
    """Read `text` (a string, several, or a `Path`), or about its first `tokens`, a `window` at a time.

    Each window's first token is kept apart: only `first_norm`, `first_size` and the sinks are about it.

    - [window, depth]: the median `norm`; `first_norm`; and, at `lens_positions` random positions, the lens's
      `entropy` (nats) and the `agreement` of its top token with the output's.
    - [window, depth]: the number of other `anchors`, whose norm is over 5 times the median, and the
      `longest_norm` of any other token, with its `longest_position`.
    - [window, block]: the mean `cosine` of input with output; the `growth` of `norm`; the median
      `attention_norm` and `mlp_norm` of the writes; and the `sink`, the mean weight on the first token
      from position 16 on. `head_sink` [block, head] is each head's mean.
    - [depth]: the `directions` that hold 99% of the variance, and the `participation` ratio, both from
      `variance` [depth, direction], which leaves out each depth's anchors. `half_variance` [half, direction]
      is from alternate windows, at `narrowest_depth`, the depth after 0 with the fewest `directions`.
    - `first_size` [depth, width]: the root mean square of each coordinate of the first token.

    `tokens` [window] counts the other tokens. What the model lacks is left out; a block that lacks it is NaN.
    """
    ready(model)
    prompts = windows(model, text, window, tokens)
    lens_positions, seed = (
        arguments.whole(lens_positions, "lens_positions", 0),
        arguments.whole(seed, "seed", 0),
    )
    summary = _Summary(model, lens_positions, np.random.default_rng(seed))
    depths, width = model.blocks + 1, model.network.width(Site("state", 0))
    held = covariances(depths, width, model.network.device)
    # If the covariances of all depths do not fit, the windows are kept and read again for the others.
    kept = list(prompts) if len(held) < depths else []
    for result in model.run(Trial(prompt, summary.reads) for prompt in kept or prompts):
        summary.add(result)
        _add(held, result)
    spectra = _Spectra(is_halved=len(summary.rows["tokens"]) > 1)
    spectra.take(held)
    while (first := len(spectra.variance)) < depths:
        held = covariances(depths - first, width, model.network.device)
        reads = [_read("state", first + index) for index in range(len(held))]
        for result in model.run(Trial(prompt, reads) for prompt in kept):
            _add(held, result)
        spectra.take(held)
    statistics = summary.dataset().merge(spectra.dataset(), combine_attrs="no_conflicts")
    if (read := int(statistics.tokens.sum())) < TOKENS_PER_DIMENSION * width:
        warnings.warn(
            f"{read:,} tokens are fewer than {TOKENS_PER_DIMENSION} for each of {width:,} dimensions, so "
            f"`directions` and `participation` are too low. Read at least {TOKENS_PER_DIMENSION * width:,}.",
            FewTokensWarning,
            stacklevel=2,
        )
    return statistics


def window_statistics(model: Model, prompts: list[Prompt], lens_positions: int, seed: int) -> xr.Dataset:
    """What `residual_statistics` gives for these windows, without the variance, which takes much text."""
    summary = _Summary(model, lens_positions, np.random.default_rng(seed))
    for result in model.run(Trial(prompt, summary.reads) for prompt in prompts):
        summary.add(result)
    return summary.dataset()


def state_statistics(states: np.ndarray) -> dict[str, np.ndarray]:
    """The norms, growth and cosines of one window's `states` [depth, position, width]."""
    lengths, tiny = np.sqrt(np.einsum("dpw,dpw->dp", states, states)), np.finfo(np.float32).tiny
    products = np.einsum("dpw,dpw->dp", states[:-1], states[1:])
    cosines = products / np.maximum(lengths[:-1] * lengths[1:], tiny)
    norm = np.median(lengths[:, 1:], axis=1)
    return {
        "norm": norm,
        "first_norm": lengths[:, 0].copy(),
        "anchors": anchors(lengths[:, 1:]).sum(1, dtype=np.int32),
        "longest_norm": lengths[:, 1:].max(1),
        "longest_position": 1 + lengths[:, 1:].argmax(1).astype(np.int32),
        "cosine": cosines[:, 1:].mean(1),
        "growth": norm[1:] / np.maximum(norm[:-1], tiny),
    }


def _read(kind: str, level: int) -> Read:
    if kind == "pattern":
        return Pattern(level, ALL, keys=0)
    return (Activation if kind == "state" else Norm)(Site(kind, level), ALL)


def _add(held: list[Covariance], result: Result) -> None:
    """`result` begins with the states [position, width] of these depths."""
    for covariance, states in zip(held, result, strict=False):
        covariance.add(without_anchors(states[1:]))


class _Spectra:
    """The spectrum of each depth so far and, for the narrowest after 0, those of the two halves."""

    def __init__(self, is_halved: bool) -> None:
        self.is_halved, self.narrowest = is_halved, 1
        self.variance: list[np.ndarray] = []
        self.halves: list[np.ndarray] = []

    def take(self, held: list[Covariance]) -> None:
        """Add the next depths, and let go of their covariances."""
        first = len(self.variance)
        self.variance += [covariance.spectrum().astype(np.float32) for covariance in held]
        if len(self.variance) > 1:
            self.narrowest = 1 + int(directions_needed(np.array(self.variance[1:])).argmin())
        if self.is_halved and first <= self.narrowest < len(self.variance):
            self.halves = [held[self.narrowest - first].spectrum(half) for half in (0, 1)]
        held.clear()

    def dataset(self) -> xr.Dataset:
        variance = np.array(self.variance)
        variables: dict[str, tuple] = {
            "variance": (("depth", "direction"), variance),
            "directions": ("depth", directions_needed(variance)),
            "participation": ("depth", participation_ratio(variance)),
        }
        if self.halves:
            variables["half_variance"] = ("half", "direction"), np.array(self.halves, dtype=np.float32)
        return xr.Dataset(variables, attrs={"narrowest_depth": self.narrowest})


class _Summary:
    """Keeps a few numbers for each window and depth, and running sums of all that is as wide as the model."""

    def __init__(self, model: Model, lens_positions: int, rng: np.random.Generator) -> None:
        self.model, self.rng = model, rng
        self.lens_positions = 0 if "lens" in model.network.unproved else lens_positions
        self.levels = {kind: model.network.levels(kind) for kind in ("state", *sites.writes(), "pattern")}
        self.reads = [_read(kind, level) for kind, levels in self.levels.items() for level in levels]
        self.rows: dict[str, list] = defaultdict(list)
        self.first_squares = self.sink_total = np.zeros(())
        self.sink_queries = 0

    def add(self, result: Result) -> None:
        arrays = iter(result)
        read = {kind: list(islice(arrays, len(levels))) for kind, levels in self.levels.items()}
        states = np.stack(read["state"])
        row = state_statistics(states) | self.lens(states[:, 1:]) | {"tokens": states.shape[1] - 1}
        for kind in sites.writes():
            if read[kind]:
                row[f"{kind}_norm"] = self.by_block(kind, np.median(np.stack(read[kind])[:, 1:], axis=1))
        if read["pattern"]:
            weights = np.stack(read["pattern"])[:, :, SETTLED:, 0]  # [block, head, query]
            self.sink_total = self.sink_total + weights.sum(-1, dtype=np.float64)
            self.sink_queries += weights.shape[-1]
            row["sink"] = self.by_block("pattern", weights.mean((1, 2)) if weights.size else np.nan)
        for name, value in row.items():
            self.rows[name].append(value)
        self.first_squares = self.first_squares + np.square(states[:, 0], dtype=np.float64)

    def lens(self, states: np.ndarray) -> dict[str, np.ndarray]:
        if not self.lens_positions:
            return {}
        read = read_out(self.model, states[:, self.rng.permutation(states.shape[1])[: self.lens_positions]])
        top = read["top_id"][..., 0]
        return {"agreement": (top == top[-1]).mean(1, dtype=np.float32), "entropy": read["entropy"].mean(1)}

    def by_block(self, kind: str, values: ArrayLike, *shape: int) -> np.ndarray:
        spread = np.full((self.model.blocks, *shape), np.nan, dtype=np.float32)
        spread[self.levels[kind]] = values
        return spread

    def dataset(self) -> xr.Dataset:
        count, blocks, heads = len(self.rows["tokens"]), self.model.blocks, self.model.heads
        statistics = xr.Dataset(
            {name: (("window", *_AXES[name]), np.array(rows)) for name, rows in self.rows.items()}
            | {"first_size": (("depth", "width"), np.sqrt(self.first_squares / count).astype(np.float32))},
            {"depth": range(blocks + 1), "block": range(blocks)},
        )
        if not self.sink_queries:
            return statistics.drop_vars("sink", errors="ignore")
        by_head = self.by_block("pattern", self.sink_total / self.sink_queries, heads)
        return statistics.assign(head_sink=(("block", "head"), by_head)).assign_coords(head=range(heads))
