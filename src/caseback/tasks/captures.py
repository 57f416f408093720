"""Several tasks in one capture.

Their pairs share the axis `pair`, where the page looks for prompts. All else is named `TASK.NAME`, axes
included, because the tasks' results differ in shape.
"""

from collections.abc import Mapping

import numpy as np
import xarray as xr

_OF_PAIRS = [
    *("pair_text", "pair_ids", "target_prompt", "target_ids", "source_answer", "target_answer"),
    *("source", "target", "held_out", "group"),
]
_TOKENS = ("pair_token", "target_token")


def joined(parts: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """One Dataset from each task's `scored` pairs and further results."""
    longest = {dim: max(captured.sizes[dim] for captured in parts.values()) for dim in _TOKENS}
    tables, results = [], []
    for task, captured in parts.items():
        padding = {dim: (0, longest[dim] - captured.sizes[dim]) for dim in _TOKENS}
        table = xr.Dataset({name: captured[name].variable for name in _OF_PAIRS})
        table["task"] = "pair", np.full(captured.sizes["pair"], task, dtype=object)
        tables.append(table.pad(padding, constant_values=-1))
        rest = captured.drop_vars(_OF_PAIRS)
        results.append(rest.rename({name: f"{task}.{name}" for name in (*rest.variables, *rest.dims)}))
    return xr.merge([xr.concat(tables, "pair"), *results], compat="identical", join="exact")


def part(captured: xr.Dataset, task: str) -> xr.Dataset:
    """What `joined` was given for `task`."""
    prefix = f"{task}."
    rest = captured.drop_vars([name for name in captured.variables if not str(name).startswith(prefix)])
    rest = rest.rename({name: str(name).removeprefix(prefix) for name in (*rest.variables, *rest.dims)})
    table = captured[_OF_PAIRS].isel(pair=captured["task"].values == task)
    return rest.assign({name: table[name].variable for name in _OF_PAIRS})
