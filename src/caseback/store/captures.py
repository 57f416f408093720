"""A Dataset as the bytes of a safetensors file. Labels and text go in the header, as JSON.

Captures, directions and fitted lenses are all stored in this way.
"""

import json

import numpy as np
import safetensors.numpy
import xarray as xr

_KEY = "caseback"  # A single key: safetensors writes several in a random order, which would change the hash.


def encode(dataset: xr.Dataset) -> bytes:
    """The file's bytes, which are the same whenever the Dataset is."""
    tensors, layout = {}, {}
    for name, variable in dataset.variables.items():
        entry = {"dims": variable.dims, "coordinate": name in dataset.coords}
        if variable.dtype.kind in "biuf":
            # safetensors scrambles an array that is not contiguous.
            tensors[str(name)] = np.asarray(variable.values, order="C")
        else:
            entry |= {"shape": variable.shape, "text": variable.values.ravel().tolist()}
        layout[name] = entry
    header = json.dumps({"variables": layout, "attrs": dataset.attrs})
    return safetensors.numpy.save(tensors, {_KEY: header})


def decode(data: bytes) -> xr.Dataset:
    """The Dataset that `encode` was given."""
    tensors = safetensors.numpy.load(data)
    header_end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(json.loads(data[8:header_end])["__metadata__"][_KEY])
    variables = {
        name: (
            e["dims"],
            np.array(e["text"], dtype=object).reshape(e["shape"]) if "text" in e else tensors[name],
        )
        for name, e in header["variables"].items()
    }
    coordinates = {name: variables.pop(name) for name, e in header["variables"].items() if e["coordinate"]}
    return xr.Dataset(variables, coordinates, header["attrs"])
