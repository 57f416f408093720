"""A fitted lens: an affine map from each depth to the last, after which the model's own head reads it."""

import os
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
import xarray as xr

from caseback.engine.values import finite
from caseback.errors import CasebackError, CasebackWarning, UnsupportedError
from caseback.inputs.text import DEFAULT_TEXT
from caseback.maths.ridge import RidgeFitter
from caseback.maths.spectra import TOKENS_PER_DIMENSION
from caseback.methods import stamps
from caseback.methods.corpus import Corpus, windows
from caseback.methods.depths import Depths
from caseback.model import arguments
from caseback.model.model import Model
from caseback.model.ready import ready
from caseback.network import memory
from caseback.trials import ALL, Prompt

HELD_OUT_TOKENS, HELD_OUT_SHARE = 2048, 0.2  # whichever is less
# Neighbouring tokens say much the same, and each costs the whole vocabulary at every depth. The first token
# is unlike all others, and is not judged.
JUDGED = slice(1, None, 4)
_NOUN = "fitted lens"
_TITLE = "Divergence of the lens from the output (nats)"


@dataclass(frozen=True, eq=False, repr=False)
class FittedLens:
    """What `fit_lens` returns, for `lens(..., fitted=)`.

    `maps` [depth, input, width] holds the weights and, in the last row, the bias of what is added to a state
    to predict the last. Its attributes name the model, and hold a checksum of its weights.
    """

    maps: xr.DataArray

    def __post_init__(self) -> None:
        self.maps.values.flags.writeable = False

    def __repr__(self) -> str:
        return "<caseback.FittedLens of {model!r}, from {tokens:,} tokens>".format(**self.maps.attrs)

    @property
    def divergence(self) -> xr.DataArray:
        """[lens, depth]: what `lens_divergence` gave on the text that was held out of the fit."""
        return _labelled(self.maps.attrs["divergence"], self.maps.depth.values.tolist())

    def save(self, path: str | os.PathLike) -> None:
        """Write one safetensors file, which `caseback.load_lens` reads."""
        stamps.save(self.maps, path, _NOUN)

    def carry(self, states: np.ndarray, depths: list[float]) -> np.ndarray:
        """The last state that each of `states` [position, depth, width] predicts, in the same shape."""
        changes = []
        for depth, at_depth in zip(depths, states.swapaxes(0, 1), strict=True):
            affine = self.maps.sel(depth=depth).values
            changes.append(at_depth @ affine[:-1] + affine[-1])
        return states + np.stack(changes, axis=1)


def fit_lens(
    model: Model,
    text: Corpus = DEFAULT_TEXT,
    *,
    tokens: int | None = None,
    window: int = 128,
    between: bool = False,
    ridge: float = 0.25,
) -> FittedLens:
    """Regress the last state on each depth's, over `text` (a string, several, or a `Path`).

    The text, or about its first `tokens`, is streamed a `window` at a time. Its end (2,048 tokens, or a fifth
    if that is less) is held out, to give the result's `divergence`. With `between`, the states between
    attention and MLP get maps too. The penalty, `ridge` times the width, draws them towards the plain lens.
    """
    ready(model)
    require_lens(model)
    ridge, depths = arguments.positive(ridge, "ridge"), Depths(model, arguments.switch(between, "between"))
    width = depths.width
    _check_memory(len(depths.labels), width)
    fitters = [RidgeFitter(width) for _ in depths.labels[:-1]]
    held_out: deque[Prompt] = deque()
    fitting = _all_but_the_end(windows(model, text, window, tokens), held_out)
    for result in model.run(depths.trial(prompt, ALL) for prompt in fitting):
        states = depths.states(result)
        for index, fitter in enumerate(fitters):
            fitter.add(states[:, index], states[:, -1] - states[:, index])
    _check_count(fitters[0].count, width)
    maps = np.zeros((len(depths.labels), width + 1, width), dtype=np.float32)
    for index, fitter in enumerate(fitters):
        with arguments.solving(ridge):
            maps[index] = fitter.solve(ridge)
    labelled = stamps.stamped(
        model, xr.DataArray(maps, {"depth": depths.labels}, ("depth", "input", "width"))
    )
    divergence = _divergence(model, held_out, depths, FittedLens(labelled))
    return FittedLens(labelled.assign_attrs(tokens=fitters[0].count, divergence=divergence.tolist()))


def load_lens(path: str | os.PathLike) -> FittedLens:
    """A lens that `FittedLens.save` wrote. Using it on other weights than its own gives a warning."""
    return FittedLens(stamps.load(path, _NOUN))


