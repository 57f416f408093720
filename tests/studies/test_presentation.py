"""What the built-in studies tell the page agrees with what they found, on a saved run."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import saved_runs

from caseback import formats
from caseback.claims.findings import Measurement
from caseback.claims.verdict import judge
from caseback.maths import scans
from caseback.maths.intervals import Estimate
from caseback.maths.nulls import Control
from caseback.planning import catalogue
from caseback.report import wording
from caseback.report.analysis import analyse_study
from caseback.store.folder import Folder
from caseback.studies import cycle_notes

SPECIMEN = 2  # the format whose saved run passes the gates of the clocks


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Gives a study's outcome in the saved run."""
    folder = Folder(saved_runs.unpack(SPECIMEN, tmp_path_factory.mktemp("saved")) / "run")
    return cache(lambda name: analyse_study(folder, folder.manifest(), catalogue.find(name)))


def notes_of(outcome):
    return outcome.study.notes(outcome.setup, outcome.analysis, outcome.findings)


def curve(outcome, figure, **chosen):
    frame = outcome.study.curves(outcome.analysis)[figure].frame
    (row,) = frame[(frame[list(chosen)] == pd.Series(chosen)).all(axis=1).to_numpy()].itertuples()
    return row


def sentence(id, **estimates):
    """The sentence of a claim whose criteria have these values and intervals."""
    name = id.partition(".")[0]
    claim = catalogue.make_plan(name).studies[name].claims[id]
    measured = Measurement(
        {key: Estimate(value, (low, high)) for key, (low, value, high) in estimates.items()},
        {key: Control(0.1, 0.01) for key in claim.controls},
        dict.fromkeys(claim.gates, 30),
        depth=3,
        details={"peak": 9, "block": 10, "steady": 5},
    )
    return wording.Words(claim, judge(id, name, claim, measured, []), catalogue.find(name).wording).sentence


def test_a_refutation_blames_only_the_criterion_that_refutes():
    weak = sentence("facts.mlp_computes", recovery=(0, 0.1, 0.2), delay=(-10, -1, 0))
    early = sentence("facts.mlp_computes", recovery=(0.1, 0.2, 0.4), delay=(-5, -4, -3))
    assert "before" not in weak and "before" in early


def test_a_climb_is_worded_as_its_figure_counts_it():
    assert "needs 1 more block to reach 90%" in sentence("lens.sudden", blocks=(1, 1, 2), lead=(3, 4, 5))
    assert "needs no further block" in sentence("lens.sudden", blocks=(0, 0, 1), lead=(4, 5, 6))


@pytest.mark.parametrize(
    ("id", "column"),
    [
        ("concepts.readable", None),
        ("concepts.portable", None),
        ("steering.sentiment", "slope"),
    ],
)
def test_a_claim_lists_as_many_items_as_it_counts(saved, id, column):
    outcome = saved(id.partition(".")[0])
    listed, finding = notes_of(outcome).prompts[id], outcome.findings[id]
    assert len(listed) == finding.n and listed.columns[0] == "text"
    if column:
        assert listed[column].mean() == pytest.approx(finding.estimate, rel=1e-4)


@pytest.mark.parametrize(
    ("id", "figure", "chosen"),
    [
        ("concepts.portable", "concepts.accuracy", {"series": "unseen words"}),
    ],
)
def test_a_curve_passes_through_its_claim_s_estimate_inside_a_band(saved, id, figure, chosen):
    outcome = saved(id.partition(".")[0])
    finding = outcome.findings[id]
    row = curve(outcome, figure, depth=finding.depth, **chosen)
    assert row.value == pytest.approx(finding.estimate)
    if finding.interval:  # A finding's may be widened to hold its bounds.
        assert finding.interval[0] - 1e-9 <= row.low < row.value < row.high <= finding.interval[1] + 1e-9


def test_a_depth_beats_both_controls_exactly_where_it_is_above_both_bars():
    rng, seen = np.random.default_rng(0), set()
    for _ in range(60):
        scores, twin = rng.normal(0.3, 0.1, (2, 120, 6))
        scores[0], twin[0] = rng.uniform(0.3, 1, 6), rng.uniform(0.2, 0.7, 6)
        scan = scans.scan(scores, twin, 0.05)
        assert (scan.ordered == (scores[0] > scan.bar)).all()
        assert (scan.holds == (scan.ordered & (scores[0] > scan.twin_bar))).all()
        seen |= set(zip(scan.ordered, scan.holds, strict=True))
    assert len(seen) == 3


def test_the_steering_band_holds_the_harder_control(saved):
    contrast = saved("steering").analysis.tables.contrasts["sentiment"]
    low, high = contrast.shuffled.iloc[0], contrast.shuffled.iloc[-1]
    assert (high.high - low.low) / (high.dose - low.dose) >= contrast.controls["shuffled"].max() - 1e-6
    assert contrast.shuffled.dose.tolist() == contrast.sample_doses


def test_a_model_that_doubles_a_guess_is_not_simply_said_to_be_unable():
    assert [bool(cycle_notes.hedge(accuracy, 7)) for accuracy in (0.17, 0.43)] == [False, True]


def test_a_reply_that_ends_inside_a_character_says_so():
    assert formats.printable("星期\ufffd") == "星期⟨part of a character⟩"
    assert [formats.counted(count, "block") for count in (2.5, 10, 1)] == [
        "2.5 blocks",
        "10 blocks",
        "1 block",
    ]
