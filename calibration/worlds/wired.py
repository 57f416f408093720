"""Tiny models whose weights are set by hand. Every other weight is faint noise, so that nothing is idle.

Their task is to tell a month of the first half of the year from one of the second.
"""

import string
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from typing import Any

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

import caseback
from calibration.running import quick_plan, ran
from caseback.claims.findings import Finding
from caseback.model.model import Model

EARLY = ["January", "February", "March", "April", "May", "June"]
LATE = ["July", "August", "September", "October", "November", "December"]
DAYS, PLACES = ("Monday", "Tuesday", "Friday", "Sunday"), ("France", "Japan")
ANSWERS, OTHER_ANSWERS = ("Paris", "Tokyo"), ("Madrid", "Washington")
EDGES = ["input->a0.h1<v>", "a0.h1->m1", "m1->a2.h3<v>", "m1->logits", "a2.h3->logits"]
# Coordinates of the residual stream. The first is large and constant, so the norms are nearly linear.
CONSTANT, HALF, MOVED, COMPUTED, MOVED_AGAIN, UNREAD, PLACE, PLACE_MOVED = range(8)


def pair(source: str, target: str, answers: Sequence[str] = ANSWERS) -> dict[str, str]:
    """As a plan writes it."""
    return {"source": source, "target": target, "source_answer": answers[0], "target_answer": answers[1]}


PAIRS = [
    pair(*(f"It is {day} {month} in {place} now" for month in months))
    for day, place, months in product(DAYS, PLACES, zip(EARLY, LATE, strict=True))
]
# Another task: to tell the two places apart.
OTHER_PAIRS = [
    pair(*(f"It is Monday {month} in {place} now" for place in PLACES), OTHER_ANSWERS)
    for month in EARLY + LATE
]


@cache
def tokenizer() -> PreTrainedTokenizerFast:
    """It has a token for each word of these tasks, and for each letter as a word."""
    words = ["It is in now later", *EARLY, *LATE, *DAYS, *PLACES, *ANSWERS, *OTHER_ANSWERS]
    backend = ByteLevelBPETokenizer()
    text = " ".join([*words, *string.ascii_letters])
    backend.train_from_iterator([text], 700, 1, show_progress=False, special_tokens=["<|endoftext|>"])
    return PreTrainedTokenizerFast(tokenizer_object=backend._tokenizer, eos_token="<|endoftext|>")


def llama(seed: int, heads: int = 4, spread: float = 0.02, **changes: Any) -> LlamaForCausalLM:
    """Random weights with a standard deviation of `spread`."""
    sizes = {"hidden_size": 32, "num_hidden_layers": 4, "intermediate_size": 48, "head_dim": 4}
    config = LlamaConfig(
        **sizes | changes, vocab_size=len(tokenizer()), num_attention_heads=heads, initializer_range=spread
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return LlamaForCausalLM(config).eval()


@dataclass
class Wiring:
    """Sets the weights of a Llama `network`. Each method returns the wiring, so that calls chain."""

    network: Any
    tokenizer: Any = field(default_factory=tokenizer)

    def __post_init__(self) -> None:
        self.embedding = self.network.model.embed_tokens.weight.data
        self.embedding[:, CONSTANT] = 32**0.5 * 4  # The norms then divide by about 4.
        self.feature(HALF, EARLY, LATE)

    def token(self, word: str) -> int:
        """The id of a word after a space."""
        (id,) = self.tokenizer.encode(f" {word}", add_special_tokens=False)
        return id

    def feature(self, coordinate: int, high: Iterable[str], low: Iterable[str]) -> "Wiring":
        """These words are embedded at 1 and at −1."""
        for words, sign in ((high, 1), (low, -1)):
            self.embedding[list(map(self.token, words)), coordinate] = sign
        return self

    def head(self, block: int, number: int, reads: int, writes: int, gain: float, slot: int = 0) -> "Wiring":
        """Its attention is even, so it spreads what it reads over the later positions."""
        attention = self.network.model.layers[block].self_attn
        place = number * attention.head_dim + slot
        _read(attention.v_proj.weight.data[place], reads, 1)
        attention.o_proj.weight.data[writes, place] = gain
        return self

    def neuron(self, block: int, number: int, reads: int, writes: int, gain: float = 1) -> "Wiring":
        """Its gate is always open."""
        mlp = self.network.model.layers[block].mlp
        _read(mlp.gate_proj.weight.data[number], CONSTANT, 1)
        _read(mlp.up_proj.weight.data[number], reads, 1)
        mlp.down_proj.weight.data[writes, number] = gain
        return self

    def answer(self, coordinates: list[int], words: Sequence[str] = ANSWERS, gain: float = 4) -> "Wiring":
        """These coordinates speak for the first word, and against the second."""
        for word, sign in zip(words, (1, -1), strict=True):
            _read(self.network.lm_head.weight.data[self.token(word)], coordinates, gain * sign)
        return self

    def months(self) -> "Wiring":
        """The five EDGES carry the task. A decoy carries the month to no reader."""
        self.head(0, 1, HALF, MOVED, gain=20).neuron(1, 0, MOVED, COMPUTED)
        self.head(2, 3, COMPUTED, MOVED_AGAIN, gain=6).head(1, 0, HALF, UNREAD, gain=20)
        return self.answer([COMPUTED, MOVED_AGAIN])

    def places(self, block: int = 3, number: int = 0) -> "Wiring":
        """One head does the other task."""
        self.feature(PLACE, PLACES[:1], PLACES[1:]).head(block, number, PLACE, PLACE_MOVED, gain=20, slot=1)
        return self.answer([PLACE_MOVED], OTHER_ANSWERS)

    def sure(self) -> "Wiring":
        """With less noise and larger logits. The word "later" gives the answer through no head or neuron."""
        for weight in self.network.parameters():
            weight.data[weight.abs() < 0.2] *= 0.05
        unembedding = self.network.lm_head.weight.data.mul_(6)
        self.embedding[self.token("later"), -1] = unembedding[self.token(ANSWERS[0]), -1] = 6
        return self

    def model(self) -> Model:
        """The network, loaded."""
        return caseback.load(self.network, tokenizer=self.tokenizer)


def _read(row: torch.Tensor, coordinates: int | list[int], weight: float) -> None:
    row[CONSTANT] = 0  # Noise that read the constant would outweigh the month.
    row[coordinates] = weight


def tasked(
    wiring: Wiring, studies: str, seed: int, pairs: list[dict[str, str]] = PAIRS, **tables: Mapping[str, Any]
) -> dict[str, Finding]:
    """The findings of a quick run whose one task, "own", has these `pairs`. `tables` are by study."""
    tasks = dict.fromkeys(("indirect_objects", "greater_than", "agreement"), False) | {
        "own": {"pairs": pairs}
    }
    changes = {
        "trace": {"tasks": tasks, **tables.get("trace", {})},
        "circuit": {"other_task": {"pairs": OTHER_PAIRS}, **tables.get("circuit", {})},
    }
    return ran(wiring.model(), quick_plan(studies, seed, changes))
