"""What each capture will cost, by its study's own estimate and the engine that the model gets."""

from collections.abc import Iterable, Mapping

from caseback.claims.plan import Plan
from caseback.store.setup import Setup, Shape
from caseback.studies.study import Study

_ANY_SHAPE = Shape(blocks=12, heads=12, unembedding=0.5, guessed=True)


def costs(
    studies: Mapping[str, Study], plan: Plan, shape: Shape, engine: str = "fast", done: Iterable[str] = ()
) -> dict[str, float]:
    """By capture that is not `done`, the tokens that `engine` will put through the whole stack."""
    estimates = {}
    for name, planned in plan.studies.items():
        slowdown = 1 if engine == "fast" else getattr(studies[name].slowdown(), engine)
        for capture, role in planned.captures(name).items():
            if capture not in done:
                estimates[capture] = slowdown * studies[name].cost(Setup(planned, role=role), shape)
    return estimates


def refuse_bad_stimuli(studies: Mapping[str, Study], plan: Plan) -> None:
    """Let each study refuse its stimuli before any weights are loaded, as it does when it counts them."""
    costs(studies, plan, _ANY_SHAPE)
