"""One plain forward pass for each trial: the oracle in tests, and the fallback where no shortcut is right."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from torch import Tensor

from caseback.engine.values import edited, finite, lengths, read_output
from caseback.network.network import Network
from caseback.trials import Activation, Edit, Norm, Output, Pattern, Read, Result, Site, Trial

Progress = Callable[[float], None]  # told of work done, in tokens through the whole stack


class Reference:
    """Runs trials one at a time. It keeps the values of the last few prompts that were patched from."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._unedited = lru_cache(maxsize=8)(partial(_unedited, network))

    def run(self, trial: Trial) -> Result:
        """The trial's reads."""
        network, donated = self.network, self._donations(trial)
        seen: dict[Site, Tensor] = {}

        def visit(site: Site, values: Tensor) -> None:
            for edit in trial.edits:
                if edit.site.whole == site:
                    place = network.cells(trial.locate(edit.positions), edit.site)
                    values[place] = edited(edit, values[place], donated.get(edit))
            _keep(seen, site, values)

        sites = {item.site.whole for item in (*trial.edits, *trial.reads) if not isinstance(item, Output)}
        outputs = [read for read in trial.reads if isinstance(read, Output)]
        spoken = sorted({position for read in outputs for position in trial.locate(read.positions)})
        logits = network.forward(trial.ids, spoken or [-1], {site: partial(visit, site) for site in sites})
        normalisers = partial(logits.logsumexp, -1)

        def answer(read: Read) -> np.ndarray:
            positions = trial.locate(read.positions)
            if isinstance(read, Activation):
                values = seen[read.site.whole][network.cells(positions, read.site)]
                return finite(lengths(values) if isinstance(read, Norm) else values, read.site)
            if isinstance(read, Pattern):
                (weights,) = seen[read.site]
                return finite(weights[:, positions][:, :, trial.locate(read.keys)], read.site)
            return read_output(read, logits, np.searchsorted(spoken, positions).tolist(), normalisers)

        return tuple(map(answer, trial.reads))

    def _donations(self, trial: Trial) -> dict[Edit, Tensor]:
        """[position, width], for each edit that takes its values from an unedited run."""
        donated = {}
        for edit in trial.edits:
            if donor := trial.donor(edit):
                source = self._unedited(donor.ids, edit.site.kind)[edit.site.whole]
                donated[edit] = source[self.network.cells(donor.positions, edit.site)]
        return donated


def _unedited(network: Network, ids: tuple[int, ...], kind: str) -> dict[Site, Tensor]:
    seen: dict[Site, Tensor] = {}
    sites = [Site(kind, level) for level in network.levels(kind)]
    network.forward(ids, [-1], {site: partial(_keep, seen, site) for site in sites})
    return seen


def _keep(seen: dict[Site, Tensor], site: Site, values: Tensor) -> None:
    seen[site] = values.clone()
