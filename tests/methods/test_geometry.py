"""Finding a planted ring, moving along it, and steering with its subspace."""

import re
from pathlib import Path

import numpy as np
import planted_ring
import pytest
import tiny
import torch
import xarray as xr
from planted_ring import MONTHS, OTHERS
from planted_ring import shape as ring

import caseback
from caseback import CasebackError
from caseback.trials import Activation, SetCoordinates, Site, Subspace, Trial

PROMPT, CARRIERS = "It is {} now", ["It is {}", "Today {} is", "The month {}", "Right now {}"]
WORDS = ("Paris", "Tokyo")


def test_the_order_is_found_whatever_order_is_given():
    found = caseback.geometry(planted_ring.model(), sorted(MONTHS), carriers=CARRIERS)
    assert (ring().shape, ring().order) == ("ring", MONTHS) and 0 in ring().depths
    assert set(np.diff([MONTHS.index(word) for word in found.order]) % 12) in ({1}, {11})
    assert found.scores == pytest.approx(ring().scores, abs=1e-4)


def test_the_subspace_reads_the_curve():
    read = ring().subspace_at(0).coordinates(ring().states.sel(depth=0).values)
    np.testing.assert_allclose(read, ring().curve, atol=0.1)


def test_other_words_have_no_shape_and_no_subspace():
    found = caseback.geometry(planted_ring.model(), OTHERS, carriers=CARRIERS)
    assert (found.shape, found.subspace, found.depths) == ("none", None, [])
    with pytest.raises(CasebackError, match="no shape"):
        caseback.move_along(planted_ring.model(), found, PROMPT, "day")


def test_values_may_be_a_dict():
    values = {month: number for number, month in enumerate(MONTHS)}
    found = caseback.geometry(
        planted_ring.model(), sorted(MONTHS), values=values, carriers=CARRIERS, depths=0
    )
    assert (found.shape, found.periods, found.order) == ("ring", (12,), MONTHS)


def test_the_search_finds_the_ring_and_nothing_in_a_model_without_one():
    (found,) = caseback.find_shapes(planted_ring.model(), carriers=CARRIERS)
    assert found.shape == "ring" and set(found.order) == set(MONTHS) and found.q <= 0.05
    assert caseback.find_shapes(tiny.model("llama")) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "dtype"), [("gpt2", torch.float32), ("opt", torch.float32), ("llama", torch.bfloat16)]
)
def test_other_families_and_precisions(family, dtype):
    model = planted_ring.model(family, dtype)
    (found,) = caseback.find_shapes(model, carriers=CARRIERS)
    assert found.shape == "ring" and caseback.move_along(model, found, PROMPT, "May", depth=0).follows > 0.7


def test_the_output_follows_a_move_and_not_its_control():
    moved = caseback.move_along(planted_ring.model(), ring(), PROMPT, "May", OTHERS, depth=0, control=3)
    assert moved.follows > 0.8 and moved.control_follows.max() < 0.6
    assert moved.shuffled_follows.max() < moved.follows
    assert "goes" in str(caseback.plot(moved).to_dict()["title"])


def test_a_shape_that_nothing_reads_is_not_followed():
    moved = caseback.move_along(planted_ring.model(), ring(), PROMPT, "May", OTHERS, depth=4, control=1)
    assert abs(moved.follows) < 1e-3


