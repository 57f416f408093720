"""A tiny model in which one head reads one direction, and a task that it does through those alone."""

import string
from functools import cache

import numpy as np
import tiny
import torch

import caseback

BLOCK, HEAD, HEADS, SIZE = 3, 5, 16, 4
ANSWERS = " Paris", " Tokyo"
STARTS, END = "#$%&", "="


@cache
def planted():
    """The model, and the direction [width] that its one working head reads."""
    network = tiny.network("llama", num_attention_heads=HEADS, num_key_value_heads=HEADS, head_dim=SIZE)
    direction = torch.randn(network.config.hidden_size, generator=torch.Generator().manual_seed(0))
    first, second = (network.lm_head.weight[tiny.tokenizer().encode(answer)[0]] for answer in ANSWERS)
    with torch.no_grad():
        # The direction is blind to the tokens that a pair's prompts share.
        shared = network.model.embed_tokens.weight[tiny.tokenizer().convert_tokens_to_ids([*STARTS, END])]
        direction -= shared.pinverse() @ shared @ direction
        for block in network.model.layers:
            block.self_attn.o_proj.weight.mul_(0.001)
            block.mlp.down_proj.weight.mul_(0.001)
        attention = network.model.layers[BLOCK].self_attn
        attention.q_proj.weight.zero_()  # It attends evenly.
        attention.v_proj.weight[HEAD * SIZE] = direction
        attention.o_proj.weight[:, HEAD * SIZE] = 0.2 * (first - second)
    return caseback.load(network, tiny.tokenizer()), (direction / direction.norm()).numpy()


@cache
def pairs():
    """As a plan writes them. The prompts differ in one token, and the model gives each its own answer."""
    model, _ = planted()
    written = []
    for start in STARTS:
        prompts = [f"{start}{character}{END}" for character in string.ascii_letters + string.digits]
        scores = model.score(prompts, ANSWERS[0]).values - model.score(prompts, ANSWERS[1]).values
        order = np.argsort(scores)
        for turn, (low, high) in enumerate(zip(order, order[::-1], strict=True)):
            if scores[low] < 0 < scores[high]:
                pair = caseback.Pair(prompts[high], prompts[low], *ANSWERS, verbatim=True)
                fields = vars(pair.reversed() if turn % 2 else pair)
                written.append({name: value for name, value in fields.items() if name != "suffix"})
    return written


def plan(**trace):
    """A plan whose one task is the planted one."""
    tasks = dict.fromkeys(("indirect_objects", "greater_than", "agreement"), False) | {
        "own": {"pairs": pairs()}
    }
    settings = {"head_share": 1 / 64, "draws": 39, "mapped": 4, "confirmed": 2, "pairs": 20}
    return {"trace": {"tasks": tasks, "settings": settings, **trace}}
