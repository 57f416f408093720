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
}


@pytest.mark.parametrize("name", METHODS)
def test_every_method_is_drawn(name):
    method, shown = METHODS[name]
    svg = vl_convert.vegalite_to_svg(caseback.plot(method(tiny.model("llama"))).to_dict())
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
