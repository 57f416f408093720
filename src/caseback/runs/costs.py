"""What each capture will cost, by its study's own estimate and the engine that the model gets."""

from collections.abc import Iterable

from caseback.claims.plan import Plan
from caseback.planning import catalogue
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.studies.study import capture_names

_ANY_SHAPE = Shape(blocks=12, heads=12, unembedding=0.5, guessed=True)
_USUAL = Slowdown(batched=2, reference=8)  # for a study that does not give its own


def costs(plan: Plan, shape: Shape, engine: str = "fast", done: Iterable[str] = ()) -> dict[str, float]:
    """By capture that is not `done`, the tokens that `engine` will put through the whole stack."""
    estimates = {}
    for name, study in plan.studies.items():
        module = catalogue.find(name).module("capture")
        slowdown = 1 if engine == "fast" else getattr(getattr(module, "SLOWDOWN", _USUAL), engine)
        for capture in capture_names(name, study):
            if capture not in done:
                cost = module.cost if capture == name else getattr(module, "cost_twin", module.cost)
                estimates[capture] = slowdown * cost(Setup(study), shape)
    return estimates


def refuse_bad_stimuli(plan: Plan) -> None:
    """Let each study refuse its stimuli before any weights are loaded, as it does when it counts them."""
    costs(plan, _ANY_SHAPE)
