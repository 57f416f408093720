"""Putting a dictionary at its site, and checking that it belongs there by how well it reconstructs text."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import attrgetter

import numpy as np

from caseback import formats
from caseback.errors import CasebackError, CasebackWarning
from caseback.inputs.text import DEFAULT_TEXT
from caseback.methods.corpus import windows
from caseback.model.model import Model
from caseback.sparse.features import Features
from caseback.sparse.files import Saved
from caseback.sparse.points import NAME_IT, Points
from caseback.trials import Activation, Site, Trial

TOKENS, WINDOW = 256, 64
WELL = 0.5  # of the variance
# A better fit leaves at most this share of what the other leaves unexplained. Neighbouring states are so
# alike that a dictionary which is one depth out is only slightly worse.
CLEARLY, SLIGHTLY = 0.8, 0.95
_ROUNDING = 0.01  # Fits that leave less than this unexplained are equally good.
_IN_THE_STREAM = ("state", "middle", "attention", "mlp")


def placed(
    model: Model, points: Points, saved: Saved, read: Site, written: Site, centre: bool | None, check: bool
) -> Features:
    """The features that `read` one site and are `written` to another, or the same."""
    is_centred = saved.centred and points.centres and written.kind in _IN_THE_STREAM
    stated = _at(model, points, saved, read, written)
    stated = replace(stated, centred=is_centred if centre is None else centre)
    if not check:
        return stated
    sample = _Sample(model)
    (chosen,) = sample.fitted([stated])
    # The files do not settle these conventions, so each is taken up only where it clearly fits.
    if saved.lacks_gain:
        chosen = _with_gain(sample, chosen)
    if centre is None and written.kind in _IN_THE_STREAM:
        chosen = _better(chosen, sample.fitted([replace(chosen, centred=not chosen.centred)]))
    if other := {"mlp_input": "bare_mlp_input", "bare_mlp_input": "mlp_input"}.get(read.kind):
        inputs = points.at(read._replace(kind=other))
        if (better := _better(chosen, sample.fitted([replace(chosen, inputs=inputs)]))) is not chosen:
            chosen, read = better, read._replace(kind=other)
    moved = partial(_moved, model, points, saved, chosen)
    elsewhere = sample.fitted(
        moved(_shifted(read, written, 1) + ([] if chosen.is_transcoder else _beside(written)))
    )
    # A large dictionary is slow to try, so the search goes further only where there is a doubt.
    if chosen.explained < WELL or any(other.explained > chosen.explained for other in elsewhere):
        elsewhere += sample.fitted(moved(_shifted(read, written, model.blocks)))
    _judge(model, saved, chosen, _better(chosen, elsewhere, SLIGHTLY))
    return chosen


def explained(wanted: np.ndarray, made: np.ndarray) -> float:
    """The share of the variance of `wanted` [token, width], about its mean, that `made` accounts for."""
    wanted = wanted.astype(np.float64)
    return float(1 - np.square(wanted - made).sum() / max(np.square(wanted - wanted.mean(0)).sum(), 1e-30))


class _Sample:
    """A model's values on a little text. Each window's first token is left out, as it is unlike the rest."""

    def __init__(self, model: Model) -> None:
        self.model, self.prompts = model, list(windows(model, DEFAULT_TEXT, WINDOW, TOKENS - WINDOW // 2))
        self.held: dict[Site, np.ndarray] = {}

    def values(self, sites: Sequence[Site]) -> list[np.ndarray]:
        if lacking := [site for site in dict.fromkeys(sites) if site not in self.held]:
            reads = [Activation(site, slice(1, None)) for site in lacking]
            results = self.model.run([Trial(prompt, reads) for prompt in self.prompts])
            self.held |= zip(lacking, map(np.concatenate, zip(*results, strict=True)), strict=True)
        return [self.held[site] for site in sites]

    def fitted(self, candidates: Iterable[Features]) -> list[Features]:
        needs = {one: [read.site for read in one.reads(-1, outputs=True)] for one in candidates}
        self.values([site for sites in needs.values() for site in sites])
        return [
            replace(one, explained=explained(*one.reconstruct(self.values(sites))[1:]))
            for one, sites in needs.items()
        ]


def _at(model: Model, points: Points, saved: Saved, read: Site, written: Site) -> Features:
    outputs = points.at(written)
    if outputs.norm is not None:
        raise CasebackError(f"The dictionary's site, {_named(written)}, cannot be edited. {NAME_IT}")
    inputs, coder = points.at(read), saved.coder
    for site, point, width in ((read, inputs, coder.width), (written, outputs, coder.decoder.shape[1])):
        if (own := model.network.width(point.sites[0])) != width:
            trained = f" ({saved.model!r:.80})" if saved.model else ""
            raise CasebackError(
                f"The dictionary has a width of {width:,}, and this model's {_named(site)} has {own:,}. "
                f"Load it with the model that it was trained on{trained}, or name another `site`."
            )
    return Features(coder, written, inputs, outputs, model.origin.name, model.blocks)


def _better(current: Features, others: Sequence[Features], margin: float = CLEARLY) -> Features:
    """The best of `others` if it is good, and better than `current` by the `margin`."""
    best = max(others, key=attrgetter("explained"), default=current)
    is_better = max(1 - best.explained, _ROUNDING) <= margin * (1 - current.explained)
    return best if is_better and best.explained >= WELL else current


def _with_gain(sample: _Sample, features: Features) -> Features:
    inputs = features.encoder_input(sample.values(features.inputs.sites))
    gain = features.coder.width**0.5 / float(inputs.norm(dim=-1).mean())
    chosen = _better(features, sample.fitted([replace(features, coder=features.coder.with_gain(gain))]))
    if chosen is not features:
        _warn(
            "The dictionary was trained on scaled states, and its files lack the factor. It is estimated as "
            f"{gain:.3g}. For the exact one, load it in SAELens by its release, and save it again."
        )
    return chosen


def _shifted(read: Site, written: Site, reach: int) -> list[tuple[Site, Site]]:
    steps = range(max(-reach, -min(read.level, written.level)), reach + 1)
    return [
        (read._replace(level=read.level + s), written._replace(level=written.level + s)) for s in steps if s
    ]


def _beside(site: Site) -> list[tuple[Site, Site]]:
    kinds = [kind for kind in ("state", "attention", "mlp") if kind != site.kind]
    near = [Site(kind, site.level + step) for kind in kinds for step in (-1, 0, 1)]
    return [(other, other) for other in near]


def _moved(
    model: Model, points: Points, saved: Saved, features: Features, places: list[tuple[Site, Site]]
) -> Iterator[Features]:
    """The same dictionary at each of the `places` that it could read and write."""
    for place in places:
        with suppress(CasebackError):  # The model has no such site, or it has another width.
            moved = _at(model, points, saved, *place)
            yield replace(features, site=moved.site, inputs=moved.inputs, outputs=moved.outputs)


def _judge(model: Model, saved: Saved, features: Features, best: Features) -> None:
    here = f"The dictionary explains {_share(features)} of the variance at {_named(features.site)}"
    trained = f" Its files say that it was trained on {saved.model!r:.80}." if saved.model else ""
    if best is not features:
        message = (
            f"{here}, and {_share(best)} at {_named(best.site)}, so it seems to belong there. Give "
            f"site={best.site[:2]}, or check=False to keep it where it is."
        )
        if features.explained < WELL and _better(features, [best]) is best:
            raise CasebackError(message)
        _warn(message)
    elif not features.explained >= WELL:
        _warn(
            f"{here}, and fits no other site well. It may be of another model, or barely trained.{trained} "
            "If it is meant as a control, give check=False."
        )
    # A folder can have any name, so only a name on the hub says which model this is.
    elif saved.model and model.origin.commit and _plain(saved.model) != _plain(model.origin.name):
        _warn(
            f"{here}, but this model is {model.origin.name!r}.{trained} Its features may mean something else "
            "here. Use that model, or give check=False."
        )


def _plain(name: str) -> str:
    """TransformerLens drops a model's owner, and calls gpt2 "gpt2-small"."""
    return re.sub(r"-small$|-hf$|[^a-z0-9]", "", name.rpartition("/")[2].lower())


def _share(features: Features) -> str:
    return formats.percent(features.explained) if features.explained > 0 else "none"


def _named(site: Site) -> str:
    return f"{site.kind} {site.level}"


def _warn(message: str) -> None:
    warnings.warn(message, CasebackWarning, stacklevel=5)
