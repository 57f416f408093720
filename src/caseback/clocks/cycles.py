"""Tables of prompts about a cycle. The code knows nothing of weekdays: the stimuli of `faces` have them."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

from caseback.clocks.examples import Examples
from caseback.clocks.schema import Cycle, FewShot, Format, cycles_of
from caseback.clocks.steps import total
from caseback.store.setup import Setup

# A template is one format, draw of examples and phrase for the shift, over its start values.
TEMPLATE = ["cycle", "format", "draw", "wording"]
# What intervals count: one of a cycle's formats with its first synonym for each shift, or with its second.
WORDING = ["format", "synonym"]
# `steps` is a name from steps.py, and `shift` is its sum. `format`, `synonym` and `start` count from 0.
COLUMNS = [*TEMPLATE, "synonym", "steps", "shift", "start", "text", "answer"]
SETS_AT_ONCE = 4


def lines(setup: Setup, shifts: Iterable[int] | None = None) -> pd.DataFrame:
    """The last line of each prompt with one of these single shifts, or of every prompt.

    It has the COLUMNS but `draw`, and its `text` lacks the examples.
    """
    wanted = None if shifts is None else set(map(str, shifts))
    settings, rows = setup.settings_as(FewShot), []
    for name, cycle in cycles_of(setup).items():
        asked = _asked_wordings(settings, cycle)
        for index, form in enumerate(cycle.formats):
            values = cycle.spelt(index)
            for steps, synonyms in form.synonyms.items():
                if wanted is not None and steps not in wanted:
                    continue
                shift = total(steps)
                for synonym, wording in enumerate(synonyms):
                    for start in asked.get((index, synonym), ()):
                        rows.append(
                            {
                                "cycle": name,
                                "format": index,
                                "wording": wording,
                                "synonym": synonym,
                                "steps": steps,
                                "shift": shift,
                                "start": start,
                                "text": form.question(values[start], wording),
                                "answer": values[(start + shift) % len(values)],
                            }
                        )
    return pd.DataFrame(rows, columns=[name for name in COLUMNS if name != "draw"])


def starts_asked(count: int, fewest: int, turn: int) -> range:
    """At least `fewest` of `count` values, evenly spaced to balance. Wordings take turns at them."""
    stride = max((step for step in range(1, count // max(fewest, 3) + 1) if count % step == 0), default=1)
    return range(turn % stride, count, stride)


def _asked_wordings(settings: FewShot, cycle: Cycle) -> dict[tuple[int, int], range]:
    """The starts of each format and synonym that is asked. Formats differ more, so they are taken first."""
    formats = list(enumerate(cycle.formats))
    if settings.shortest:
        formats.sort(key=lambda numbered: _unshared(numbered[1]))
    every = [
        (index, synonym)
        for synonym in range(max(form.most_synonyms for form in cycle.formats))
        for index, form in formats
        if synonym < form.most_synonyms
    ]
    asked = enumerate(every[: settings.wordings])
    return {wording: starts_asked(len(cycle.values), settings.starts, turn) for turn, wording in asked}


def _unshared(form: Format) -> int:
    """The characters that follow the start value, and so are run again for each."""
    wording = form.wordings[str(form.example_shifts[:2][-1])][0]
    return len(form.question("\0", wording).partition("\0")[2])


def with_examples(setup: Setup, lines: pd.DataFrame) -> pd.DataFrame:
    """Each of `lines` after each draw of its wording's examples, which the new column `draw` counts.

    Prompts that share their examples are together, so that the engine computes those once.
    """
    cycles, tables = cycles_of(setup), []
    for (name, index, synonym), asked in lines.groupby(["cycle", *WORDING], sort=False):
        examples = Examples.of(setup, cycles, name, index)
        for draw in range(setup.settings_as(FewShot).draws):
            tables.append(asked.assign(draw=draw, text=examples.text(synonym, draw) + asked.text))
    table = pd.concat(tables, ignore_index=True) if tables else lines.assign(draw=0)
    return table[[*TEMPLATE, *table.columns.drop(TEMPLATE)]]


def in_sets(table: pd.DataFrame) -> list[pd.DataFrame]:
    """The prompts of a few sets of examples at a time: enough to fill a batch, with few states to hold."""
    sets = table.groupby([*WORDING, "draw"], sort=False).ngroup()
    return [prompts for _, prompts in table.groupby(sets.to_numpy() // SETS_AT_ONCE)]


def for_twin(lines: pd.DataFrame, wordings: int) -> pd.DataFrame:
    """The `lines` of each cycle's first few wordings, as prompts: a twin learns nothing from examples."""
    first = lines[["cycle", *WORDING]].drop_duplicates().groupby("cycle").head(wordings)
    return lines.merge(first).assign(draw=0)


def items(setup: Setup, shifts: Iterable[int] | None = None) -> pd.DataFrame:
    """A row of COLUMNS for each whole prompt with one of these single shifts, or for every prompt."""
    return with_examples(setup, lines(setup, shifts))


def table_of(captured: xr.Dataset) -> pd.DataFrame:
    """A column for each of a capture's values [prompt], such as the COLUMNS and whether it is `correct`."""
    columns = {name: variable.values for name, variable in captured.items() if variable.dims == ("prompt",)}
    return pd.DataFrame(columns).rename(columns={"prompt_text": "text"})


def sample_line(table: pd.DataFrame) -> str:
    """The first of these prompts without its examples, to stand for them all."""
    return f"{table.text.iloc[0].rpartition(chr(10))[2].strip()} …"


def centred(states: np.ndarray, table: pd.DataFrame) -> np.ndarray:
    """`states` [row of table, ...] less their template's mean, which removes the wording.

    That also removes a shift along any direction that does not wrap round. `Hands.from_spans` restores it.
    """
    result = states.astype(np.float64)
    for rows in table.groupby(TEMPLATE, sort=False).indices.values():
        result[rows] -= result[rows].mean(0)
    return result


def value_means(states: np.ndarray, table: pd.DataFrame) -> np.ndarray:
    """[depth, value, width], from the states [row of table, depth, width] of one cycle's plain prompts."""
    without_wording = centred(states, table)
    starts = table.start.to_numpy()
    return np.stack([without_wording[starts == value].mean(0) for value in range(starts.max() + 1)], axis=1)
