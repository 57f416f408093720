"""Bands, keys and labels, as Vega draws them."""

import numpy as np
import pandas as pd
import pytest
import vl_convert
from scipy import stats

from caseback import formats
from caseback.charts import bands, charts, labels
from caseback.charts.curves import Curves, Menu, named_items


def marks(chart, kind):
    """The items of every mark of this kind in the chart's scene."""

    def within(node):
        if node.get("marktype") == kind:
            yield from ({"role": node["role"]} | item for item in node["items"])
        for part in node.get("items", ()):
            yield from within(part)

    return list(within(vl_convert.vegalite_to_scenegraph(charts.themed(chart).to_dict())["scenegraph"]))


def test_a_band_is_each_level_s_interval():
    values = np.array([[-1, 2, np.nan], [0, 4, 1], [1, 6, 1]])
    frame = bands.by_level(values, x="block")
    assert frame.block.tolist() == [0, 1]
    assert (frame.high - frame.value).tolist() == pytest.approx(
        stats.t.ppf(0.975, 2) * np.array([1, 2]) / 3**0.5
    )
    assert bands.by_level(values[:1, :1]).low.isna().all()


def test_the_band_follows_the_menu_takes_its_line_s_colour_and_stays_on_the_scale():
    frame = pd.DataFrame(
        [
            (steps, series, depth, 0.5, low, 1.4)
            for steps, low in (("1", 0.0), ("2", 0.25))
            for series in ("one", "other")
            for depth in (0, 1)
        ],
        columns=["steps", "series", "depth", "value", "low", "high"],
    )
    menu = Menu("steps", "Shift", "2", {"2": "+2"})
    chart = Curves(frame, "depth", "value", "Share", {"domain": [0, 1]}, [menu]).chart()
    areas = marks(chart, "area")
    assert {(own["y"], own["y2"]) for own in areas} == {(195, 0)}
    assert [own["fill"] for own in areas] == [own["stroke"] for own in marks(chart, "line")]
    assert not any(own.get("tooltip") for own in areas)
    assert [own["text"] for own in marks(chart, "text") if own["role"] == "legend-label"] == ["one", "other"]
    assert chart.to_dict()["params"][0]["bind"]["labels"] == ["1", "+2"]


def test_a_key_is_a_legend_and_draws_nothing_else():
    entries = charts.Entry("mean", charts.BLUE), charts.Entry("ideal", charts.GREY, dashed=True)
    symbols = marks(charts.keyed(charts.guide(x=1), *entries), "symbol")
    assert [(own["role"], own["stroke"]) for own in symbols] == [
        ("legend-symbol", charts.BLUE),
        ("legend-symbol", charts.GREY),
    ]


def test_a_name_keeps_away_from_another_word_s_point():
    points = np.array([[0.0, 0.0], [20, 14]])
    (box,) = labels.place(points[:1], ["January"], points, np.array([150, 150]), np.empty((0, 4)))
    own, other = np.linalg.norm((np.abs(points - box[:2]) - box[2:]).clip(0), axis=-1)
    assert own < other


def test_a_name_leaves_a_crowd_rather_than_lie_under_its_points():
    points = np.array(
        [(x, y) for x in range(-40, 41, 8) for y in range(-16, 17, 8) if (x, y) != (0, 16)], float
    )
    (box,) = labels.place(np.zeros((1, 2)), ["a"], points, np.array([150, 150]), np.empty((0, 4)))
    assert not (np.abs(points - box[:2]) < box[2:]).all(1).any()


def test_only_the_same_prompts_get_the_same_name():
    assert named_items("ab", "prompt") == named_items("ba", "prompt") != named_items("ac", "prompt")


def test_zero_has_no_sign():
    assert formats.number(round(-0.00002, 3)) == "0"
