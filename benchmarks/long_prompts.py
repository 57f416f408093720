"""Long prompts, against the reference engine: one by itself, and a sweep at the end of another."""

from functools import partial
from itertools import islice

import numpy as np

import caseback
from benchmarks.hybrids import after
from benchmarks.sweeps import capital_pairs
from benchmarks.timing import compare
from caseback.inputs.text import DEFAULT_TEXT, windows

NAME = "HuggingFaceTB/SmolLM2-135M"
LONGEST, SHOTS = 8000, 2000


def last_state(model, prompt):
    """Scaled, since the comparison's tolerance is absolute."""
    state = model.states([prompt]).values[0, -1]
    return state / np.abs(state).max()


def examples(model):
    """Lines that name a capital, about `SHOTS` tokens of them."""
    lines = "".join(f"{pair.source}{pair.source_answer}.\n" for pair in capital_pairs())
    return lines * round(SHOTS / len(model.tokens.encode(lines)))


def at_the_end(model, pairs):
    return caseback.patch(model, pairs, position=-1, blocks=range(1, model.blocks, 3)).logit_diff.values


def main(rounds=3):
    fast = caseback.load(NAME)
    reference = caseback.load(fast.network.module, tokenizer=fast.tokens.tokenizer, engine="reference")
    (prompt,) = islice(windows(DEFAULT_TEXT, fast.tokens.encode, LONGEST, fast.tokens.start), 1)
    title = f"the last state of {LONGEST:,} tokens, {NAME}"
    compare(title, partial(last_state, reference, prompt), partial(last_state, fast, prompt), 1, rounds)
    # The reference engine runs the whole prompt for each patch, so a larger sweep would only raise the ratio.
    pairs = after(examples(fast), capital_pairs()[:1])
    title = f"every third block at the end of {len(fast.prompt(pairs[0].source).ids):,} tokens, {NAME}"
    compare(title, partial(at_the_end, reference, pairs), partial(at_the_end, fast, pairs), 5, rounds)
