"""What the methods' variables are called on a plot, unless they name themselves."""

from collections.abc import Collection

import xarray as xr

_TITLES = {
    "agreement": "Agreement of the lens's top token with the output's",
    "anchors": "Tokens of over 5 times the median norm",
    "answer_prob": "Probability of the answer",
    "answer_rank": "Rank of the answer (1 is best)",
    "attention": "Attention",
    "attention_norm": "Median norm of the attention's write",
    "baseline": "Value with nothing ablated (nats)",
    "candidate": "The lens's likeliest tokens",
    "candidate_prob": "Probability of the lens's token of each rank",
    "cosine": "Cosine of a block's input with its output",
    "cost": "Rise in loss (nats)",
    "directions": "Directions that hold 99% of the variance",
    "duplicate_token": "Duplicate-token score",
    "effect": "Direct effect on the logit difference",
    "entropy": "Entropy (nats)",
    "first_norm": "Norm of the first token's state",
    "first_token": "First-token score",
    "growth": "Growth of the state's norm",
    "half_variance": "Variance in each half of the text",
    "head_sink": "Attention to the first token",
    "induction": "Induction score",
    "log_odds": "Log-odds",
    "logit_diff": "Logit difference",
    "logprob": "Log-probability (nats)",
    "longest_norm": "Greatest norm after the first token",
    "longest_position": "Position of the longest state after the first",
    "majority": "Share of the commonest label",
    "mlp_norm": "Median norm of the MLP's write",
    "norm": "Norm of the state",
    "participation": "Participation ratio",
    "peak": "Peak activation",
    "predicted": "Predicted label",
    "previous_token": "Previous-token score",
    "sink": "Attention to the first token",
    "source": "Value on the source, with no patch",
    "target": "Value on the target, with no patch",
    "top_prob": "Probability of the lens's top token",
    "top_token": "The lens's top token",
}
_VECTORS = {"first_size": "first token's state", "head": "head's output", "mlp": "MLP's write"}
# Selecting along an axis labels a whole result, even the variables that never had that axis.
_NEVER_ALONG = {
    **dict.fromkeys(
        ("norm", "first_norm", "agreement", "anchors", "longest_norm", "longest_position"),
        ("block", "head", "half", "direction"),
    ),
    **dict.fromkeys(("accuracy", "majority"), ("prompt", "label", "shuffle")),
    **dict.fromkeys(("top_token", "top_prob", "entropy", "answer_prob", "answer_rank"), ("rank",)),
    **dict.fromkeys(("source", "target", "baseline"), ("block", "head", "neuron", "set", "draw")),
    **dict.fromkeys(("slope", "control_slope"), ("dose",)),
    **dict.fromkeys(("rate", "raw_rate", "fluency", "control_rate"), ("prompt", "sample", "vector")),
    "peak": ("offset",),
}


def title_of(array: xr.DataArray) -> str:
    """A variable may name itself, in xarray's usual attribute."""
    name = str(array.name)
    return array.attrs.get("long_name") or _TITLES.get(name, name.replace("_", " ").capitalize())


def norm_title(array: xr.DataArray) -> str:
    """For the lengths of an array of vectors."""
    name = _VECTORS.get(str(array.name), str(array.name).replace("_", " "))
    return f"Norm of the {array.attrs['kind']} {name}" if "kind" in array.attrs else f"Norm of the {name}"


def axis_title(array: xr.DataArray, dim: str) -> str:
    """An axis may name itself too."""
    return array[dim].attrs.get("long_name", dim.capitalize())


def never_along(name: str) -> Collection[str]:
    """The axes of a method's result on which this variable does not depend."""
    return _NEVER_ALONG.get(name, ())
