import html
import pickle

import altair as alt
import numpy as np
import pytest
import tiny
import vl_convert
import xarray as xr

import caseback

PROMPTS = ["The capital of France is", "The capital of Japan is"]
PAIRS = [
    caseback.Pair(*PROMPTS, "Paris", "Tokyo"),
    caseback.Pair(PROMPTS[0], "The capital of the United States is", "Paris", "Washington"),
]


def towards(model):
    return caseback.direction(model, *PROMPTS)


# How to get a result, and something that its chart must show.
METHODS = {
    "states": (lambda m: m.states(PROMPTS), "Norm of the state"),
    "score": (lambda m: m.score(PROMPTS[0], ["Paris", "Tokyo"]), "The capital of France is → Tokyo"),
    "lens": (lambda m: caseback.lens(m, [*PROMPTS, PROMPTS[0]]), "The capital of France is (2)"),
    "patch": (lambda m: caseback.patch(m, PAIRS[0]), "3 ·Japan"),
    "patch pairs": (lambda m: caseback.patch(m, PAIRS), "(subject end)"),
    "patch mean": (lambda m: caseback.patch(m, PAIRS[0], "head").mean("pair"), "Head"),
    "direct_effect": (lambda m: caseback.direct_effect(m, PAIRS), "Recovery"),
    "ablate": (lambda m: caseback.ablate(m, PROMPTS, "mlp"), "Rise in loss"),
    "ablate sets": (lambda m: caseback.ablate(m, PROMPTS[0], sets=[[(0, 1), (1, 2)], [(1, 0)]]), "0.1 1.2"),
    "attention_patterns": (lambda m: caseback.attention_patterns(m, PROMPTS), "3 ·France"),
    "head_scores": (lambda m: caseback.head_scores(m, "It is It is"), "Induction"),
    "residual_statistics": (lambda m: caseback.residual_statistics(m, tokens=400), "Norm"),
    "direction": (towards, "Norm of the direction"),
    "steer": (lambda m: caseback.steer(m, PROMPTS, towards(m), "Paris", "Tokyo"), "Dose"),
    "generate": (lambda m: caseback.generate(m, PROMPTS, towards(m), tokens=3), "unsteered"),
    "steer with controls": (
        lambda m: caseback.steer(m, PROMPTS, towards(m), "Paris", "Tokyo", control=2),
        "2 random directions",
    ),
    "project_out": (
        lambda m: caseback.project_out(m, PROMPTS, towards(m), "Paris", "Tokyo"),
        "Paris over Tokyo",
    ),
    "samples": (
        lambda m: caseback.generate(
            m, PROMPTS, towards(m), project=True, control=1, temperature=1, samples=2, tokens=1
        ),
        "sample 1, control 1",
    ),
}


@pytest.mark.parametrize("name", METHODS)
def test_every_method_is_drawn(name):
    method, shown = METHODS[name]
    chart = caseback.plot(method(tiny.model("llama")))
    assert type(chart).__module__ == "caseback.charts.notebook", "A notebook would need the network."
    svg = svg_of(chart)
    assert shown in svg and "NaN" not in svg and "undefined" not in svg


