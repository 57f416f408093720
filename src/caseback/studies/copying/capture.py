"""Scores every head on repeated random tokens, and ablates the strongest and random sets of as many."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import xarray as xr

from caseback.errors import UnsupportedError
from caseback.methods.attention import attention_patterns, pattern_scores, repeated_tokens
from caseback.methods.scored import predicting
from caseback.model.model import Model
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.studies.copying import ablations
from caseback.studies.copying.design import Settings, head_sets
from caseback.studies.ordinary import ordinary_windows
from caseback.trials import Pattern, Prompt, Trial

SCORES = ("induction", "previous_token")
POOL = 30_000  # Windows are drawn from this many tokens, so that they are not all of one passage.
SHORTEST_EXAMPLE = 4
ABLATED_SHARE = 0.6  # of the stack lies above the lowest ablated head, in gpt2, Pythia and SmolLM2
SLOWDOWN = Slowdown(batched=2.3, reference=2.5)


def cost(setup: Setup, shape: Shape) -> float:
    """The work of `capture`, in tokens through the whole stack."""
    settings = setup.settings_as(Settings)
    # A token whose prediction is read costs an unembedding too.
    intact, ablated = 1 + shape.unembedding, ABLATED_SHARE + shape.unembedding
    readings = 2 * settings.length * (2 * settings.choosing + settings.sequences * intact)
    second = min(settings.scored, settings.length) * (intact + (settings.random_sets + 1) * ablated)
    text = settings.window * (settings.reference_windows + settings.windows * (intact + 2 * ablated))
    return readings + 2 * settings.pattern_length + settings.sequences * (settings.length + second) + text


def cost_twin(setup: Setup, shape: Shape) -> float:
    """The work of `capture_twin`."""
    return 2 * setup.settings_as(Settings).length * (2 + shape.unembedding)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """Losses in nats, each head's scores [sequence, block, head], and losses without each set of heads."""
    settings, (choosing, tested) = setup.settings_as(Settings), _sequences(model, setup)
    result = setup.parts.one(partial(_readings, model, choosing, tested))
    if "induction" not in result:
        return result
    result.update(_example(model, setup, result.sizes["block"] * model.heads))
    induction, previous = (result[f"{name}_choosing"].mean("chooser") for name in SCORES)
    sets = head_sets(induction, previous, settings, setup.rng("sets"))
    if not (len(sets) and model.network.levels("head")):
        return result
    scored = _places(model, tested)[1][: settings.scored]
    prose, reference = _ordinary(model, setup)
    own_set = 1 + np.arange(len(prose)) % settings.random_sets
    repeats = ablations.on_repeats(model, setup.parts, sets, tested, scored, choosing)
    ordinary = ablations.on_text(model, setup.parts, sets, prose, own_set, reference)
    result.update(prompt_variables(prose, "window") | prompt_variables(reference, "reference"))
    return result.assign(
        heads=(("set", "member", "place"), sets),
        repeat_baseline=("sequence", repeats[:, 0]),
        repeat_loss=(("sequence", "set"), repeats[:, 1:]),
        text_baseline=("window", ordinary[:, 0]),
        text_top=("window", ordinary[:, 1]),
        text_random=("window", ordinary[:, 2]),
        text_set=("window", own_set),
    ).assign_attrs(scored=len(scored))


def capture_twin(model: Model, setup: Setup) -> xr.Dataset:
    """The losses and the heads' scores, on the first sequence of each sort. No verdict rests on them."""
    choosing, tested = _sequences(model, setup)
    return _readings(model, choosing[:1], tested[:1])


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
    """One pass over a sequence gives its losses and its heads' scores."""
    (first, second), blocks = _places(model, tested), model.network.levels("pattern")
    patterns = [Pattern(block) for block in blocks]
    losses, scores = [], []
    for prompt in tested:  # One at a time, since a batch of patterns can fill the memory.
        trial = predicting(prompt, first + second)
        ((logprobs, *weights),) = model.run([replace(trial, reads=[*trial.reads, *patterns])])
        losses.append(-logprobs)
        scores += [_scores(weights, prompt)] if blocks else []
    result = xr.Dataset(
        {"token_loss": (("sequence", "pass", "offset"), np.reshape(losses, (len(tested), 2, -1)))}
        | prompt_variables(tested, "sequence")
        | prompt_variables(choosing, "chooser"),
        {"offset": range(1, len(first) + 1)},
    )
    if not blocks:
        return result
    chosen = [_scores(weights, p) for p in choosing for weights in model.run([Trial(p, patterns)])]
    for dim, rows, suffix in (("chooser", chosen, "_choosing"), ("sequence", scores, "")):
        result.update(
            {name + suffix: ((dim, "block", "head"), [row[name] for row in rows]) for name in SCORES}
        )
    return result.assign_coords(block=blocks, head=range(model.heads))


def _scores(weights: Sequence[np.ndarray], prompt: Prompt) -> dict[str, np.ndarray]:
    if len({len(of_block) for of_block in weights}) > 1:
        raise UnsupportedError(
            "This model's blocks differ in their number of heads, so they cannot be ranked."
        )
    return pattern_scores(np.stack(weights), prompt.ids)


def _ordinary(model: Model, setup: Setup) -> tuple[list[Prompt], list[Prompt]]:
    """Windows to score, and others for the means. A text of a single window serves for both."""
    settings = setup.settings_as(Settings)
    length = min(settings.window, model.network.context or settings.window)
    wanted = settings.windows + settings.reference_windows
    pool = list(islice(ordinary_windows(model, setup, length), max(POOL // length, wanted)))
    drawn = [pool[index] for index in setup.rng("windows").permutation(len(pool))[:wanted]]
    apart = min(settings.reference_windows, len(drawn) // 2)
    return drawn[apart : apart + settings.windows], drawn[:apart] or drawn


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
