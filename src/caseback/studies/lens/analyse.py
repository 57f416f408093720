"""Does a placeholder precede the answer, and how fast does the answer come?"""

import re

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.maths import intervals
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.study import Analysis


def analyse(setup: Setup) -> Analysis:
    read = setup.captures["lens"]
    right = np.flatnonzero(read.correct.values)
    pattern = re.compile(setup.claims["lens.placeholder"].parameters["placeholder"])
    is_placeholder = np.vectorize(lambda token: bool(pattern.fullmatch(token)))
    blank, ordinary = is_placeholder(read.candidate.values[..., 0]), is_placeholder(read.ordinary_top.values)
    rise = setup.claims["lens.sudden"].parameters
    begun, arrived = (first_reaching(read.answer_prob.values[right], rise[end]) for end in ("from", "to"))
    rates = {"answered prompts": blank[right], "all prompts": blank, "ordinary text": ordinary}
    tables = {
        "read": read,
        "answered": len(right),
        "rates": pd.concat(
            pd.DataFrame({"depth": read.depth.values, "share": leads.mean(0), "series": name})
            for name, leads in rates.items()
            if len(leads)
        ),
        "most_ordinary": ordinary.mean(0).max(),
        "kinds": _kinds(read, right, arrived),
        "commonest": _commonest(read),
        "rises": pd.Series(arrived - begun)
        .value_counts()
        .sort_index()
        .rename_axis("blocks")
        .reset_index(name="prompts"),
        "chinese": _chinese(read, right, arrived),
        "slips": _slips(read, setup),
    }
    measurements = {
        "lens.placeholder": _placeholder(blank[setup.rng("halves").permutation(right)], ordinary),
        "lens.sudden": Measurement(
            {"blocks": intervals.median(arrived - begun)} if len(right) else {},
            gates={"answered": len(right)},
            n=len(right),
        ),
    }
    return Analysis(measurements, tables)


def first_reaching(probabilities: np.ndarray, share: float) -> np.ndarray:
    """For each prompt of [prompt, depth], the first depth at which it has this share of its peak."""
    return (probabilities >= share * probabilities.max(-1, keepdims=True)).argmax(-1)


def _placeholder(blank: np.ndarray, ordinary: np.ndarray) -> Measurement:
    """`blank` is [answered prompt, depth], shuffled, and `ordinary` is [position, depth]."""
    gates = {"answered": len(blank)}
    if len(blank) < 2:
        return Measurement(gates=gates, untestable="Too few prompts were answered to choose a depth.")
    choosing, scoring = blank[::2], blank[1::2]
    depth = int(choosing.mean(0).argmax())
    share = intervals.proportion(scoring[:, depth])
    ratio = Estimate(share.value / max(ordinary[:, depth].mean(), 1 / len(ordinary)))
    details = {"most": blank.mean(0).max(), "answered": len(blank), "ordinary": ordinary[:, depth].mean()}
    return Measurement({"share": share, "ratio": ratio}, {}, gates, len(scoring), depth, details=details)


def _kinds(read: xr.Dataset, right: np.ndarray, arrived: np.ndarray) -> list[dict]:
    kinds = read.kind.values
    return [
        {
            "kind": kind,
            "prompts": int((kinds == kind).sum()),
            "answered": len(depths := arrived[kinds[right] == kind]),
            "arrival": float(np.median(depths)) if len(depths) else None,
        }
        for kind in dict.fromkeys(kinds)
    ]


def _commonest(read: xr.Dataset) -> pd.DataFrame:
    tops = (
        read.candidate.sel(rank=1, drop=True)
        .assign_coords(kind=read.kind)
        .to_dataframe("token")
        .reset_index()
    )
    shares = tops.groupby(["kind", "depth"], sort=False).token.value_counts(normalize=True, sort=False)
    ranked = shares.reset_index(name="share").sort_values(["share", "token"], ascending=False, kind="stable")
    return ranked.drop_duplicates(["kind", "depth"]).sort_index()


def _chinese(read: xr.Dataset, right: np.ndarray, arrived: np.ndarray) -> dict:
    """Among answered prompts with a Chinese answer, those with its start among the candidates on arrival."""
    examples, asked = [], 0
    for index, depth in zip(right, arrived, strict=True):
        if chinese := read.chinese.values[index]:
            asked += 1
            near = [
                token.strip() for token in read.candidate.values[index, max(depth - 1, 0) : depth + 1].flat
            ]
            found = [
                token for token in near if token and (chinese.startswith(token) or token.startswith(chinese))
            ]
            examples += [(token, read.answer.values[index].strip()) for token in found[:1]]
    return {"asked": asked, "examples": examples}


def _slips(read: xr.Dataset, setup: Setup) -> list[dict]:
    return [
        {
            "kind": name,
            "slip": kind["slip"],
            "prompts": int(own.sum()),
            "slipped": int(read.slipped[own].sum()),
        }
        for name, kind in setup.stimuli["kinds"].items()
        if "slip" in kind and (own := read.kind.values == name).any()
    ]
