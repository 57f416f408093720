"""Statistics of the residual stream over a corpus, which is read one window at a time."""

import warnings
from collections import defaultdict
from itertools import islice

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from caseback.errors import CasebackWarning
from caseback.inputs.text import DEFAULT_TEXT
from caseback.maths.spectra import TOKENS_PER_DIMENSION, Covariance, directions_needed, participation_ratio
from caseback.methods.corpus import Corpus, windows
from caseback.methods.covariances import covariances
from caseback.methods.lens import read_out
from caseback.model import arguments
from caseback.model.model import Model
from caseback.model.ready import ready
from caseback.network import sites
from caseback.trials import ALL, Activation, Norm, Pattern, Read, Result, Site, Trial

SETTLED = 16  # Before this position, even attention spread evenly gives the first token a large share.
_AXES = {
    "tokens": (),
    "norm": ("depth",),
    "first_norm": ("depth",),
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
    - [window, block]: the mean `cosine` of input with output; the `growth` of `norm`; the median
      `attention_norm` and `mlp_norm` of the writes; and the `sink`, the mean weight on the first token
      from position 16 on. `head_sink` [block, head] is each head's mean.
    - [depth]: the `directions` that hold 99% of the variance, and the `participation` ratio, both from
      `variance` [depth, direction]. `half_variance` [half, direction] is from alternate windows, at
      `narrowest_depth`, the depth after 0 with the fewest `directions`.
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
    for result in model.run(Trial(prompt, summary.reads) for prompt in prompts):
        summary.add(result)
    statistics = summary.dataset()
    read, width = int(statistics.tokens.sum()), statistics.sizes["width"]
    if read < TOKENS_PER_DIMENSION * width:
        warnings.warn(
            f"{read:,} tokens are fewer than {TOKENS_PER_DIMENSION} for each of {width:,} dimensions, so "
            f"`directions` and `participation` are too low. Read at least {TOKENS_PER_DIMENSION * width:,}.",
            FewTokensWarning,
            stacklevel=2,
        )
    return statistics


def state_statistics(states: np.ndarray) -> dict[str, np.ndarray]:
    """The norms, growth and cosines of one window's `states` [depth, position, width]."""
    lengths, tiny = np.sqrt(np.einsum("dpw,dpw->dp", states, states)), np.finfo(np.float32).tiny
    products = np.einsum("dpw,dpw->dp", states[:-1], states[1:])
    cosines = products / np.maximum(lengths[:-1] * lengths[1:], tiny)
    norm = np.median(lengths[:, 1:], axis=1)
    return {
        "norm": norm,
        "first_norm": lengths[:, 0].copy(),
        "cosine": cosines[:, 1:].mean(1),
        "growth": norm[1:] / np.maximum(norm[:-1], tiny),
    }


def _read(kind: str, level: int) -> Read:
    if kind == "pattern":
        return Pattern(level, ALL, keys=0)
    return (Activation if kind == "state" else Norm)(Site(kind, level), ALL)


class _Summary:
    """Keeps a few numbers for each window and depth, and running sums of all that is as wide as the model."""

    def __init__(self, model: Model, lens_positions: int, rng: np.random.Generator) -> None:
        self.model, self.rng = model, rng
        self.lens_positions = 0 if "lens" in model.network.unproved else lens_positions
        self.levels = {kind: model.network.levels(kind) for kind in ("state", *sites.writes(), "pattern")}
        self.reads = [_read(kind, level) for kind, levels in self.levels.items() for level in levels]
        self.rows: dict[str, list] = defaultdict(list)
        self.covariances: list[Covariance] = []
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
        self.covariances = self.covariances or covariances(
            len(states), states.shape[-1], self.model.network.device
        )
        for covariance, held in zip(self.covariances, states, strict=True):
            covariance.add(held[1:])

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
        variance = np.array([covariance.spectrum() for covariance in self.covariances], dtype=np.float32)
        directions = directions_needed(variance)
        narrowest = 1 + int(directions[1:].argmin())
        statistics = xr.Dataset(
            {name: (("window", *_AXES[name]), np.array(rows)) for name, rows in self.rows.items()}
            | {
                "first_size": (("depth", "width"), np.sqrt(self.first_squares / count).astype(np.float32)),
                "variance": (("depth", "direction"), variance),
                "directions": ("depth", directions),
                "participation": ("depth", participation_ratio(variance)),
            },
            {"depth": range(blocks + 1), "block": range(blocks)},
            {"narrowest_depth": narrowest},
        )
        if count > 1:
            halves = [self.covariances[narrowest].spectrum(half) for half in (0, 1)]
            statistics["half_variance"] = ("half", "direction"), np.array(halves, dtype=np.float32)
        if not self.sink_queries:
            return statistics.drop_vars("sink", errors="ignore")
        by_head = self.by_block("pattern", self.sink_total / self.sink_queries, heads)
        return statistics.assign(head_sink=(("block", "head"), by_head)).assign_coords(head=range(heads))
