"""A tiny model whose weights are set by hand, so that five known edges carry one task.

The task is to tell a month of the first half of the year from one of the second. Every other weight is faint
noise, so that no edge is exactly idle.
"""

from itertools import product

import tiny
import torch

import caseback

EDGES = ["input->a0.h1<v>", "a0.h1->m1", "m1->a2.h3<v>", "m1->logits", "a2.h3->logits"]
EARLY = ["January", "February", "March", "April", "May", "June"]
LATE = ["July", "August", "September", "October", "November", "December"]
PAIRS = [
    {
        "source": f"It is {day} {early} in {place} now",
        "target": f"It is {day} {late} in {place} now",
        "source_answer": "Paris",
        "target_answer": "Tokyo",
    }
    for day, place, (early, late) in product(
        ("Monday", "Tuesday", "Friday", "Sunday"), ("France", "Japan"), zip(EARLY, LATE, strict=True)
    )
]
# Coordinates of the residual stream. The first is large and constant, so the norms are nearly linear.
CONSTANT, HALF, MOVED, COMPUTED, MOVED_AGAIN, UNREAD = range(6)
HEAD_WIDTH = 8


def network():
    made = tiny.network("llama", num_key_value_heads=4, initializer_range=0.02, tie_word_embeddings=False)
    blocks, encode = made.model.layers, tiny.tokenizer().encode

    def token(word):
        (id,) = encode(f" {word}", add_special_tokens=False)
        return id

    def head(block, number, reads, writes, gain):
        """Its attention is even, so it spreads what it reads over the later positions."""
        attention = blocks[block].self_attn
        attention.v_proj.weight[number * HEAD_WIDTH, reads] = 1
        attention.o_proj.weight[writes, number * HEAD_WIDTH] = gain

    with torch.no_grad():
        embedding = made.model.embed_tokens.weight
        embedding[:, CONSTANT] = 32**0.5 * 4  # The norms then divide by about 4.
        embedding[[token(month) for month in EARLY], HALF] = 1
        embedding[[token(month) for month in LATE], HALF] = -1
        head(0, 1, reads=HALF, writes=MOVED, gain=20)
        mlp = blocks[1].mlp
        mlp.gate_proj.weight[0, CONSTANT] = mlp.up_proj.weight[0, MOVED] = mlp.down_proj.weight[
            COMPUTED, 0
        ] = 1
        head(2, 3, reads=COMPUTED, writes=MOVED_AGAIN, gain=6)
        head(1, 0, reads=HALF, writes=UNREAD, gain=20)  # a decoy, which carries the month to no reader
        for word, sign in (("Paris", 1), ("Tokyo", -1)):
            made.lm_head.weight[token(word), [COMPUTED, MOVED_AGAIN]] = 4.0 * sign
    return made


def model():
    return caseback.load(network(), tokenizer=tiny.tokenizer())
