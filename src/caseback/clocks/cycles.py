"""Few-shot prompts about a cycle. The code knows nothing of weekdays: see stimuli.toml for the data."""

import re
from collections.abc import Iterable
from itertools import cycle as repeated
from itertools import islice, product
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from caseback.clocks.schema import Cycle, checked
from caseback.errors import CasebackError
from caseback.store.setup import Setup, Shape

# A template is one format, draw of examples and wording, over all start values.
TEMPLATE = ["cycle", "format", "draw", "wording"]
# `steps` is "0" for a plain statement, "2" for a shift and "2+3" for two; `shift` is their sum.
COLUMNS = [*TEMPLATE, "steps", "shift", "start", "text", "answer"]
_PIECE = re.compile(r"[A-Za-z]+|[^ ]")  # stands in for a token, where there is no tokenizer


class _Example(NamedTuple):
    start: str
    shift: int
    line: str


def items(setup: Setup, shifts: Iterable[int] | None = None) -> pd.DataFrame:
    """A row of COLUMNS for each prompt with one of these single shifts; by default, for every prompt.

    Prompts that share their examples are together, so that the engine computes those once.
    """
    cycles, rows = checked(setup.stimuli["cycles"]), []
    wanted = None if shifts is None else set(map(str, shifts))
    for name, cycle in cycles.items():
        for (index, form), draw in product(enumerate(cycle.formats), range(setup.settings["draws"])):
            prefix = "".join(shown.line + "\n" for shown in _examples(setup, cycles, name, index, draw))
            stem, values = form.line.partition("{result}")[0], cycle.spelt(index)
            for steps, synonyms in (form.wordings | form.two_steps).items():
                if wanted is None or steps in wanted:
                    shift = sum(parts(steps))
                    for wording, start in product(synonyms, range(len(values))):
                        text = prefix + fill(stem, start=values[start], wording=wording)
                        answer = values[(start + shift) % len(values)]
                        rows.append((name, index, draw, wording, steps, shift, start, text, answer))
    return pd.DataFrame(rows, columns=COLUMNS)


def parts(steps: str) -> list[int]:
    return [int(part) for part in steps.split("+")]


def examples(setup: Setup, name: str, index: int, draw: int) -> str:
    """The lines that precede every prompt of one format and draw. They include a plain statement."""
    shown = _examples(setup, checked(setup.stimuli["cycles"]), name, index, draw)
    return "".join(example.line + "\n" for example in shown)


def leaks(setup: Setup) -> list[tuple[str, str]]:
    """Each cycle and example line that states one of that cycle's test items, in any wording or spelling."""
    cycles, found = checked(setup.stimuli["cycles"]), []
    for name, cycle in cycles.items():
        starts = {value.casefold() for index in range(len(cycle.formats)) for value in cycle.spelt(index)}
        for (index, form), draw in product(enumerate(cycle.formats), range(setup.settings["draws"])):
            tested = {sum(parts(steps)) for steps in form.wordings | form.two_steps}
            shown = _examples(setup, cycles, name, index, draw)
            found += [(name, e.line) for e in shown if e.start.casefold() in starts and e.shift in tested]
    return found


def check(setup: Setup) -> None:
    """Refuse a cycle that is malformed, or whose examples give away a test item. It needs no model."""
    for name, line in leaks(setup):
        raise CasebackError(
            f"The examples for the cycle {name!r} give away a test item: {line!r}. "
            "Take them from a cycle with other values, or give other example_values."
        )


def work(table: pd.DataFrame, shape: Shape) -> float:
    """About how many tokens it takes to ask these items, given that they share what they can."""
    nodes = {
        tuple(pieces[: end + 1])
        for pieces in map(_PIECE.findall, table.text + table.answer)
        for end in range(len(pieces))
    }
    return len(nodes) + shape.unembedding * float((answer_lengths(table) + 1).sum())


def answer_lengths(table: pd.DataFrame) -> pd.Series:
    """In tokens, roughly."""
    return table.answer.str.count(_PIECE.pattern)


def table_of(captured: xr.Dataset) -> pd.DataFrame:
    """The items of a capture, with whether each was answered `correct`ly, and what was `said`."""
    names = [*(name for name in COLUMNS if name != "text"), "correct", "said"]
    return pd.DataFrame(
        {name: captured[name].values for name in names} | {"text": captured.prompt_text.values}
    )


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


def _examples(setup: Setup, cycles: dict[str, Cycle], name: str, index: int, draw: int) -> list[_Example]:
    form = cycles[name].formats[index]
    if form.examples_from is not None:
        other = cycles[form.examples_from]
        form, values = other.formats[index], other.spelt(index)
        possible = np.arange(len(values))
    elif form.example_values is not None:  # These are a stretch of a line, and do not wrap.
        values = form.example_values
        possible = np.arange(-min(form.example_shifts), len(values) - max(form.example_shifts))
    else:
        return []
    rng = setup.rng(f"examples {name} {index} {draw}")
    shifts = list(islice(repeated(form.example_shifts), setup.settings["examples"]))
    starts, shown = repeated(rng.permutation(possible)), []
    for shift, start in zip(rng.permutation(shifts), starts, strict=False):
        wording, result = str(rng.choice(form.wordings[str(shift)])), values[(start + shift) % len(values)]
        line = fill(form.line, start=values[start], wording=wording, result=result)
        shown.append(_Example(values[start], shift, line))
    return shown


def fill(line: str, **texts: str) -> str:
    # str.format would read other braces in a user's line as code.
    return re.sub(r"\{(\w+)\}", lambda slot: texts.get(slot[1], slot[0]), line)
