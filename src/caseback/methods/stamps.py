"""Things that are found in one model's weights, such as directions, and their files.

A stamp is a few attributes that say which weights those were. A file is safetensors, so it holds no code.
"""

import json
import os
import warnings
from datetime import date, time
from typing import Any, TypeVar

import numpy as np
import safetensors
import xarray as xr

from caseback.errors import CasebackError, CasebackWarning, first_line
from caseback.hashing import digest, digest_json
from caseback.inputs import arguments
from caseback.inputs.writing import save_as
from caseback.methods.vectors import MIDPOINT
from caseback.migration import stamps as migration
from caseback.model.identity import has_weights, weights_checksum
from caseback.model.model import Model
from caseback.network.names import dtype_name
from caseback.store import captures
from caseback.trials.values import plain

Labelled = TypeVar("Labelled", xr.DataArray, xr.Dataset)
_FORMAT = 2
_VARIABLE = "saved {}"  # An axis may well be named for the noun alone.
_MIDPOINT = _VARIABLE.format(MIDPOINT)


def stamped(model: Model, found: Labelled) -> Labelled:
    """`found`, with a record of the model and its weights as they are now."""
    edits = {"edits": _edits(model)} if model.in_force else {}
    return found.assign_attrs(_described(model) | edits, weights=weights_checksum(model))


def _edits(model: Model) -> str:
    return ", ".join(
        f"{type(edit).__name__} at {edit.site.kind} {edit.site.level}" for edit in model.in_force
    )


def _described(model: Model) -> dict[str, object]:
    model.keep_up()
    return {"blocks": model.blocks, "model": model.origin.name, "dtype": dtype_name(model.network.dtype)}


def check_stamp(model: Model, found: xr.DataArray | xr.Dataset, noun: str) -> None:
    """Warn unless `found` came from the weights that `model` has now."""
    then, now = found.attrs, _described(model)
    if "weights" not in then:
        cause = "does not say which weights it came from"
    elif not has_weights(model, then["weights"]):
        made, given = (f"{stamp.get('model')!r} in {stamp.get('dtype')}" for stamp in (then, now))
        changed = "they have changed since" if made == given else f"this model is {given}"
        cause = f"came from other weights ({made}, and {changed})"
    elif then.get("edits", _edits(model)) != _edits(model):
        cause = f"was found with other edits in force ({then['edits']:.80})"
    else:
        return
    message = f"The {noun} {cause}, so it may mean something else here. To be sure, make it with this model."
    warnings.warn(message, CasebackWarning, stacklevel=3)


def save(array: xr.DataArray, path: str | os.PathLike, noun: str) -> None:
    """Write `array`, with its labels, its stamp and the hash of its values."""
    save_as(path, encoded(array, noun))


def encoded(array: xr.DataArray, noun: str) -> bytes:
    """The bytes of the file that `save` writes."""
    try:
        return captures.encode(_as_dataset(array, noun))
    except (TypeError, ValueError) as error:
        raise CasebackError(
            f"The {noun} has an attribute or a label that cannot be saved ({first_line(error)}). "
            "Make it text or a number, or drop it."
        ) from error


def _as_dataset(array: xr.DataArray, noun: str) -> xr.Dataset:
    """Only a Dataset's attributes are encoded, so they hold the array's and those of its coordinates."""
    labels = {name: (axis.dims, _as_json(axis.to_dict()["data"])) for name, axis in array.coords.items()}
    dataset, attrs = xr.Dataset({_VARIABLE.format(noun): array.variable}, labels), dict(array.attrs)
    if np.ndim(attrs.get(MIDPOINT, ())) == 2:  # As numbers, it is covered by the hash.
        dataset[_MIDPOINT] = ("midpoint depth", "midpoint width"), np.asarray(attrs.pop(MIDPOINT))
    about = {
        "name": array.name,
        "attrs": attrs,
        "coordinates": {name: axis.attrs for name, axis in array.coords.items()},
    }
    return dataset.assign_attrs(_as_json(about), format=_FORMAT, sha256=_digest(dataset))


def _as_json(value: object) -> Any:
    return json.loads(json.dumps(value, default=_storable))


def _storable(value: object) -> object:
    """Dates and paths as text, and arrays as lists."""
    if isinstance(value, date | time | np.datetime64 | os.PathLike):
        return str(value)
    if (listed := plain(value)) is value:
        raise TypeError(f"{value!r:.60}")
    return listed


def load(path: str | os.PathLike, noun: str) -> xr.DataArray:
    """The array that `save` wrote for this `noun`."""
    if not (file := arguments.path(path, "path")).is_file():
        raise CasebackError(f"There is no file {file}. Give the path of a saved {noun}.")
    try:
        if (array := migration.read(file, noun)) is not None:
            return array
        dataset = captures.decode(file.read_bytes())
        if dataset.attrs["format"] > _FORMAT:
            raise CasebackError(f"{file} was saved by a later Caseback. Upgrade to read it.")
        return _as_array(dataset, noun)
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise CasebackError(
            f"{file} is not a {noun} that Caseback saved, or is damaged ({first_line(error)}). Save it again."
        ) from error


def _as_array(dataset: xr.Dataset, noun: str) -> xr.DataArray:
    array, about = dataset[_VARIABLE.format(noun)], dataset.attrs
    if about["sha256"] != _digest(dataset):
        raise ValueError("its values are not those that were saved")
    array.name, array.attrs = about["name"], about["attrs"]
    if _MIDPOINT in dataset:
        array.attrs[MIDPOINT] = dataset[_MIDPOINT].values
    for name, attrs in about["coordinates"].items():
        array[name].attrs.update(attrs)
    return array


def _digest(dataset: xr.Dataset) -> str:
    """Of the numbers, in which damage would not show as it does in the header."""
    numbers = {name: v.values for name, v in dataset.variables.items() if v.dtype.kind in "biuf"}
    return digest_json([digest(numbers[name].tobytes()) for name in sorted(numbers, key=str)])
