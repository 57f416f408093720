"""What an erasure leaves of its concept, and what else it costs."""

from collections.abc import Hashable, Iterable

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.inputs.text import DEFAULT_TEXT
from caseback.methods.corpus import Corpus, windows
from caseback.methods.erasure import Eraser
from caseback.methods.odds import titled
from caseback.methods.probe import coded, probe
from caseback.methods.scored import predicting
from caseback.model.arguments import Prompts
from caseback.model.model import Model
from caseback.model.reading import tokenise
from caseback.model.ready import ready
from caseback.trials import Edit, Positions, Prompt, Trial
from caseback.trials.standing import with_standing
from caseback.trials.trial import checked_edits

WINDOW = 64
_TITLES = {
    "intact": "A probe's held-out accuracy with nothing erased",
    "erased": "A probe's held-out accuracy after the erasure",
    "control": "A probe's held-out accuracy after erasing shuffled labels",
    "loss": "Loss on ordinary text with nothing erased (nats a token)",
    "cost": "Rise in loss on ordinary text from the erasure (nats a token)",
    "control_cost": "Rise in loss on ordinary text from erasing shuffled labels (nats a token)",
}


def audit_eraser(
    model: Model,
    eraser: Eraser | Edit | Iterable[Edit],
    prompts: Prompts,
    labels: Iterable[Hashable],
    groups: Iterable[Hashable] | None = None,
    *,
    position: Positions | None = None,
    text: Corpus = DEFAULT_TEXT,
    tokens: int | None = 512,
    seed: int = 0,
) -> xr.Dataset:
    """Probe for what an `eraser`, or any edits, leave of `labels` in new `prompts`, and measure the harm.

    A fresh probe is fitted at each depth, as by `caseback.probe`, at `position` (by default, the eraser's).
    `intact` and `erased` [prompt, depth] are 1 where it gives a held-out prompt its label, and `control`
    [prompt, draw, depth] is that under each of the eraser's controls. `majority` is as for `probe`.

    `loss` [window] is in nats a token, on about the first `tokens` of ordinary `text`.
    `cost` [window] is its rise under the eraser, and `control_cost` [window, draw] that under each control.
    """
    ready(model)
    fitted = eraser if isinstance(eraser, Eraser) else Eraser(checked_edits(eraser), (), -1, frozenset())
    position = fitted.position if position is None else position
    tokenised = tokenise(model, prompts)
    if known := next((prompt for prompt in tokenised if prompt.ids in fitted.seen), None):
        raise CasebackError(
            f"The eraser was fitted on {known.text!r:.80}, so a probe there says nothing of what it leaves. "
            "Fit it on some of the prompts, and audit it on the others."
        )
    classes, _ = coded(labels, "labels", prompts, len(tokenised))
    together = None if groups is None else coded(groups, "groups", prompts, len(tokenised))[0]
    ordinary = list(windows(model, text, WINDOW, tokens))
    variants = [(), fitted.edits, *fitted.controls]
    probes = [
        probe(model.edited(edits), tokenised, classes, together, position=position, shuffles=1, seed=seed)
        for edits in model.track(variants, "probes")
    ]
    right = np.stack([found.predicted.values == classes[:, None] for found in probes], axis=1).astype(float)
    trials = [_predicting(window, edits) for window in ordinary for edits in variants]
    losses = np.reshape([-logprobs.mean() for (logprobs,) in model.run(trials)], (len(ordinary), -1))
    costs = losses - losses[:, :1]
    result = xr.Dataset(
        {
            "intact": (("prompt", "depth"), right[:, 0]),
            "erased": (("prompt", "depth"), right[:, 1]),
            "majority": probes[0].majority,
            "loss": ("window", losses[:, 0]),
            "cost": ("window", costs[:, 1]),
        },
        {"prompt": probes[0].prompt, "depth": probes[0].depth},
    )
    if fitted.controls:
        result["control"] = ("prompt", "draw", "depth"), right[:, 2:]
        result["control_cost"] = ("window", "draw"), costs[:, 2:]
    return titled(result, _TITLES)


def _predicting(window: Prompt, edits: tuple[Edit, ...]) -> Trial:
    """Ordinary text has no last token or spans to speak of, so edits at such places would cost nothing."""
    trial = predicting(window)
    for edit in edits:
        if not isinstance(edit.positions, slice) or (edit.positions.start or 0) < 0:
            raise CasebackError(
                f"An edit at {edit.positions!r} has no place in ordinary text, so its cost cannot be "
                "measured. Audit one that acts at every position, as with positions=slice(1, None)."
            )
    return with_standing(trial, edits)
