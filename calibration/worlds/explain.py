"""Worlds for the study explain, on a model that is wired by hand."""

from functools import partial

import caseback
from calibration.known import World
from calibration.running import quick_plan, ran
from calibration.worlds.wired import Wiring, llama, tokenizer
from caseback.claims.findings import Finding
from caseback.model.model import Model

PROMPT = "It is Monday March in France now"
ALIKE = ["It is Friday May in Japan now", "It is April now"]
SHORTCUT = "It is Monday in France later"
CLAIMS = ["explain.needed", "explain.predicts", "explain.general"]


def _explained(model: Model, seed: int, **question: object) -> dict[str, Finding]:
    return ran(model, quick_plan("explain", seed, {"explain": {"question": question}}))


def months(prompt: str, paraphrases: list[str], seed: int) -> dict[str, Finding]:
    """Two heads and a neuron give the answer, and so does the word "later" by itself."""
    model = Wiring(llama(seed)).months().sure().model()
    return _explained(model, seed, prompt=prompt, answer="Paris", against="Tokyo", paraphrases=paraphrases)


def untrained(seed: int) -> dict[str, Finding]:
    """Only the gates can stop it."""
    return _explained(caseback.load(llama(seed, spread=0.15), tokenizer()), seed, prompt=PROMPT)


WORLDS = [
    World(
        "mechanism",
        "two heads and a neuron, beside a decoy",
        partial(months, PROMPT, ALIKE),
        dict.fromkeys(CLAIMS, "supported"),
    ),
    World(
        "impostor",
        "an answer that has a way round the nodes",
        partial(months, f"{PROMPT} later", []),
        {"explain.needed": "refuted"},
    ),
    World(
        "impostor",
        "a paraphrase that is answered in another way",
        partial(months, PROMPT, [SHORTCUT]),
        {"explain.general": "refuted"},
    ),
    World(
        "impostor",
        "an untrained model, whose shares predict its ablations too",
        untrained,
        dict.fromkeys(CLAIMS, "untestable"),
    ),
]
