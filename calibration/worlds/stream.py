"""Residual streams with and without an editor, an anchor and many directions."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from calibration import readings
from calibration.known import World
from calibration.running import analysed, quick_plan, real_model
from caseback.claims.findings import Finding
from caseback.planning import catalogue
from caseback.store.setup import Setup

WINDOWS, BLOCKS, PROMPTS = 24, 8, 40
# Curves through the stack. The variance falls by `decay` from each of `width` directions to the next.
STRUCTURED: dict[str, Any] = {
    "cosine": [0.05, 0.9, 0.88, 0.9, 0.92, 0.9, 0.9, 0.5],
    "first_norm": [1, 10, 3000, 3010, 3020, 3030, 3030, 3030, 300],
    "sink": [0.05, 0.08, 0.7, 0.6, np.nan, 0.5, 0.6, 0.4],
    "agreement": [0, 0.2, 0.05, 0.05, 0.1, 0.3, 0.5, 0.7, 1],
    "entropy": [5, 5, 5, 5, 4, 3, 2, 1, 2],
    "answer_prob": [0, 0, 0, 0, 0, 0.1, 0.6, 0.8, 0.4],
    "spectrum": {"width": 40, "decay": 0.97, "anchors": 0.021},
}
FEATURELESS: dict[str, Any] = {
    "cosine": [0.9] * 8,
    "first_norm": [1] + [30] * 8,
    "sink": [0.03] * 8,
    "agreement": [0.02] * 8 + [1],
    "entropy": [3] * 9,
    "answer_prob": [0.5] * 9,
    "spectrum": {"width": 40, "decay": 0.5},
}
_IMPOSTOR = STRUCTURED | {
    "cosine": [0.6, 0.9, 0.9, 0.4, 0.9, 0.9, 0.9, 0.5],
    "first_norm": [1, 10, 3000, 3000, 90, 90, 90, 90, 80],
    "sink": [0.9, 0.9] + [0.1] * 6,
    "answer_prob": [0, 0, 0, 0, 0, 0.9, 0.6, 0.4, 0.5],
    "spectrum": {"width": 40, "decay": 0.6, "anchors": 0.021},
}
# A quick run has 1.5 tokens for each of the source's 2,048 dimensions, and so it has here.
_SOURCE = STRUCTURED | {
    "cosine": [0.055, 0.87, 0.9, 0.96, 0.92, 0.9, 0.9, 0.531],
    "first_norm": [1, 10, 14392, 14400, 14500, 14600, 14500, 14392, 1183],
    "sink": [0.05, 0.08, 0.7, 0.81, 0.6, 0.39, 0.6, 0.5],
    "entropy": [5, 5, 5, 5, 4, 3, 2, 1.16, 2.4],
    "answer_prob": [0, 0, 0, 0, 0, 0.1, 0.8, 0.7, 0.4],
    "spectrum": {"width": 256, "decay": 0.987, "window": 16},
}
_CLAIMS = [f"stream.{name}" for name in ("first_block", "last_block", "anchor", "sink", "width")]
_CLAIMS += ["stream.editor.norm", "stream.editor.answers"]


def planted(curves: Mapping[str, Any], seed: int, answered: int = 30) -> dict[str, xr.Dataset]:
    """The captures of `stream` and `lens`, whose windows and prompts scatter about the `curves`."""
    rng = np.random.default_rng(seed)

    def noisy(curve: list[float], rows: str = "window", count: int = WINDOWS) -> tuple:
        axis = "block" if len(curve) == BLOCKS else "depth"
        return (rows, axis), np.array(curve) * rng.normal(1, 0.02, (count, len(curve)))

    read = readings.spread(rng, windows=WINDOWS, **curves["spectrum"]).isel(depth=[0] * (BLOCKS + 1))
    size = np.ones((BLOCKS + 1, read.sizes["width"]))
    size[:, [7, 21]] = 100, 80
    by_window = {name: curves[name] for name in ("cosine", "first_norm", "sink", "agreement", "entropy")}
    by_window |= {
        "norm": [1] + [30] * BLOCKS,
        "longest_norm": [2] + [900] * BLOCKS,
        "growth": [30] + [1.2] * 7,
    }
    read = read.assign(
        {name: noisy(curve) for name, curve in by_window.items()}
        | {
            "window_text": ("window", [f"window {number}" for number in range(WINDOWS)]),
            "anchor_token": ("window", [" the"] * WINDOWS),
            "first_size": (("depth", "width"), size),
            "head_sink": (("block", "head"), np.outer(curves["sink"], [1, 1])),
        }
    ).assign_coords(depth=range(BLOCKS + 1), block=range(BLOCKS), head=[0, 1])
    prompts = np.arange(PROMPTS)
    lens = xr.Dataset(
        {name: noisy(curves[name], "prompt", PROMPTS) for name in ("answer_prob", "entropy")}
        | {
            "correct": ("prompt", prompts < answered),
            "wording": ("prompt", prompts // 3),
            "kind": ("prompt", np.where(prompts < 15, "capitals", "sums")),
            "prompt_text": ("prompt", [f"prompt {number}" for number in prompts]),
        },
        {"depth": read.depth},
    )
    return {"stream": read.assign_attrs(narrowest_depth=1), "lens": lens}


def _found(curves: Mapping[str, Any], seed: int) -> dict[str, Finding]:
    return analysed("stream", quick_plan("stream", seed), planted(curves, seed))


def _gpt2(seed: int) -> dict[str, Finding]:
    """No claim that is textbook reads the lens's prompts, so none counts as answered."""
    plan = quick_plan("stream", seed)
    read = catalogue.find("stream").capture(
        real_model("openai-community/gpt2"), Setup(plan.studies["stream"])
    )
    return analysed("stream", plan, planted(FEATURELESS, seed, answered=0) | {"stream": read})


WORLDS = [
    World(
        "mechanism",
        "a wide stream in which 2% of the tokens are further anchors, with a block that has no heads",
        partial(_found, STRUCTURED),
        dict.fromkeys(_CLAIMS, "supported"),
    ),
    World(
        "mechanism",
        "a last block that shrinks the anchor, and raises the answers",
        partial(_found, STRUCTURED | {"answer_prob": [0.1] * 7 + [0.67, 0.78]}),
        {"stream.editor.norm": "supported", "stream.editor.answers": "refuted"},
    ),
    World(
        "impostor",
        "a middle block that turns most, a brief anchor, sinks elsewhere, an early fall, and few directions",
        partial(_found, _IMPOSTOR),
        dict.fromkeys(_CLAIMS, "refuted"),
    ),
    World("source", "Qwen3-1.7B's stream", partial(_found, _SOURCE), dict.fromkeys(_CLAIMS, "supported")),
    World(
        "textbook",
        "gpt2's first token",
        _gpt2,
        dict.fromkeys(
            ["stream.first_block", "stream.anchor", "stream.sink", "stream.editor.norm"], "supported"
        ),
        runs=3,
        slow=True,
    ),
]
