"""The states of words in neutral sentences, and the sets of words that a vocabulary suggests."""

import re
from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch

from caseback.errors import CasebackError, NotFiniteError
from caseback.maths import neighbourhoods
from caseback.model.model import Model
from caseback.trials import Activation, Prompt, Site, Trial

# No word is a first token, whose state is unlike any other.
CARRIERS = (
    "The next word is {}",
    "She wrote down {}",
    "They were talking about {}",
    "My notes only say {}",
    "He asked me about {}",
    "Then I thought of {}",
)
_WHOLE_WORD = re.compile(r" [^\W_]+")
_SIZES = range(6, 41)
_STEM = 3  # letters


def filled(model: Model, carrier: str, word: str) -> tuple[Prompt, int]:
    """`carrier` with `word` in place of its `{}`, and the position of the word's last token."""
    if not isinstance(carrier, str) or carrier.count("{}") != 1:
        raise CasebackError(f"{carrier!r:.60} must be text with one {{}} for the word, as in 'I said {{}}'.")
    before, _, after = carrier.partition("{}")
    prompt = model.prompt(before + word + after, {"word": (len(before), len(before + word))})
    return prompt, prompt.locate("word")[-1]


def halves(model: Model, words: Sequence[str], carriers: Sequence[str], depths: Sequence[int]) -> np.ndarray:
    """[half, word, depth, width]: each word's mean state over every other carrier."""
    placed = [filled(model, carrier, word) for carrier in carriers for word in words]
    if not all(position for _, position in placed):
        raise CasebackError(
            "A word is a first token, whose state is unlike any other. Put text before the {}."
        )
    if len({prompt.ids for prompt, _ in placed}) < len(placed):
        raise CasebackError(
            "This tokenizer gives two of the words, or of the carriers, the same tokens. Drop one."
        )
    trials = [
        Trial(prompt, [Activation(Site("state", d), [position]) for d in depths])
        for prompt, position in placed
    ]
    means = np.zeros((2, len(words), len(depths), model.network.place(Site("state", 0)).size), np.float32)
    for index, held in enumerate(model.run(trials)):
        carrier, word = divmod(index, len(words))
        means[carrier % 2, word] += np.concatenate(held) / len(carriers[carrier % 2 :: 2])
    if not np.isfinite(means).all():
        raise NotFiniteError("The model's states hold an infinity or a NaN. Load it in float32.")
    return means


def proposals(model: Model, words: int, sets: int, rng: np.random.Generator) -> list[list[str]]:
    """Up to so many `sets` among the vocabulary's first `words` whole words, whose embeddings lie close."""
    model.keep_up()
    embed = model.network.module.get_input_embeddings()
    known = range(min(len(model.tokens.tokenizer), len(embed.weight)))
    whole = ((token, text[1:]) for token in known if _WHOLE_WORD.fullmatch(text := model.tokens.label(token)))
    texts = dict(islice(whole, words))
    if not texts:
        return []
    with torch.no_grad():
        vectors = embed(model.network.row(list(texts)))[0].float().cpu().numpy()
    names = np.array(list(texts.values()))
    tight = (_in_one_case(names[rows].tolist()) for rows in neighbourhoods.tight_sets(vectors, _SIZES, rng))
    # A line has no direction but that of its words as given, so numerals are given in rising order.
    return [
        sorted(members, key=int) if "".join(members).isdecimal() else members
        for members in islice(filter(_has_several_stems, tight), sets)
    ]


def _in_one_case(words: list[str]) -> list[str]:
    """Of "third" and "Third", the one that comes first in the vocabulary."""
    first: dict[str, str] = {}
    for word in words:
        first.setdefault(word.casefold(), word)
    return list(first.values())


def _has_several_stems(words: list[str]) -> bool:
    """Most tight sets are the forms of one verb, and each would use up a share of the false discoveries."""
    stems = {word if word.isdigit() else word.casefold()[:_STEM] for word in words}
    return len(stems) >= _SIZES.start