def lens_divergence(
    model: Model,
    text: Corpus,
    fitted: FittedLens | None = None,
    *,
    tokens: int | None = 2048,
    window: int = 128,
) -> xr.DataArray:
    """[lens, depth]: the mean KL(output ‖ lens) in nats, of the "plain" lens and of a `fitted` one.

    It is measured at every fourth token of about the first `tokens` of `text`, never at a window's first.
    """
    ready(model)
    require_lens(model)
    depths = Depths(model, isinstance(fitted, FittedLens) and bool((fitted.maps.depth % 1).any()))
    if fitted is not None:
        check_fit(model, fitted, depths)
    return _labelled(_divergence(model, windows(model, text, window, tokens), depths, fitted), depths.labels)


def require_lens(model: Model) -> None:
    """Refuse a model whose head the self-check could not show to read a state as the model does."""
    if "lens" in model.network.unproved:
        raise UnsupportedError(f"This model has no usable lens: {model.network.unproved['lens']}.")


def check_fit(model: Model, fitted: FittedLens, depths: Depths) -> None:
    """Refuse a lens that cannot read these depths of `model`, and warn of one fitted to other weights."""
    if not isinstance(fitted, FittedLens):
        raise CasebackError(f"`fitted` must come from fit_lens or load_lens, and {fitted!r:.60} does not.")
    maps = fitted.maps
    if (maps.attrs["blocks"], maps.sizes["width"]) != (model.blocks, depths.width):
        raise CasebackError(
            f"The lens was fitted to {maps.attrs['model']!r}, which has another shape. Fit one to this model."
        )
    if not set(depths.labels) <= set(maps.depth.values):
        raise CasebackError("The lens has no maps between attention and MLP. Fit it with between=True.")
    stamps.check_stamp(model, maps, _NOUN)


def _all_but_the_end(prompts: Iterable[Prompt], end: deque[Prompt]) -> Iterator[Prompt]:
    """A stream's length is not known ahead, so its windows wait in `end`, where the last of them stay."""
    seen = waiting = 0
    for prompt in prompts:
        end.append(prompt)
        seen, waiting = seen + len(prompt.ids), waiting + len(prompt.ids)
        while len(end) > 1 and waiting > min(HELD_OUT_TOKENS, HELD_OUT_SHARE * seen):
            waiting -= len(end[0].ids)
            yield end.popleft()


def _divergence(
    model: Model, prompts: Iterable[Prompt], depths: Depths, fitted: FittedLens | None
) -> np.ndarray:
    """[lens, depth]. At the last depth a lens is the output, so it is 0 there."""

    def logprobs(states: np.ndarray) -> torch.Tensor:
        return model.engine.unembed(torch.from_numpy(states)).log_softmax(-1)

    totals, count = np.zeros((2 if fitted else 1, len(depths.labels))), 0
    for result in model.run(depths.trial(prompt, JUDGED) for prompt in prompts):
        states = depths.states(result)
        output = logprobs(states[:, -1])
        weights = output.exp()
        for row, read in enumerate([states, fitted.carry(states, depths.labels)] if fitted else [states]):
            for index in range(len(depths.labels) - 1):
                totals[row, index] += finite(
                    (weights * (output - logprobs(read[:, index]))).sum(), "the lens"
                )
        count += len(states)
    return totals / count


def _labelled(divergence: np.ndarray | list, depths: list[float]) -> xr.DataArray:
    coords = {"lens": ["plain", "fitted"][: len(divergence)], "depth": depths}
    return xr.DataArray(divergence, coords, ("lens", "depth"), "divergence", {"long_name": _TITLE})


def _check_memory(depths: int, width: int) -> None:
    needed = depths * width**2 * (2 * 8 + 4)  # two sums in float64, and the map in float32
    if needed > memory.free_bytes("cpu"):
        raise CasebackError(
            f"Fitting {depths} maps of width {width:,} takes {needed / 2**30:.1f} GiB, which is more than is "
            "free. Free some memory, or leave out `between`."
        )


def _check_count(count: int, width: int) -> None:
    wanted = f"Give at least {TOKENS_PER_DIMENSION * width:,} tokens."
    if not count:
        raise CasebackError(f"One window of text cannot be both fitted and held out. {wanted}")
    if count < TOKENS_PER_DIMENSION * width:
        message = f"{count:,} tokens are few for a map of {width:,} dimensions, so the fit is rough. {wanted}"
        warnings.warn(message, CasebackWarning, stacklevel=3)
