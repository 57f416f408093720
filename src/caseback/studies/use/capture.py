"""Edits the last token's state of prompts that the model answers, and records what it then says."""

import pandas as pd
import xarray as xr

from caseback.clocks import costs, cycles, questions
from caseback.clocks.schema import FewShot, cycles_of
from caseback.model.model import Model
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.studies.use.design import Design, Settings, ranked
from caseback.studies.use.kinds import EDITS
from caseback.studies.use.rounds import Bench

SLOWDOWN = Slowdown(batched=1.5, reference=32)
_HOPEFUL = 0.2  # about this share of a curve's edits get their first token right, and are run in full


def cost(setup: Setup, shape: Shape) -> float:
    """In tokens through the whole stack.

    What is edited depends on what the model answers. This is for the plain prompts and shifts of one, with
    about as many wordings as `faces` asks.
    """
    settings = setup.settings_as(Settings)
    # A study is not told another's settings, nor what the model will answer.
    usual = FewShot(wordings=6 if setup.plan.quick else 20, draws=1, examples=5)
    few_shot = Setup(setup.plan.model_copy(update={"settings": usual.model_dump()}))
    lines = cycles.lines(few_shot, [0, 1])
    nodes = 1 + costs.answer_lengths(lines)
    checked = (2 * nodes - 1).groupby([lines.cycle, lines["format"], lines.synonym])  # by wording
    prompts = (checked.size() * usual.draws).clip(upper=settings.prompts)
    # Only half of the wordings get these, but the rotations of planes cost about as much as the rest would.
    judged_edits = len(EDITS["span"]) + len(EDITS["circle"])
    judged = (checked.mean() * prompts).sum() * settings.targets * judged_edits
    curve_edits = settings.curve_trials * (shape.blocks + 1) * len(EDITS["curve"])
    curves = (1 + _HOPEFUL * nodes.groupby(lines.cycle).mean()).sum() * curve_edits
    edited = judged * (1 - settings.depth + shape.unembedding) + curves * (0.5 + shape.unembedding)
    return float(2 * costs.work(few_shot, lines, shape) + edited)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """Prompts, and trials with the `row` of theirs. Both are absent if the model answers nothing.

    An `outcome` is "followed", "unchanged" or "other"; tests that serve no claim tell only "followed" from
    "missed". `log_probability` is the target's in the test "plane", and 0 elsewhere.
    """
    tables, played = [], []
    asked: list[questions.Question] = []
    for name in cycles_of(setup):
        design = Design.of(setup, name)
        if len(design.sample):
            bench = Bench.of(model, setup, name, design)
            trials = _by_halves(design, bench)
            played += [table.assign(row=table.row + len(asked)) for table in trials if len(table)]
            tables.append(design.prompts)
            asked += bench.asked
    if not played:
        return xr.Dataset()
    columns = {name: ("trial", column.to_numpy()) for name, column in pd.concat(played).items()}
    return questions.listed(pd.concat(tables), asked).assign(columns)


def _by_halves(design: Design, bench: Bench) -> list[pd.DataFrame]:
    """Half of the wordings choose the depth, and then the planes. The claims' trials are on the others."""
    curves = bench.played(design.curves(1))
    depth = design.depth(curves)
    if depth not in design.hands.face.depths:
        return []
    single_planes = bench.played(design.single_planes(depth))
    return [curves, single_planes, bench.played(design.judged(depth, ranked(single_planes)))]
