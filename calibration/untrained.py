"""How many representational and causal claims hold of untrained models; the target is at most 5%."""

from collections import defaultdict
from collections.abc import Iterator

from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import caseback
from calibration.rates import MANY, Rate
from caseback.claims.findings import Finding
from caseback.claims.verdict import ALPHA, judge
from caseback.model.model import Model
from caseback.planning import catalogue
from caseback.store import captures
from caseback.store.setup import Setup

SEEDS = 10
SHRUNK = {"hidden_size": 64, "num_hidden_layers": 4, "num_attention_heads": 4}
# Their real tokenizers and tied embeddings are what could pass for structure. Only one splits digits.
MODELS = {
    "openai-community/gpt2": SHRUNK,
    "HuggingFaceTB/SmolLM2-135M": SHRUNK
    | {"head_dim": 16, "num_key_value_heads": 2, "intermediate_size": 128},
}


def untrained(name: str, seed: int) -> Model:
    """A shrunken, untrained copy of the model `name`, with its real tokenizer."""
    network = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(name, **MODELS[name])).float()
    return caseback.load(network, AutoTokenizer.from_pretrained(name), untrained=True, seed=seed)


def findings(model: Model, seed: int, only: str = "") -> Iterator[Finding]:
    """Of a quick run, with no folder or page, of the studies that make more than descriptive claims."""
    wanted = [
        name
        for name, plan in catalogue.make_plan(list(catalogue.installed())).studies.items()
        if only in name and any(claim.evidence != "descriptive" for claim in plan.claims.values())
    ]
    if not wanted:
        return
    held, twin = {}, model.twin_maker(seed)()
    for name, plan in catalogue.make_plan(wanted, quick=True, seed=seed).studies.items():
        study, setup = catalogue.find(name), Setup(plan, held)
        made = {
            capture: study.capture({"model": model, "twin": twin}[role], Setup(plan, held, role=role))
            for capture, role in plan.captures(name).items()
        }
        held |= {key: captures.decode(captures.encode(value)) for key, value in made.items()}
        measured = study.analyse(setup).measurements
        for id, claim in plan.claims.items():
            if claim.evidence != "descriptive":
                yield judge(id, name, claim, measured[id], [])


def measure(seed: int, only: str = "", most_runs: int = MANY) -> Iterator[Rate]:
    """The share of judged claims that are supported, for each study whose name holds `only`."""
    by_study, names = defaultdict(list), list(MODELS)
    for run in range(seed * SEEDS, seed * SEEDS + min(SEEDS, most_runs)):
        for finding in findings(untrained(names[run % len(names)], run), run, only):
            by_study[finding.study].append(finding)
    if by_study:
        by_study["all studies"] = [finding for of_study in by_study.values() for finding in of_study]
    for name, of_study in by_study.items():
        supported = [finding.id for finding in of_study if finding.verdict == "supported"]
        if judged := sum(finding.verdict != "untestable" for finding in of_study):
            note = ", ".join([f"{len(of_study) - judged} untestable", *supported])
            yield Rate(name, len(supported), judged, at_most=ALPHA, note=note)
