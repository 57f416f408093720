"""What each family supports. `python tests/families.py` writes the table in docs/models.md."""

import calendar
import re
from pathlib import Path

import numpy as np
import tiny
import torch
from judging import captured, judged
from random_trials import EDITS, largest_difference, random_edit, random_prompts, random_trials

import caseback
from caseback.claims.plan import Criterion
from caseback.engine.dispatch import Engine
from caseback.inputs.plans import read_plan
from caseback.network import sites
from caseback.planning import catalogue
from caseback.store.setup import Setup
from caseback.trials import Logits, Trial

DOC = Path(__file__).parent.parent / "docs" / "models.md"
MONTHS = calendar.month_name[1:]
FACTS = [[month, MONTHS[index - 1]] for index, month in enumerate(MONTHS)]
VERY_SMALL = {
    "lens": {"settings": {"text_positions": 64}},
    "facts": {
        "settings": {"subjects": 12, "pairs": 6, "dissected": 4, "ablated_heads": 2},
        "relations": dict.fromkeys(["capitals", "languages", "past tenses"], False)
        | {"taught": {"template": "The {} is", "facts": FACTS}},
    },
    "stream": {"settings": {"tokens": 400, "window": 32}},
    "manifolds": {
        "sets": dict.fromkeys(["months", "letters", "size", "life_stages"], False),
        "numbers": {"carriers": ["It is {}", "Today {}"]},
    },
    "steering": {
        "settings": {
            "doses": [-0.4, 0.0, 0.4],
            "prompts": 3,
            "draws": 3,
            "band_draws": 2,
            "sample_tokens": 2,
        },
        "contrasts": {"sentiment": {"positive_words": ["Paris"], "negative_words": ["Tokyo"]}},
    },
    "copying": {"settings": {"length": 8, "scored": 7, "top_least": 2, "random_sets": 2, "window": 12}},
    "faces": {"settings": {"examples": 1}, "cycles": {"hours": False}},
    "turns": {"settings": {"examples": 1}},
    "use": {"settings": {"curve_trials": 1}},
    "halfsteps": {"settings": {"examples": 1}},
    "languages": {"settings": {"examples": 1}, "languages": dict.fromkeys(["es", "fr", "de"], False)},
}


def parity_error(model):
    """Under every kind of edit, alone and mixed, on prompts that outrun a window of 4 and longrope's 12."""
    assert model.engine.name != "reference", "The reference would be compared with itself."
    rng = np.random.default_rng(0)
    prompts = random_prompts(rng, 4, longest=16)
    trials = [
        Trial(prompt, [Logits()], [random_edit(rng, model, prompt, prompts, kind)])
        for kind in EDITS
        for prompt in prompts
    ]
    trials += random_trials(rng, model, 12, longest=16)
    return largest_difference(model.run(trials), Engine(model.network, "reference").run(trials))


def outcomes(model):
    """Every study, very small, with its gates open: an untrained model would stop at them."""
    captures = {}
    for name, plan in catalogue.make_plan(quick=True, plan=read_plan(VERY_SMALL)).studies.items():
        claims = {id: claim.model_copy(update={"gates": _opened(claim)}) for id, claim in plan.claims.items()}
        opened = {"claims": claims, "settings": plan.settings | ({"accuracy": 0} if name == "use" else {})}
        setup = captured(name, model, Setup(plan.model_copy(update=opened), captures))
        captures = setup.captures
        yield judged(name, setup)


def _opened(claim):
    return {name: Criterion(statistic=gate.statistic, above=0) for name, gate in claim.gates.items()}


def taught(family):
    """A tiny model that knows FACTS, so that there is something to patch."""
    network, tokenizer = tiny.scrambled(family), tiny.tokenizer()
    ids = torch.tensor([tokenizer.encode(f"The {subject} is {answer}") for subject, answer in FACTS])
    optimiser = torch.optim.Adam(network.parameters(), 5e-3)
    for _ in range(80):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(ids[:, :-1]).logits[:, -1], ids[:, -1]).backward()
        optimiser.step()
    return caseback.load(network, tokenizer=tokenizer)


def support(model):
    """The cells that follow from the self-check."""

    def where(kind):
        count = len(model.network.levels(kind))
        return "yes" if count == model.blocks else f"{count} of {model.blocks} blocks" if count else "no"

    return [
        model.engine.name,
        "no" if "lens" in model.network.unproved else "yes",
        ", ".join(kind for kind in sites.writes() if model.network.levels(kind)) or "no",
        where("head"),
    ]


def lacking(model):
    """The claims whose analysis says that the model lacks a part."""
    reasons = {
        id: measured.untestable or ""
        for outcome in outcomes(model)
        for id, measured in outcome.analysis.measurements.items()
    }
    return (
        ", ".join(f"`{id}`" for id, reason in reasons.items() if re.search("writes|heads", reason)) or "none"
    )


def row(*cells):
    return f"| {' | '.join(cells)} |\n"


if __name__ == "__main__":
    table = row("Family", "Engine", "Lens", "Writes", "Heads", "Untestable") + row(*["---"] * 6)
    for family in tiny.FAMILIES:
        table += row(family, *support(tiny.scrambled_model(family)), lacking(taught(family)))
    between = re.compile(r"(?<=<!-- families -->\n).*(?=<!-- end -->)", re.DOTALL)
    DOC.write_text(between.sub(table, DOC.read_text(encoding="utf-8")), encoding="utf-8")
