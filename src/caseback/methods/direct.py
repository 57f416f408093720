"""Direct effects: what a head changes in the logits with no help from later blocks."""

from collections.abc import Iterator

import numpy as np
import torch
import xarray as xr

from caseback.engine.values import finite
from caseback.errors import UnsupportedError
from caseback.methods.pairs import Aligned, Pairs, aligned
from caseback.methods.scores import from_logits, last_tokens
from caseback.methods.sweeps import gap, run_jobs
from caseback.model.model import Model
from caseback.model.ready import ready
from caseback.trials import Activation, Add, Patch, Site, Trial
from caseback.trials.standing import continued


def direct_effect(model: Model, pairs: Pairs) -> xr.Dataset:
    """[pair, block, head]: patch a head at the last position, and carry its write straight to the output.

    `effect` is the change in the logit of the source answer less that of the target answer, through the
    model's own final norm; `recovery` is its share of the gap between the prompts. Answers of several
    tokens are compared at the first token in which they differ. In lists of answers, a token there that
    both sides have is left out.
    """
    ready(model)
    given, matches = aligned(model, pairs)
    network = model.network
    blocks = sorted(set(network.require("head")) & set(network.require("attention")))
    if "lens" in network.unproved or not blocks:
        raise UnsupportedError("Direct effects need a lens, and heads whose writes add to the stream.")
    if any(edit.site.kind == "state" and not isinstance(edit, Add) for edit in model.in_force):
        model.require_unedited("a path straight to the output", "Use caseback.patch, or the plain model.")
    final = Activation(Site("state", model.blocks), slice(-1, None))

    def trials(match: Aligned) -> Iterator[Trial]:
        lead = match.score.at_fork().source[0][:-1]
        source, target = (continued(prompt, lead) for prompt in (match.source, match.target))
        yield Trial(source, [final])
        yield Trial(target, [final, *(Activation(Site("attention", block)) for block in blocks)])
        for block in blocks:
            for head in range(model.heads):
                edit = Patch(Site("head", block, head), -1, source)
                yield Trial(target, [Activation(Site("attention", block))], [edit])

    effects, ends = [], []
    for match, results in run_jobs(model, ((match, list(trials(match))) for match in matches)):
        (source,), (target, *writes), *patched = results
        changes = np.reshape(patched, (len(blocks), model.heads, -1)) - np.array(writes)
        changes *= np.array([np.prod(network.carries[block:]) for block in blocks])[:, None, None]
        finals = np.concatenate([source, target, target + changes.reshape(-1, target.shape[-1])])
        score = match.score.at_fork()
        logits = finite(network.unembed(torch.from_numpy(finals), last_tokens(score)), "the output")
        differences = from_logits(score, logits)
        ends.append(differences[:2])
        effects.append((differences[2:] - differences[1]).reshape(len(blocks), model.heads))
    sources, targets = np.transpose(ends)
    result = xr.Dataset(
        {
            "effect": (("pair", "block", "head"), effects),
            "source": ("pair", sources),
            "target": ("pair", targets),
        },
        {"pair": [str(pair) for pair in given], "block": blocks, "head": range(model.heads)},
    )
    recovery = result.effect / gap(result)
    return result.assign(recovery=recovery.assign_attrs(long_name="Direct effect of each head (recovery)"))
