"""Few-shot prompts about a cycle. The code knows nothing of weekdays: see stimuli.toml for the data."""

from collections.abc import Iterable
from itertools import cycle as repeated
from itertools import islice, product

import numpy as np
import pandas as pd

from caseback.errors import CasebackError
from caseback.studies.study import Setup

# A template is one format, draw of examples and wording, over all start values.
TEMPLATE = ["cycle", "format", "draw", "wording"]


def items(setup: Setup, shifts: Iterable[int]) -> pd.DataFrame:
    """A row for each prompt with one of these shifts: the TEMPLATE columns, shift, start, text and answer."""
    rows, wanted = [], set(shifts)
    for name, cycle in setup.stimuli["cycles"].items():
        if len(cycle["values"]) < 3:
            raise CasebackError(
                f"The cycle {name!r} has {len(cycle['values'])} values; a circle needs 3 or more."
            )
        for (index, form), draw in product(enumerate(cycle["formats"]), range(setup.settings["draws"])):
            prefix, values = examples(setup, name, index, draw), form.get("values", cycle["values"])
            stem = form["line"].partition("{result}")[0]
            for shift in sorted(wanted & set(map(int, form["wordings"]))):
                for wording, start in product(form["wordings"][str(shift)], range(len(values))):
                    text = prefix + _fill(stem, start=values[start], wording=wording)
                    rows.append(
                        (
                            name,
                            index,
                            draw,
                            wording,
                            shift,
                            start,
                            text,
                            values[(start + shift) % len(values)],
                        )
                    )
    return pd.DataFrame(rows, columns=[*TEMPLATE, "shift", "start", "text", "answer"])


def examples(setup: Setup, name: str, index: int, draw: int) -> str:
    """The lines that precede every prompt of one format and draw. They include a plain statement."""
    form = setup.stimuli["cycles"][name]["formats"][index]
    values = form.get("example_values")
    wraps = values is None
    if wraps:
        other = setup.stimuli["cycles"][form["examples_from"]]
        form = other["formats"][index]
        values = form.get("values", other["values"])
    rng = setup.rng(f"examples {name} {index} {draw}")
    shifts = list(islice(repeated(sorted(map(int, form["wordings"]))[:4]), setup.settings["examples"]))
    starts = repeated(rng.permutation(len(values) - (0 if wraps else max(shifts))))
    lines = [
        _fill(
            form["line"],
            start=values[start],
            wording=str(rng.choice(form["wordings"][str(shift)])),
            result=values[(start + shift) % len(values)],
        )
        for shift, start in zip(rng.permutation(shifts), starts, strict=False)
    ]
    return "".join(line + "\n" for line in lines)


def centred(states: np.ndarray, table: pd.DataFrame) -> np.ndarray:
    """`states` [row of table, ...] less their template's mean, which removes the wording."""
    result = states.astype(np.float64)
    for rows in table.groupby(TEMPLATE, sort=False).indices.values():
        result[rows] -= result[rows].mean(0)
    return result


def value_means(states: np.ndarray, table: pd.DataFrame) -> np.ndarray:
    """[depth, value, width], from the states [row of table, depth, width] of one cycle's plain prompts."""
    without_wording = centred(states, table)
    starts = table.start.to_numpy()
    return np.stack([without_wording[starts == value].mean(0) for value in range(starts.max() + 1)], axis=1)


def _fill(line: str, **parts: str) -> str:
    # str.format would read braces in a user's line as code.
    for name, text in parts.items():
        line = line.replace(f"{{{name}}}", text)
    return line