def test_the_chart_holds_the_results_own_values():
    result = caseback.patch(tiny.model("llama"), PAIRS[0])
    (rows,) = caseback.plot(result, "logit_diff").to_dict()["datasets"].values()
    assert [row["value"] for row in rows] == pytest.approx(
        result.logit_diff.values.ravel(), rel=1e-3, abs=1e-6
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2],), "not a list"),
        ((xr.Dataset({"a": 1}), "b"), "It has: a"),
        ((xr.DataArray(np.zeros(300_001)),), "Narrow it"),
        ((xr.DataArray([np.nan]),), "nothing to draw"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(caseback.CasebackError, match=message):
        caseback.plot(*arguments)


@pytest.fixture(scope="module")
def heads():
    return caseback.patch(tiny.model("llama"), PAIRS, "head")


def svg_of(chart):
    return vl_convert.vegalite_to_svg(chart.to_dict())


def opening(chart):
    """The rows that the chart's one menu shows at first."""
    spec = chart.to_dict()
    ((menu,), (rows,)) = spec["params"], spec["datasets"].values()
    return [row for row in rows if row[menu["name"].removeprefix("chosen_")] == menu["value"]]


def test_several_pairs_open_on_their_mean_and_a_figure_says_what_it_shows(heads):
    chart = caseback.plot(heads)
    mean = heads.recovery.mean("pair").values.ravel()
    assert [row["value"] for row in opening(chart)] == pytest.approx(mean, rel=1e-3, abs=1e-6)
    assert ">Pair: mean of 2 pairs<" in svg_of(chart)
    picked = svg_of(caseback.plot(heads.isel(pair=0, block=2)))
    assert "Block: 2" in picked and str(PAIRS[0]) in picked


def test_pairs_of_unequal_length_are_averaged_by_role():
    result = caseback.patch(tiny.model("llama"), PAIRS, blocks=1)
    shown = {row["position"]: row["value"] for row in opening(caseback.plot(result))}
    assert list(shown) == ["(before)", "(subject end)", "(last)"]
    last = result.recovery.sel(block=1)
    assert shown["(last)"] == pytest.approx(float(last[0, 4] + last[1, -1]) / 2, rel=1e-3)
    assert "mean of 1 pair" in svg_of(caseback.plot(result.recovery.sel(position=[3])))


@pytest.mark.parametrize("limits", [(-1e-3, 2e-3), (0, 1e-3), (-1e-3, 0)])
def test_a_title_a_size_and_limits(heads, limits):
    title = 'a "b" </script> {{ 7*7 }} \\ $1'
    chart = caseback.plot(heads, title=title, width=300, height=200, limits=limits)
    spec, svg = chart.to_dict(), html.unescape(svg_of(chart))
    domain = spec["encoding"]["color"]["scale"]["domain"]
    assert (spec["width"], spec["height"], domain[0], domain[-1]) == (300, 200, *limits)
    assert f">{title}<" in svg and "Values outside" in svg


@pytest.mark.parametrize(
    "options", [{"limits": (1, 0)}, {"limits": 1}, {"limits": (0, np.nan)}, {"width": 3.5}, {"title": 1}]
)
def test_a_look_that_cannot_be_given_is_refused(heads, options):
    with pytest.raises(caseback.CasebackError, match=f"`{next(iter(options))}` must be"):
        caseback.plot(heads, **options)


def test_long_prompts_keep_the_part_in_which_they_differ():
    prompts = [f"{'The same opening. ' * 9}{land}{' And the same end.' * 9}" for land in ("Peru", "Chad")]
    svg = svg_of(caseback.plot(xr.DataArray([1, 2], {"prompt": prompts})))
    assert ">… Peru" in svg and ">… Chad" in svg


def test_a_notebook_needs_no_network_and_a_saved_figure_is_on_white(heads, tmp_path):
    chart = pickle.loads(pickle.dumps(caseback.plot(heads).properties(width=200)))
    assert set(chart._repr_mimebundle_()) == {"application/vnd.vegalite.v5+json", "image/png"}
    with alt.renderers.enable("svg"):
        assert "image/svg+xml" in chart._repr_mimebundle_()
    chart.save(tmp_path / "a.svg")
    assert 'fill="white"' in (tmp_path / "a.svg").read_text(encoding="utf-8")


def test_the_states_of_some_heads_keep_their_numbers():
    states = tiny.model("llama").states(PROMPTS[0], "head").sel(head=[1, 3])
    (rows,) = caseback.plot(states).to_dict()["datasets"].values()
    assert {row["head"] for row in rows} == {1, 3}


def test_direct_and_total_effects_are_labelled_apart(heads):
    direct = caseback.direct_effect(tiny.model("llama"), PAIRS)
    assert "Total effect" in svg_of(caseback.plot(heads.recovery))
    assert "Direct effect" in svg_of(caseback.plot(direct.recovery))
