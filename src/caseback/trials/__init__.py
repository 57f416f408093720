"""Experiments as plain values: a prompt, the edits to make, and the reads to take."""

from caseback.trials.edits import Add, Edit, Patch, Replace, Rotate, SetCoordinates, Subspace
from caseback.trials.places import ALL, Positions, Prompt, Site
from caseback.trials.reads import Activation, Logits, LogProb, Norm, Output, Pattern, Read, Top
from caseback.trials.trial import Result, Trial

__all__ = [
    "ALL",
    "Activation",
    "Add",
    "Edit",
    "LogProb",
    "Logits",
    "Norm",
    "Output",
    "Patch",
    "Pattern",
    "Positions",
    "Prompt",
    "Read",
    "Replace",
    "Result",
    "Rotate",
    "SetCoordinates",
    "Site",
    "Subspace",
    "Top",
    "Trial",
]
