"""Pre-registered interpretability studies, with controls, for any causal language model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from caseback.errors import CasebackError as CasebackError
from caseback.errors import CasebackWarning as CasebackWarning
from caseback.errors import FallbackWarning as FallbackWarning
from caseback.errors import NotFiniteError as NotFiniteError
from caseback.errors import UnsupportedError as UnsupportedError

if TYPE_CHECKING:
    from caseback.charts.plot import plot as plot
    from caseback.methods.ablate import ablate as ablate
    from caseback.methods.attention import attention_patterns as attention_patterns
    from caseback.methods.attention import head_scores as head_scores
    from caseback.methods.attribute import attribute as attribute
    from caseback.methods.circuit import circuit as circuit
    from caseback.methods.direct import direct_effect as direct_effect
    from caseback.methods.directions import direction as direction
    from caseback.methods.directions import load_direction as load_direction
    from caseback.methods.directions import save_direction as save_direction
    from caseback.methods.fitted_lens import FittedLens as FittedLens
    from caseback.methods.fitted_lens import fit_lens as fit_lens
    from caseback.methods.fitted_lens import lens_divergence as lens_divergence
    from caseback.methods.fitted_lens import load_lens as load_lens
    from caseback.methods.gates import find_circuit as find_circuit
    from caseback.methods.generate import generate as generate
    from caseback.methods.lens import lens as lens
    from caseback.methods.neurons import neuron_activations as neuron_activations
    from caseback.methods.neurons import top_contexts as top_contexts
    from caseback.methods.pairs import Pair as Pair
    from caseback.methods.patch import patch as patch
    from caseback.methods.probe import probe as probe
    from caseback.methods.projection import project_out as project_out
    from caseback.methods.residual import residual_statistics as residual_statistics
    from caseback.methods.steer import steer as steer
    from caseback.model.load import load as load
    from caseback.model.model import Model as Model
    from caseback.planning.registering import register as register
    from caseback.report.comparison import compare as compare
    from caseback.report.export import export as export
    from caseback.report.saved import Run as Run
    from caseback.report.saved import open as open
    from caseback.runs.runner import run as run
    from caseback.runs.verify import verify as verify
    from caseback.tasks.reading import read_pairs as read_pairs

# Imported on first use, so that reading a run never loads torch.
_HOMES = {
    "FittedLens": "methods.fitted_lens",
    "Model": "model.model",
    "Pair": "methods.pairs",
    "Run": "report.saved",
    "ablate": "methods.ablate",
    "attention_patterns": "methods.attention",
    "attribute": "methods.attribute",
    "circuit": "methods.circuit",
    "compare": "report.comparison",
    "direct_effect": "methods.direct",
    "direction": "methods.directions",
    "export": "report.export",
    "find_circuit": "methods.gates",
    "fit_lens": "methods.fitted_lens",
    "generate": "methods.generate",
    "head_scores": "methods.attention",
    "lens": "methods.lens",
    "lens_divergence": "methods.fitted_lens",
    "load": "model.load",
    "load_direction": "methods.directions",
    "load_lens": "methods.fitted_lens",
    "neuron_activations": "methods.neurons",
    "open": "report.saved",
    "patch": "methods.patch",
    "plot": "charts.plot",
    "probe": "methods.probe",
    "project_out": "methods.projection",
    "read_pairs": "tasks.reading",
    "register": "planning.registering",
    "residual_statistics": "methods.residual",
    "run": "runs.runner",
    "save_direction": "methods.directions",
    "steer": "methods.steer",
    "top_contexts": "methods.neurons",
    "verify": "runs.verify",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'caseback' has no attribute {name!r}")
    return getattr(import_module(f"caseback.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    errors = ["CasebackError", "CasebackWarning", "FallbackWarning", "NotFiniteError", "UnsupportedError"]
    return sorted([*_HOMES, *errors])
