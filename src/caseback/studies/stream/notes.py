"""Where the first token is an anchor, and each claim's own windows of text."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from caseback.claims.findings import Finding
from caseback.store.setup import Setup
from caseback.studies.notes import Landmark, Notes
from caseback.studies.stream import profile
from caseback.studies.stream.analyse import Readings, margins
from caseback.studies.stream.tables import Tables
from caseback.studies.study import Analysis


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """The landmark marks the depths at which the first token meets the anchor's ratio."""
    holds = findings["stream.anchor"].verdict == "supported"
    label = "The first token's state is huge" if holds else "The first token stands out most"
    depths = np.flatnonzero(analysis.tables.anchored).tolist()
    landmarks = [Landmark("stream.anchor", label, depths, "depth")] if depths else []
    return Notes(landmarks, prompts=_prompts(setup, analysis.tables, findings))


def _prompts(setup: Setup, tables: Tables, findings: Mapping[str, Finding]) -> dict[str, pd.DataFrame]:
    read, answers = tables.read, tables.answers
    windows = pd.DataFrame({"text": read.window_text.values, "stretch": tables.stretches})
    needed = findings["stream.anchor"].details["needed"]
    assert isinstance(needed, int)
    reached = np.sort(profile.first_ratios(read))[:, -needed]
    before, after = answers.answer_prob.values[:, -2:].T
    entering, leaving = read.first_norm.values[:, -2:].T
    prompts = {
        "stream.first_block": windows.assign(cosine=read.cosine.values[:, 0]),
        "stream.anchor": windows.assign(**{"ratio reached": reached}),
        "stream.width": windows.assign(
            tokens=read.tokens.values, anchors=read.anchors.values[:, read.attrs["narrowest_depth"]]
        ),
        "stream.editor.norm": windows.assign(**{"norm before": entering, "norm after": leaving}),
        "stream.editor.answers": pd.DataFrame(
            {"text": answers.prompt_text.values, "probability before": before, "probability after": after}
        ),
    }
    if (rival := findings["stream.last_block"].details.get("rival")) is not None:
        results = {
            "the last block's cosine": read.cosine.values[:, -1],
            f"block {rival}'s cosine": read.cosine.sel(block=rival).values,
            "held-out margin": margins(Readings(read, tables.stretches), setup.rng("halves")),
            "change in entropy": np.diff(read.entropy.values)[:, -1],
        }
        prompts["stream.last_block"] = windows.assign(**results)
    if findings["stream.sink"].details.get("anchored"):
        weights = read.sink.isel(block=tables.anchored[:-1]).dropna("block").mean("block").values
        prompts["stream.sink"] = windows.assign(**{"weight on the first token": weights})
    return prompts