def test_a_move_is_the_edit_that_a_user_would_write():
    model, answers, plane = planted_ring.model(), ["1984", "1985", "7"], ring().subspace_at(1)
    moved = caseback.move_along(model, ring(), PROMPT, "May", answers, to=["July"], depth=1, control=1)
    edit = SetCoordinates(Site("state", 1), [-2], plane, ring().curve.sel(word="July").values)
    np.testing.assert_allclose(moved.moved[0], model.edited(edit).score("It is May now", answers), atol=1e-4)
    np.testing.assert_allclose(moved.written[0], model.score("It is July now", answers), atol=1e-4)
    assert 7 < moved.expected.item() < 1985


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"words": MONTHS[:5]}, "from 6 to 60 words"),
        ({"words": " ".join(MONTHS)}, "not of 1"),
        ({"words": [*MONTHS, " May"]}, "given twice"),
        ({"values": range(11)}, "each of the 12 words"),
        ({"values": [0, 1] * 6}, "under 3 different values"),
        ({"values": [np.nan] * 12}, "NaN"),
        ({"values": {"May": 5}}, "nothing for 'January'"),
        ({"carriers": ["It is {}"]}, "two carriers"),
        ({"carriers": ["It is {}", "It is"]}, "one {}"),
        ({"carriers": ["It is {}", "{} is"], "words": list("abcdef")}, "first token"),
        ({"depths": [99]}, "0 to 4"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(CasebackError, match=message):
        caseback.geometry(planted_ring.model(), **{"words": MONTHS} | arguments)


def test_a_subspace_is_steered_along_each_axis():
    model, plane = planted_ring.model(), ring().subspace
    both = caseback.steer(model, "It is May", plane, *WORDS, blocks=1, control=2)
    second = caseback.steer(model, "It is May", plane.basis[:, 1], *WORDS, blocks=1)
    np.testing.assert_allclose(both.log_odds.sel(axis=1), second.log_odds, atol=1e-5)


def test_a_subspace_is_projected_out_whole_to_its_origin():
    model, plane = planted_ring.model(), ring().subspace_at(0)
    edited = model.edited(caseback.projection_edits(model, plane))
    ((state,),) = edited.run([Trial(model.prompt("It is May"), [Activation(Site("state", 2))])])
    np.testing.assert_allclose(plane.coordinates(state), 0, atol=1e-3)
    result = caseback.project_out(model, ["It is May", "It is November"], plane, *WORDS, control=3)
    assert (
        result.control.shape == (2, 3) and np.ptp(result.projected.values) < np.ptp(result.intact.values) / 3
    )
    line, vector = (
        caseback.project_out(model, "It is May", way, *WORDS)
        for way in (Subspace(plane.basis[:, :1]), plane.basis[:, 0])
    )
    xr.testing.assert_allclose(line, vector)


def test_a_shape_is_drawn_as_labelled_points():
    spec = caseback.plot(ring()).to_dict()
    rows = [row for rows in spec["datasets"].values() for row in rows if row["depth"] == 0]
    assert [row["word"] for row in rows] == MONTHS and all(row["label_x"] is not None for row in rows)
    assert np.ptp([np.hypot(row["x"], row["y"]) for row in rows]) < 25


def test_a_user_chooses_x_y_and_colour():
    table = ring().layout.points.to_dataset("component").assign(rank=("word", np.arange(12)))
    dots, names = caseback.plot(table, x=0, y=1, colour="rank").to_dict()["layer"]
    assert [dots["encoding"][key]["title"] for key in ("x", "y", "color")] == ["0", "1", "rank"]
    assert names["mark"]["type"] == "text"
    for choice, mark in (({"y": "word"}, "rect"), ({"colour": "word"}, "line")):
        assert caseback.plot(table[0].rename("a"), x="depth", **choice).to_dict()["mark"]["type"] == mark
    with pytest.raises(CasebackError, match="`x` must be one of"):
        caseback.plot(table, x="time")


@pytest.mark.slow
def test_gpt2_holds_the_months_the_days_and_the_ordinals():
    model, days = caseback.load("openai-community/gpt2"), tiny.WORDS.split()[-19:-12]
    ordinals = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"]
    for words, shape in ((MONTHS, "ring"), (days, "ring"), (ordinals, "line")):
        found = caseback.geometry(model, words)
        assert (found.shape, found.order) == (shape, words)


@pytest.mark.slow
def test_the_guide_runs_on_gpt2_and_its_search_finds_the_calendar(capsys):
    guide, made = (Path(__file__).parents[2] / "docs" / "shapes.md").read_text(encoding="utf-8"), {}
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", guide, re.MULTILINE | re.DOTALL)), made)
    rings = [
        set(re.findall(r"'(\w+)'", line))
        for line in capsys.readouterr().out.splitlines()
        if line[:4] == "ring"
    ]
    assert set(MONTHS) in rings and set(tiny.WORDS.split()[-19:-12]) in rings
    assert made["moved"].follows > 0.5 > 4 * made["moved"].control_follows.max()
