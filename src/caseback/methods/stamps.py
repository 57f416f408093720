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
import safetensors.numpy
import xarray as xr

from caseback.errors import CasebackError, CasebackWarning, first_line
from caseback.hashing import digest
from caseback.inputs import arguments
from caseback.inputs.writing import save_as
from caseback.model.identity import has_weights, weights_checksum
from caseback.model.model import Model
from caseback.network.names import dtype_name
from caseback.trials.values import plain

Labelled = TypeVar("Labelled", xr.DataArray, xr.Dataset)
_FORMAT = 1


def stamped(model: Model, found: Labelled) -> Labelled:
    """`found`, with a record of the model and its weights as they are now."""
    return found.assign_attrs(_described(model), weights=weights_checksum(model))


def _described(model: Model) -> dict[str, Any]:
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
    else:
        return
    message = f"The {noun} {cause}, so it may mean something else here. To be sure, make it with this model."
    warnings.warn(message, CasebackWarning, stacklevel=3)


def save(array: xr.DataArray, path: str | os.PathLike, noun: str) -> None:
    """Write `array`, with its labels, its stamp and the hash of its values."""
    values = np.ascontiguousarray(array.values)
    labels = xr.Dataset(coords=array.coords).to_dict() | {"attrs": array.attrs}
    about = {"format": _FORMAT, "name": array.name, "dims": array.dims, "labels": labels}
    try:
        metadata = {"caseback": json.dumps(about | {"sha256": digest(values.tobytes())}, default=_storable)}
    except (TypeError, ValueError) as error:
        raise CasebackError(
            f"The {noun} has an attribute or a label that cannot be saved ({first_line(error)}). "
            "Make it text or a number, or drop it."
        ) from error
    save_as(path, safetensors.numpy.save({noun: values}, metadata))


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
        with safetensors.safe_open(file, "numpy") as opened:
            about, values = json.loads(opened.metadata()["caseback"]), opened.get_tensor(noun)
        if about["format"] > _FORMAT:
            raise CasebackError(f"{file} was saved by a later Caseback. Upgrade to read it.")
        if "sha256" in about and about["sha256"] != digest(values.tobytes()):  # Earlier releases kept none.
            raise ValueError("its values are not those that were saved")
        labels = xr.Dataset.from_dict(about["labels"])
        return xr.DataArray(values, labels.coords, about["dims"], about["name"], labels.attrs)
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise CasebackError(
            f"{file} is not a {noun} that Caseback saved, or is damaged ({first_line(error)}). Save it again."
        ) from error
