"""How many representational and causal claims hold of untrained models; the target is at most 5%."""

from collections import defaultdict
from collections.abc import Iterator

from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import caseback
from calibration import running
from calibration.rates import MANY, Rate
from caseback.claims.findings import Finding
from caseback.claims.verdict import ALPHA
from caseback.model.model import Model
from caseback.planning import catalogue

SEEDS = 10
SUITES = ["inside", "clocks", "task"]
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
        for name, plan in catalogue.make_plan(SUITES).studies.items()
        if only in name and any(claim.evidence != "descriptive" for claim in plan.claims.values())
    ]
    found = running.ran(model, running.quick_plan(wanted, seed)) if wanted else {}
    return (finding for finding in found.values() if finding.evidence != "descriptive")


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
