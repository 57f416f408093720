"""Edits the last token's state of prompts that the model answers, and records what it then says."""

import pandas as pd
import xarray as xr

from caseback.clocks import costs, cycles, questions
from caseback.clocks.hands import Hands
from caseback.clocks.schema import FewShot, cycles_of
from caseback.model.model import Model
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.studies.use.design import Design, curve_depths
from caseback.studies.use.edits import Editor
from caseback.studies.use.kinds import DRAWN_OFTEN, EDITS, JUDGED, SHOWN_ONLY, Settings
from caseback.studies.use.rounds import Bench
from caseback.studies.use.sample import Sample

SLOWDOWN = Slowdown(batched=1.5, reference=41)
_ANSWERED = 0.9  # of the wordings that the settings allow, about, in a small model


def cost(setup: Setup, shape: Shape) -> float:
    """In tokens through the whole stack.

    What is edited depends on what the model answers. This is for shifts of one, in most of the wordings.
    """
    settings = setup.settings_as(Settings)
    # A study is not told another's settings.
    usual = FewShot(wordings=settings.wordings, draws=1, examples=3 if setup.plan.quick else 4, shortest=True)
    few_shot = Setup(setup.plan.model_copy(update={"settings": usual.model_dump()}))
    lines = cycles.lines(few_shot, [0, 1]).sort_values("shift", ascending=False, kind="stable")
    sample = lines.groupby(["cycle", *cycles.WORDING]).head(settings.prompts)
    kinds = [kind for test in JUDGED for kind in EDITS[test] if kind not in SHOWN_ONLY]
    each_push = sum(settings.control_draws if kind in DRAWN_OFTEN else 1 for kind in kinds)
    at_depth = 1 - settings.depth + shape.unembedding
    through = sum(1 - depth / shape.blocks + shape.unembedding for depth in curve_depths(shape.blocks)[1:])
    total = 0.0
    for name, prompts in sample.groupby("cycle"):
        planes = len(cycles_of(setup)[name].values) // 2
        unedited = costs.work(few_shot, prompts.assign(answer=""), shape) / len(prompts)
        judged = unedited + (each_push * settings.targets + len(SHOWN_ONLY) + planes - 1) * at_depth
        curves = unedited + len(EDITS["curve"]) * through
        alone = unedited + planes * settings.targets * at_depth
        total += _ANSWERED * len(prompts) * judged + settings.curve_trials * curves
        total += max(settings.curve_trials, 2 * settings.prompts) * alone
    return total


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """Prompts, and trials with the `row` of theirs. Both are absent if the model answers nothing.

    An `outcome` is "followed", "unchanged" or "other". `log_probability` is that of the target's first token
    in the test "plane", and 0 elsewhere.
    """
    tables, played = [], []
    asked: list[questions.Question] = []
    for name in cycles_of(setup):
        hands = Hands.of(setup, name)
        sample = Sample.of(model, setup, name, hands)
        if len(sample.table):
            design = Design(hands, setup.settings_as(Settings), sample, setup.rng(f"targets {name}"))
            bench = Bench(model, setup.parts, Editor(hands.face, setup.rng(f"controls {name}")), sample)
            trials = _cross_fitted(design, bench)
            played += [table.assign(row=table.row + len(asked)) for table in trials if len(table)]
            tables.append(sample.table)
            asked += sample.asked
    if not played:
        return xr.Dataset()
    columns = {name: ("trial", column.to_numpy()) for name, column in pd.concat(played).items()}
    return questions.listed(pd.concat(tables), asked).assign(columns)


def _cross_fitted(design: Design, bench: Bench) -> list[pd.DataFrame]:
    """A sample of each fold chooses the depth, and then the planes, for the other's claims."""
    curves = bench.played(design.curves())
    depths = design.depths(curves)
    if not set(depths) <= set(design.hands.face.depths):
        return []
    single_planes = bench.played(design.single_planes(depths))
    return [curves, single_planes, bench.played(design.judged(depths, design.ranked(single_planes)))]
