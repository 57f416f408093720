"""Rings, lines and scales with the nuisances of real words, and what only resembles them."""

import calendar
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from tokenizers import ByteLevelBPETokenizer, Tokenizer
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

import caseback
from calibration import planted_shapes as planted
from calibration.known import World
from calibration.running import analysed, quick_plan, ran, real_model
from caseback.claims.findings import Finding
from caseback.maths import shapes
from caseback.studies.shapes.capture import packed

Maker = Callable[[np.random.Generator], np.ndarray]
NOISE = 0.25  # of each word's own, as a share of the shape's spread
DAYS, MONTHS = list(calendar.day_name), list(calendar.month_name)[1:]
ORDER, RING, VALUES = "shapes.order.words", "shapes.ring.words", "shapes.values.words"
FOUND, USED = "shapes.found.vocabulary", "shapes.used.successors"


def _words(count: int) -> list[str]:
    return [f"word{number}" for number in range(count)]


def _given(make: Maker, seed: int, valued: bool = False) -> dict[str, Finding]:
    rng = np.random.default_rng(seed)
    grams = shapes.grams_of(planted.states(make(rng), NOISE, rng))
    words, table = _words(grams.shape[-1]), "scales" if valued else "sets"
    entry = {"words": words} | ({"values": [[n + 1] for n in range(len(words))]} if valued else {})
    plan = quick_plan("shapes", seed, {"shapes": {table: {"words": entry}}})
    return analysed("shapes", plan, {"shapes": packed([(table, "words", words)], [grams], 3)})


def _searched(first: Maker, seed: int) -> dict[str, Finding]:
    """Among four sets that have no order."""
    rng = np.random.default_rng(seed)
    places = [first(rng), planted.kinds(8, rng), *(planted.cloud(count, rng) for count in (6, 8, 9))]
    grams = [shapes.grams_of(planted.states(rng.permutation(one), NOISE, rng)) for one in places]
    sets = [("searches", "vocabulary", _words(len(one))) for one in places]
    return analysed("shapes", quick_plan("shapes", seed), {"shapes": packed(sets, grams, 3)})


def _week(reads_ring: bool, rng: np.random.Generator) -> caseback.Model:
    """A day's embedding is its place on a ring and a vector of its own. The output names the next day."""
    backend = ByteLevelBPETokenizer()
    backend.train_from_iterator([" ".join(["", *DAYS])], min_frequency=1, show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_str(backend.to_str()))
    tokens = [tokenizer.encode(f" {day}")[0] for day in DAYS]
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(int(rng.integers(1 << 30)))
        network = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **sizes)).eval()
    axes = np.linalg.qr(rng.normal(size=(32, 32)))[0]
    ring, identity = planted.arc(7) @ axes[:2], axes[2:9]
    network.model.embed_tokens.weight.data[tokens] = torch.from_numpy(ring + 0.7 * identity + axes[9]).float()
    network.lm_head.weight.data[tokens] = torch.from_numpy(
        np.roll(ring if reads_ring else identity, 1, axis=0) / 2
    ).float()
    return caseback.load(network, tokenizer)


def _moved(reads_ring: bool, seed: int) -> dict[str, Finding]:
    uses, carriers = {"successors": {"prompts": ["After {}"]}}, ["In {}", "Since {}"]
    changes = {"sets": {"words": {"words": DAYS}}, "uses": uses, "carriers": carriers}
    model = _week(reads_ring, np.random.default_rng(seed))
    return ran(model, quick_plan("shapes", seed, {"shapes": changes}))


def _months(name: str, seed: int) -> dict[str, Finding]:
    changes = {"sets": {"words": {"words": MONTHS}}, "searches": {"vocabulary": {"words": 1}}}
    return ran(real_model(name), quick_plan("shapes", seed, {"shapes": changes}))


WORLDS = [
    World(
        "mechanism",
        "a week whose weekend stands apart",
        partial(_given, lambda rng: planted.with_a_pair(planted.arc(7), 1)),
        {ORDER: "supported", RING: "supported"},
    ),
    World(
        "mechanism",
        "a year that is wound through many dimensions",
        partial(_given, lambda rng: planted.levelled(planted.arc(12))),
        {ORDER: "supported", RING: "supported"},
    ),
    World(
        "impostor",
        "a horseshoe of 270°, which has an order and does not close",
        partial(_given, lambda rng: planted.levelled(planted.arc(9, 270))),
        {RING: "not supported"},
    ),
    World(
        "impostor",
        "a straight line",
        partial(_given, lambda rng: planted.arc(10, 1)),
        {ORDER: "supported", RING: "refuted"},
    ),
    World(
        "impostor",
        "kinds of thing, which can be laid out in a row",
        partial(_given, partial(planted.kinds, 10)),
        {ORDER: "not supported", RING: "untestable"},
    ),
    World(
        "mechanism",
        "a helix of the values",
        partial(_given, lambda rng: planted.helix(np.arange(1.0, 17), 5), valued=True),
        {VALUES: "supported"},
        slow=True,
    ),
    World(
        "impostor",
        "clusters that the values know nothing of",
        partial(_given, partial(planted.kinds, 16), valued=True),
        {VALUES: "not supported"},
        slow=True,
    ),
    World(
        "mechanism",
        "one ring among sets with no order",
        partial(_searched, lambda rng: planted.arc(9)),
        {FOUND: "supported"},
        slow=True,
    ),
    World(
        "impostor",
        "tight sets, none with an order",
        partial(_searched, partial(planted.cloud, 7)),
        {FOUND: "not supported"},
    ),
    World(
        "mechanism",
        "an output that reads the day off its ring",
        partial(_moved, True),
        {RING: "supported", USED: "supported"},
        slow=True,
    ),
    World(
        "impostor",
        "a ring that nothing reads, beside an output that looks the day up",
        partial(_moved, False),
        {RING: "supported", USED: "not supported"},
        slow=True,
    ),
    World(
        "textbook",
        "the months of gpt2",
        partial(_months, "openai-community/gpt2"),
        {ORDER: "supported", RING: "supported"},
        runs=3,
        slow=True,
    ),
    World(
        "textbook",
        "the months of pythia-160m",
        partial(_months, "EleutherAI/pythia-160m"),
        {ORDER: "supported"},
        runs=3,
        slow=True,
    ),
]
