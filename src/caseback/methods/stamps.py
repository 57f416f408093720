"""Things that are found in one model's weights, such as directions, and their files.

A stamp is a few attributes that say which weights those were. A file is safetensors, so it holds no code.
"""

import json
import os
import warnings
from typing import TypeVar

import numpy as np
import safetensors
import safetensors.numpy
import xarray as xr

from caseback.errors import CasebackError, CasebackWarning, first_line
from caseback.inputs import arguments
from caseback.model.identity import weights_checksum
from caseback.model.model import Model
from caseback.network.names import dtype_name
from caseback.trials.values import plain

Labelled = TypeVar("Labelled", xr.DataArray, xr.Dataset)
_FORMAT = 1


def stamped(model: Model, found: Labelled) -> Labelled:
    """`found`, with a record of the model and its weights as they are now."""
    model.keep_up()
    dtype = dtype_name(model.network.dtype)
    return found.assign_attrs(
        blocks=model.blocks, model=model.origin.name, dtype=dtype, weights=weights_checksum(model)
    )


def check_stamp(model: Model, found: xr.DataArray | xr.Dataset, noun: str) -> None:
    """Warn unless `found` came from the weights that `model` has now."""
    then, now = found.attrs, stamped(model, xr.Dataset()).attrs
    if "weights" not in then:
        cause = "does not say which weights it came from"
    elif then["weights"] != now["weights"]:
        made, given = (f"{stamp.get('model')!r} in {stamp.get('dtype')}" for stamp in (then, now))
        changed = "they have changed since" if made == given else f"this model is {given}"
        cause = f"came from other weights ({made}, and {changed})"
    else:
        return
    message = f"The {noun} {cause}, so it may mean something else here. To be sure, make it with this model."
    warnings.warn(message, CasebackWarning, stacklevel=3)


def save(array: xr.DataArray, path: str | os.PathLike, noun: str) -> None:
    """Write `array`, with its labels and its stamp."""
    file = arguments.path(path, "path")
    labels = xr.Dataset(coords=array.coords, attrs=array.attrs).to_dict()
    about = {"format": _FORMAT, "name": array.name, "dims": array.dims, "labels": labels}
    metadata = {"caseback": json.dumps(about, default=plain)}
    contents = safetensors.numpy.save({noun: np.ascontiguousarray(array.values)}, metadata)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(contents)
    except OSError as error:
        raise CasebackError(f"Cannot write {file}: {error.strerror}. Give another path.") from error


def load(path: str | os.PathLike, noun: str) -> xr.DataArray:
    """The array that `save` wrote for this `noun`."""
    if not (file := arguments.path(path, "path")).is_file():
        raise CasebackError(f"There is no file {file}. Give the path of a saved {noun}.")
    try:
        with safetensors.safe_open(file, "numpy") as opened:
            about, values = json.loads(opened.metadata()["caseback"]), opened.get_tensor(noun)
        if about["format"] > _FORMAT:
            raise CasebackError(f"{file} was saved by a later Caseback. Upgrade to read it.")
        labels = xr.Dataset.from_dict(about["labels"])
        return xr.DataArray(values, labels.coords, about["dims"], about["name"], labels.attrs)
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise CasebackError(
            f"{file} is not a {noun} that Caseback saved, or is damaged ({first_line(error)}). Save it again."
        ) from error
