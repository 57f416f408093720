"""What the lens reads in models with and without a placeholder, and with sudden and steady answers."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import xarray as xr

from calibration.known import World
from calibration.running import analysed, quick_plan, real_model
from caseback.claims.findings import Finding
from caseback.planning import catalogue
from caseback.store.setup import Setup
from caseback.studies.lens import design

DEPTHS, ARRIVAL, HELD = 29, 23, range(14, 23)
QUESTIONS = ("capitals", "currencies", "opposites", "past tenses")
BLANKS = (" ____", " ___", " ______")
CAPITALS, LISTS, SUDDEN = "lens.placeholder.capitals", "lens.placeholder.lists", "lens.sudden"


def planted(
    seed: int,
    holding: Mapping[str, Sequence[str]],
    rate: float = 0.95,
    in_text: float = 0.0064,
    scattered: bool = False,
    climb: int = 1,
    steady: int = 5,
    answered: float = 0.85,
) -> xr.Dataset:
    """A capture in which each kind of `holding` has one of those tokens on top, in a `rate` of its prompts.

    That is so at all the depths `HELD` or, if `scattered`, at one of them. Below them is what leads in real
    models and is no placeholder: an echo, the last token's usual sequel, a token that leads everywhere, and
    a word of the prompt. Answers take about `climb` blocks to rise, and `steady` states that many.
    """
    rng, setup = np.random.default_rng(seed), Setup(quick_plan("lens", seed).studies["lens"])
    items, settings = design.items(setup), setup.settings_as(design.Settings)
    words = np.array([f" w{number}" for number in range(300)], dtype=object)
    tops, endings = rng.choice(words, (2, len(items), DEPTHS))
    text = rng.choice(words, (settings.text_positions, DEPTHS))
    arrivals = ARRIVAL + rng.integers(2, size=len(items))
    for top, ending, item, arrival in zip(tops, endings, items, arrivals, strict=True):
        top[:7] = ending[:7] = [item.text[-1], *[" not"] * 3, *[" the"] * 3]
        top[8:13], top[arrival:] = max(item.text.split(), key=str.isalpha), item.answer
        if item.kind in holding and rng.random() < rate:
            top[rng.choice(HELD) if scattered else HELD] = rng.choice(holding[item.kind])
    text[:, 4:7] = " the"
    for token in dict.fromkeys(tokens[0] for tokens in holding.values()):
        text[rng.random(len(text)) < in_text, HELD.start : HELD.stop] = token

    def rising(blocks: int) -> tuple[tuple[str, str], np.ndarray]:
        left = arrivals[:, None] - np.arange(DEPTHS)
        lengths = blocks + rng.integers(2, size=(len(items), 1))
        return ("prompt", "depth"), np.select([left <= 0, left <= lengths], [0.8, 0.3], 0)

    listed = {"prompt_text": "text", "said": "answer"} | {
        n: n for n in ("kind", "wording", "answer", "chinese")
    }
    return xr.Dataset(
        {name: ("prompt", [getattr(item, field) for item in items]) for name, field in listed.items()}
        | {
            "correct": ("prompt", rng.random(len(items)) < answered),
            "slipped": ("prompt", np.zeros(len(items), dtype=bool)),
            "candidate": (("prompt", "depth", "rank"), tops[..., None]),
            "candidate_prob": (("prompt", "depth", "rank"), rng.uniform(0.85, 0.95, (*tops.shape, 1))),
            "answer_prob": rising(climb),
            "steady_prob": rising(steady),
            "ending_top": (("ending", "depth"), endings),
            "ordinary_top": (("position", "depth"), text),
        },
        {"depth": range(DEPTHS), "rank": [1], "window": range(settings.text_positions // settings.window)},
    )


def _found(seed: int, **world: Any) -> dict[str, Finding]:
    return analysed("lens", quick_plan("lens", seed), {"lens": planted(seed, **world)})


@cache
def _gpt2() -> xr.Dataset:
    """The capture draws nothing at random, so every seed shares it."""
    plan = quick_plan("lens", 0).studies["lens"]
    return catalogue.find("lens").capture(real_model("openai-community/gpt2"), Setup(plan))


WORLDS = [
    World(
        "mechanism",
        "“ etc” in most lists, above echoes and fillers, and then a sudden answer",
        partial(_found, holding={"lists": [" etc"]}),
        {LISTS: "supported", CAPITALS: "refuted", SUDDEN: "supported"},
    ),
    World(
        "impostor",
        "a blank that leads on ordinary text too, and an answer as sudden as a steady ramp",
        partial(_found, holding={"capitals": BLANKS}, in_text=0.5, steady=1),
        {CAPITALS: "not supported", SUDDEN: "not supported"},
    ),
    World(
        "impostor",
        "one answer guessed early for every prompt, and a slow climb",
        partial(_found, holding={"capitals": [" Paris"]}, climb=4, steady=8),
        {CAPITALS: "refuted", SUDDEN: "refuted"},
    ),
    World(
        "impostor",
        "a blank that flickers at another depth in each prompt",
        partial(_found, holding={"capitals": BLANKS}, scattered=True),
        {CAPITALS: "not supported"},
    ),
    World(
        "source",
        "a blank in questions, “ etc” in lists, a quotation mark, none in code, and a rise in 1 or 2 blocks",
        partial(
            _found,
            holding=dict.fromkeys(QUESTIONS, BLANKS) | {"lists": [" etc"], "quoted words": [" “"]},
            rate=1,
        ),
        dict.fromkeys([CAPITALS, LISTS, "lens.placeholder.quoted_words", SUDDEN], "supported")
        | {"lens.placeholder.code": "refuted"},
    ),
    World(
        "textbook",
        "gpt2's “ etc”",
        lambda seed: analysed("lens", quick_plan("lens", seed), {"lens": _gpt2()}),
        {LISTS: "supported", "lens.placeholder.sequences": "supported"},
        runs=3,
        slow=True,
    ),
]
