"""Tables in JSON: a list of objects, or one object after another, whatever the file is called."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from caseback.errors import CasebackError
from caseback.inputs import cells
from caseback.inputs.cells import Columns, Quoted, Row
from caseback.inputs.files import read_text

MOST_MEGABYTES = 100  # Published data sets hold much besides the columns that are used.
_DEEPEST = 3  # levels of objects whose keys name columns
_SPACE = re.compile(r"[\s\ufeff]*")
_TWICE = object()  # in the place of the values of a key that is there twice


def json_values(path: Path, decoder: json.JSONDecoder | None = None) -> dict[str, object]:
    """The file's values by their place, such as "line 3" or "item 3". A lone list gives its items.

    By default, numbers stay the text that is written, NaN is None, and keys are read as headings are.
    """
    text = read_text(path, MOST_MEGABYTES)
    decoder = decoder or json.JSONDecoder(
        parse_int=str, parse_float=str, parse_constant=lambda name: None, object_pairs_hook=_object
    )
    values: dict[str, object] = {}
    line, start, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line, start = line + text.count("\n", start, space.end()), space.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise CasebackError(
                f"{path}, line {error.lineno}: this is not JSON ({error.msg}). "
                "Give a list of objects, or one object on each line."
            ) from error
        except RecursionError as error:
            raise CasebackError(
                f"{path}, line {line}: this is nested too deeply. Give flat objects."
            ) from error
        place = f"line {line}"
        values[f"{place}, value {len(values) + 1}" if place in values else place] = value
    match list(values.values()):
        case [list() as items]:
            return {f"item {number}": item for number, item in enumerate(items, 1)}
    return values


def rows_of(path: Path, values: Mapping[str, object], layouts: Sequence[Columns]) -> Iterator[Row]:
    """A row for each object of `json_values`. The column of a nested key is `outer.inner`."""
    objects = {}
    for place, value in values.items():
        if not isinstance(value, dict):
            raise CasebackError(f"{path}, {place}: give an object with the keys {', '.join(layouts[0])}.")
        objects[place] = _flat(value, _DEEPEST)
    keys = list(dict.fromkeys(key for flat in objects.values() for key in flat))
    if not (usual := cells.columns_among(keys, layouts)):
        raise cells.wrong_names(path, "keys", keys, layouts[0])
    for place, flat in objects.items():
        columns = next((columns for columns in layouts if flat.keys() >= set(columns)), usual)
        if twice := [column for column in columns if flat.get(column) is _TWICE]:
            raise CasebackError(f"{path}, {place}: the key {twice[0]} is there twice. Keep one.")
        yield cells.row_of(path, place, flat, columns)


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    made: dict[str, object] = {}
    for key, value in pairs:
        name = cells.heading(key)
        made[name] = _TWICE if name in made else value
    return made


def _flat(nested: Mapping[str, object], levels: int) -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in nested.items():
        if isinstance(value, dict) and levels > 1:
            flat |= {f"{key}.{inner}": item for inner, item in _flat(value, levels - 1).items()}
        else:
            flat[key] = list(map(_quoted, value)) if isinstance(value, list) else _quoted(value)
    return flat


def _quoted(value: object) -> object:
    return Quoted(value) if isinstance(value, str) else value
