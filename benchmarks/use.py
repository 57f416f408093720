"""The `use` study's own trials, on the fast engine against the reference engine."""

from functools import partial

import numpy as np
import pandas as pd

import caseback
from benchmarks.timing import compare
from caseback.clocks.hands import Hands
from caseback.planning import catalogue
from caseback.store.setup import Setup
from caseback.studies.use.design import Design
from caseback.studies.use.edits import Editor
from caseback.studies.use.kinds import Settings
from caseback.studies.use.rounds import Bench
from caseback.studies.use.sample import Sample

NAME, SAMPLE, TARGET = "HuggingFaceTB/SmolLM2-135M", 200, 30


def study_trials(model):
    """Those of the quick plan that share its first set of examples, in the study's order."""
    plans, captures = catalogue.make_plan("use", quick=True).studies, {}
    for name in plans["use"].needs:
        captures[name] = catalogue.find(name).capture(model, Setup(plans[name], captures))
    setup = Setup(plans["use"], captures)
    hands, rng = Hands.of(setup, "days"), np.random.default_rng(0)
    design = Design(hands, setup.settings_as(Settings), Sample.of(model, setup, "days", hands), rng)
    depth = round(design.settings.depth * model.blocks)
    trials = pd.concat([design.curves(), design.judged([depth] * 2, [[]] * 2)]).sort_values(
        "row", kind="stable"
    )
    return next(Bench(model, setup.parts, Editor(hands.face, rng), design.sample).rounds(trials)).trials


def greedy(model, trials):
    return np.concatenate([top.ravel() for (top,) in model.run(trials)])


def main(sample=SAMPLE, turns=3):
    fast = caseback.load(NAME)
    reference = caseback.load(fast.network.module, tokenizer=fast.tokens.tokenizer, engine="reference")
    trials, rng = study_trials(fast), np.random.default_rng(0)
    sample = min(sample, len(trials))
    # A scattered sample pays for many prompts, which the whole study spreads over many more trials.
    first = rng.integers(len(trials) - sample + 1)
    samples = {
        "in a row": range(first, first + sample),
        "scattered": np.sort(rng.choice(len(trials), sample, replace=False)),
    }
    for how, rows in samples.items():
        chosen = [trials[row] for row in rows]
        title = f"use, {sample} of {len(trials)} trials, {how}, {NAME} on {fast.network.device.type}"
        compare(title, partial(greedy, reference, chosen), partial(greedy, fast, chosen), TARGET, turns)
