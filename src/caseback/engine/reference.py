"""One plain forward pass for each trial: the oracle in tests, and the fallback where a shortcut fails."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial

import numpy as np
from torch import Tensor

from caseback.engine.values import edited, finite, lengths, read_output
from caseback.network.network import Network
from caseback.trials import Activation, Norm, Output, Pattern, Read, Result, Site, Trial

Progress = Callable[[float], None]  # told of work done, in tokens through the whole stack
_Unedited = Callable[[tuple[int, ...], str], dict[Site, Tensor]]


def run_reference(network: Network, trials: Iterable[Trial], progress: Progress) -> Iterator[Result]:
    unedited = lru_cache(maxsize=8)(partial(_unedited, network))
    for trial in trials:
        yield _run(network, trial, unedited)
        progress(len(trial.ids))


def _unedited(network: Network, ids: tuple[int, ...], kind: str) -> dict[Site, Tensor]:
    seen: dict[Site, Tensor] = {}
    sites = [Site(kind, level) for level in network.levels(kind)]
    with network.tapped({site: partial(_keep, seen, site) for site in sites}):
        network.logits(ids, [-1])
    return seen


def _keep(seen: dict[Site, Tensor], site: Site, values: Tensor) -> None:
    seen[site] = values.clone()


def _run(network: Network, trial: Trial, unedited: _Unedited) -> Result:
    donated = {}
    for edit in trial.edits:
        if donor := trial.donor(edit):
            source = unedited(donor[0], edit.site.kind)[edit.site.whole]
            donated[edit] = source[donor[1], network.columns(edit.site)]
    seen: dict[Site, Tensor] = {}

    def visit(site: Site, values: Tensor) -> None:
        for edit in trial.edits:
            if edit.site.whole == site:
                place = trial.locate(edit.positions), network.columns(edit.site)
                values[place] = edited(edit, values[place], donated.get(edit))
        _keep(seen, site, values)

    sites = {item.site.whole for item in (*trial.edits, *trial.reads) if not isinstance(item, Output)}
    spoken = sorted(
        {p for read in trial.reads if isinstance(read, Output) for p in trial.locate(read.positions)}
    )
    with network.tapped({site: partial(visit, site) for site in sites}):
        logits = network.logits(trial.ids, spoken or [-1], any(site.kind == "pattern" for site in sites))
    normalisers = partial(logits.logsumexp, -1)

    def answer(read: Read) -> np.ndarray:
        positions = trial.locate(read.positions)
        if isinstance(read, Activation):
            values = seen[read.site.whole][positions, network.columns(read.site)]
            return finite(lengths(values) if isinstance(read, Norm) else values, read.site)
        if isinstance(read, Pattern):
            return finite(seen[read.site][:, positions][:, :, trial.locate(read.keys)], read.site)
        return read_output(read, logits, [spoken.index(p) for p in positions], normalisers)

    return tuple(map(answer, trial.reads))
