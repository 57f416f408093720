"""Where heads look: their patterns, and scores for the kinds of head that copying needs."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from caseback.errors import UnsupportedError
from caseback.model import arguments
from caseback.model.arguments import Prompts
from caseback.model.model import Model
from caseback.model.reading import tokenise
from caseback.model.ready import ready
from caseback.trials import Pattern, Prompt, Trial

SEQUENCES, LENGTH = 8, 48  # of the random tokens on which heads are scored by default


def attention_patterns(
    model: Model, prompts: Prompts, blocks: int | Iterable[int] | None = None
) -> xr.DataArray:
    """[prompt, block, head, query, key]: the weight that each position gives to itself and each earlier one.

    `query_token` and `key_token` label the positions. Shorter prompts are padded with NaN.
    """
    ready(model)
    tokenised = tokenise(model, prompts)
    levels = model.network.require("pattern")
    if blocks is not None:  # The engine says which of them has no attention.
        levels = arguments.levels(blocks, list(range(model.blocks)))
    lengths = [len(prompt.ids) for prompt in tokenised]
    longest, filled = max(lengths), len(levels) * model.heads * sum(length**2 for length in lengths)
    values = arguments.padded((len(tokenised), len(levels), model.heads, longest, longest), filled)
    tokens = np.full((len(tokenised), longest), "", dtype=object)
    for index, (prompt, length) in enumerate(zip(tokenised, lengths, strict=True)):
        values[index, :, :, :length, :length] = _pattern(model, prompt, levels)
        tokens[index, :length] = [model.tokens.label(token) for token in prompt.ids]
    coords = _axes(model, tokenised, levels) | {"query": range(longest), "key": range(longest)}
    labels = {f"{axis}_token": (("prompt", axis), tokens) for axis in ("query", "key")}
    return xr.DataArray(values, coords | labels, list(coords), name="attention")


def head_scores(model: Model, prompts: Prompts | None = None, *, seed: int = 0) -> xr.Dataset:
    """[prompt, block, head]: the mean weight that each head gives to four kinds of key.

    `induction`: the tokens just after earlier copies of the query's token. `duplicate_token`: those copies.
    `previous_token` and `first_token`: as named. Each is a mean over the queries that have such a key, and
    NaN for a prompt with none. By default the prompts are 8 runs of 48 random tokens, each given twice.
    """
    ready(model)
    levels = model.network.require("pattern")
    if prompts is None:
        prompts = repeated_tokens(
            model, SEQUENCES, LENGTH, np.random.default_rng(arguments.whole(seed, "seed", 0))
        )
    tokenised = tokenise(model, prompts)
    rows = [pattern_scores(_pattern(model, prompt, levels), prompt.ids) for prompt in tokenised]
    axes = _axes(model, tokenised, levels)
    return xr.Dataset({name: (list(axes), [row[name] for row in rows]) for name in rows[0]}, axes)


def pattern_scores(pattern: np.ndarray, ids: tuple[int, ...]) -> dict[str, np.ndarray]:
    """The scores of `head_scores`, each [...], from weights [..., query, key] on these tokens."""
    query, key = np.indices((len(ids), len(ids)))
    copies = np.equal.outer(ids, ids) & (key < query)
    targets = {
        "induction": np.roll(copies, 1, axis=1),
        "previous_token": key == query - 1,
        "duplicate_token": copies,
        "first_token": (key == 0) & (query > 0),
    }
    return {
        name: pattern[..., keys].sum(-1) / (int(keys.any(1).sum()) or np.nan)
        for name, keys in targets.items()
    }


def repeated_tokens(model: Model, count: int, length: int, rng: np.random.Generator) -> list[Prompt]:
    """`count` runs of `length` distinct random tokens, each given twice. A short context shortens them."""
    tokenizer, start, context = model.tokens.tokenizer, model.tokens.start, model.network.context
    ordinary = np.setdiff1d(
        np.arange(min(len(tokenizer), model.network.vocabulary)),
        [*tokenizer.added_tokens_decoder, *tokenizer.all_special_ids],
    )
    length = min(length, len(ordinary), (context - len(start)) // 2 if context else length)
    runs = [tuple(rng.choice(ordinary, length, replace=False).tolist()) for _ in range(count)]
    return [Prompt(model.tokens.text(run * 2), start + run * 2) for run in runs]


def _pattern(model: Model, prompt: Prompt, blocks: list[int]) -> np.ndarray:
    """[block, head, query, key]. One prompt at a time, since a batch of these can fill the memory."""
    (result,) = model.run([Trial(prompt, [Pattern(block) for block in blocks])])
    if len({len(weights) for weights in result}) > 1:
        raise UnsupportedError("This model's blocks differ in their number of heads. Read each with Pattern.")
    return np.stack(result)


def _axes(model: Model, prompts: list[Prompt], blocks: list[int]) -> dict:
    return {"prompt": [prompt.text for prompt in prompts], "block": blocks, "head": range(model.heads)}
