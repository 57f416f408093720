"""A few real pairs, with each patched position named by the words that stand there."""

import re
from itertools import islice

import numpy as np
import pandas as pd
import xarray as xr

from caseback.studies.facts.sweeps import Sweeps

SITES = {"state": "a block's whole output", "attention": "attention's write", "mlp": "the MLP's write"}
_FOR_EACH_RELATION, _MOST = 4, 16  # pairs
_WORD = re.compile(r"\w+|[^\w\s]")


def pair_maps(sweeps: Sweeps) -> pd.DataFrame:
    """`pair`, `site`, `block`, `role`, `words` and `recovery` of each relation's first dissected pairs."""
    captured, frames = sweeps.captured, []
    ways = np.flatnonzero(captured.usable.values)
    forward = pd.Series(sweeps.relations)[sweeps.dissected]
    for patch in islice(forward.groupby(forward).head(_FOR_EACH_RELATION).index, _MOST):
        source, target = captured.members.values[ways[patch]]
        names, answers = captured.name.values, captured.answer.values
        title = f"{names[source]} ({answers[source]}) into {names[target]} ({answers[target]})"
        recoveries = captured[[site for site in SITES if site in captured]].isel(patch=patch).to_dataframe()
        frame = (
            recoveries.reset_index().melt(["block", "role"], var_name="site", value_name="recovery").dropna()
        )
        words = frame.role.map(_words(captured, ways[patch])).fillna("").replace("", "…")
        frames.append(frame.assign(pair=title, words=words))
    return pd.concat(frames)


def _words(captured: xr.Dataset, pair: int) -> dict[str, str]:
    """By role, the words of the prompt that is patched. A capture has token ids, but no text for each."""
    _, target = captured.members.values[pair]
    wording, ids = captured.pair_wording.values[pair], captured.pair_ids.values[[pair, pair + 1]]
    given, taken = (padded[padded >= 0] for padded in ids)
    before, _, after = wording.partition("{}")
    subject, following = captured.name.values[target], list(_WORD.finditer(after))
    ending = _shared(given[::-1], taken[::-1])
    if len(taken) - _shared(given, taken) - ending > 1:
        named = {"subject": f"{subject} (earlier tokens)", "subject end": f"{subject} (last token)"}
    else:
        named = {"subject end": subject}
    if not following:
        return {"before": before.strip(), **named, "last": named["subject end"]}
    # Every word has a token at least, so if the counts agree, each has exactly one.
    split, whole = following[-1].start(), ending == len(following)
    return named | {
        "before": before.strip(),
        "after": (after[:split] if whole else after).strip(),
        "last": following[-1][0] if whole else f"{following[-1][0]} (last token)",
    }


def _shared(first: np.ndarray, second: np.ndarray) -> int:
    """How many tokens two prompts begin with alike."""
    length = min(len(first), len(second))
    return int(np.logical_and.accumulate(first[:length] == second[:length]).sum())
