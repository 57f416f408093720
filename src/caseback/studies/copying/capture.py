"""Scores every head on repeated random tokens, and ablates the strongest and random sets of as many."""

import math
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import xarray as xr

from caseback.methods.ablate import ablate
from caseback.methods.attention import attention_patterns, head_scores, repeated_tokens
from caseback.methods.scored import predicting
from caseback.model.model import Model
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.studies.copying.design import Settings
from caseback.studies.ordinary import ordinary_windows
from caseback.trials import Prompt

SCORES = ("induction", "previous_token")
POOL = 30_000  # Windows are drawn from this many tokens, so that they are not all of one passage.
SHORTEST_EXAMPLE = 4
PROMPTS_IN_A_PART = 5  # Each part takes the means again, so smaller ones would cost more.
SLOWDOWN = Slowdown(batched=1, reference=1.4)


def cost(setup: Setup, shape: Shape) -> float:
    """The work of `capture`, in tokens through the whole stack."""
    settings = setup.settings_as(Settings)
    scored = 1 + shape.unembedding  # the cost of a token whose prediction is read
    text = settings.windows * settings.window
    ablated = settings.sequences * (settings.length + settings.scored * scored) + text * scored
    means = 2 * settings.length * settings.choosing + text
    return cost_twin(setup, shape) + means + (settings.random_sets + 2) * ablated


def cost_twin(setup: Setup, shape: Shape) -> float:
    """The work of `capture_twin`, which ablates nothing."""
    settings = setup.settings_as(Settings)
    return 2 * settings.length * (settings.choosing + settings.sequences * (2 + shape.unembedding))


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """Losses in nats, each head's scores [sequence, block, head], and losses without each set of heads."""
    choosing, tested = _sequences(model, setup)
    result = setup.parts.one(partial(_readings, model, choosing, tested))
    if "induction" not in result:
        return result
    result.update(_example(model, setup, result.sizes["block"] * model.heads))
    sets = _sets(result.induction_choosing.mean("chooser"), setup)
    if not (len(sets) and model.network.levels("head")):
        return result
    _, second = _places(model, tested)
    scored = second[: setup.settings_as(Settings).scored]
    prose, reference = _ordinary(model, setup)

    def without_sets(prompts: list[Prompt], **options: Any) -> xr.Dataset:
        def ablated(some: list[Prompt]) -> xr.Dataset:
            return ablate(model, some, sets=sets, **options)[["loss", "baseline"]]

        return setup.parts.along("prompt", ablated, prompts, PROMPTS_IN_A_PART, fewest=PROMPTS_IN_A_PART)

    repeats = without_sets(tested, reference=choosing, scored=scored)
    ordinary = without_sets(prose, reference=reference)
    result.update(prompt_variables(prose, "window") | prompt_variables(reference, "reference"))
    return result.assign(
        heads=(("set", "member", "place"), sets),
        repeat_loss=(("sequence", "set"), repeats.loss.values),
        repeat_baseline=("sequence", repeats.baseline.values),
        text_loss=(("window", "set"), ordinary.loss.values),
        text_baseline=("window", ordinary.baseline.values),
    ).assign_attrs(scored=len(scored))


def capture_twin(model: Model, setup: Setup) -> xr.Dataset:
    """The losses and the heads' scores, on the same sequences. Only the descriptive claims use the twin."""
    return _readings(model, *_sequences(model, setup))


def _sequences(model: Model, setup: Setup) -> tuple[list[Prompt], list[Prompt]]:
    """Those on which heads are chosen, and those on which they are scored."""
    settings = setup.settings_as(Settings)
    return (
        repeated_tokens(model, settings.choosing, settings.length, setup.rng("choosing")),
        repeated_tokens(model, settings.sequences, settings.length, setup.rng("sequences")),
    )


def _places(model: Model, sequences: list[Prompt]) -> tuple[list[int], list[int]]:
    """The scored positions of each pass. Neither can foresee its own first token, so that is left out."""
    start, end = len(model.tokens.start), len(sequences[0].ids)
    middle = (start + end) // 2
    return list(range(start + 1, middle)), list(range(middle + 1, end))


def _readings(model: Model, choosing: list[Prompt], tested: list[Prompt]) -> xr.Dataset:
    first, second = _places(model, tested)
    losses = [-logprobs for (logprobs,) in model.run(predicting(prompt, first + second) for prompt in tested)]
    result = xr.Dataset(
        {"token_loss": (("sequence", "pass", "offset"), np.reshape(losses, (len(tested), 2, -1)))}
        | prompt_variables(tested, "sequence")
        | prompt_variables(choosing, "chooser"),
        {"offset": range(1, len(first) + 1)},
    )
    if model.network.levels("pattern"):
        for dim, prompts, suffix in (("chooser", choosing, "_choosing"), ("sequence", tested, "")):
            scores = head_scores(model, prompts).drop_vars("prompt").rename(prompt=dim)
            result.update({name + suffix: scores[name] for name in SCORES})
    return result


def _sets(induction: xr.DataArray, setup: Setup) -> np.ndarray:
    """[set, member, (block, head)]: the top heads, then random sets of as many, if there are enough heads.

    They are drawn from all the heads. Sets of the others would overlap each other and never the top set,
    which would then stand out by chance too often.
    """
    settings = setup.settings_as(Settings)
    ranked = np.array(induction.to_series().sort_values(ascending=False, kind="stable").index.tolist())
    count = max(round(settings.top_share * len(ranked)), settings.top_least)
    if len(ranked) <= 2 * count:
        return np.empty((0, count, 2), dtype=int)
    rng = setup.rng("sets")
    drawn = [rng.choice(ranked, count, replace=False) for _ in range(settings.random_sets)]
    return np.array([ranked[:count], *drawn])


def _ordinary(model: Model, setup: Setup) -> tuple[list[Prompt], list[Prompt]]:
    """Windows to score, and others for the means. A text of a single window serves for both."""
    settings = setup.settings_as(Settings)
    length, count = settings.window, settings.windows
    length = min(length, model.network.context or length)
    stream = ordinary_windows(model, setup, length)
    pool = list(islice(stream, max(POOL // length, 2 * count)))
    drawn = [pool[index] for index in setup.rng("windows").permutation(len(pool))[: 2 * count]]
    return drawn[::2], drawn[1::2] or drawn


def _example(model: Model, setup: Setup, heads: int) -> xr.Dataset:
    settings = setup.settings_as(Settings)
    # A run of n tokens, given twice, has about 2n² weights that are not masked.
    fitting = max(math.isqrt(settings.pattern_cells // (2 * heads)), SHORTEST_EXAMPLE)
    example = repeated_tokens(model, 1, min(settings.pattern_length, fitting), setup.rng("example"))
    (pattern,) = attention_patterns(model, example)
    weights = {
        "pattern": (pattern.dims, pattern.values.astype(np.float16)),
        "key_token": ("key", pattern.key_token.values),
    }
    return xr.Dataset(prompt_variables(example, "example") | weights)
