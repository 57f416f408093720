"""Directions and fitted lenses that release 0.1 saved: their files, and their checksums of weights."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

import safetensors
import torch
import xarray as xr

from caseback.hashing import digest


def read(file: Path, noun: str) -> xr.DataArray | None:
    """The array in a file of that layout, with one tensor and all its labels in the header. Else None."""
    with safetensors.safe_open(file, "numpy") as opened:
        header = json.loads(opened.metadata()["caseback"])
        if "labels" not in header:
            return None
        values = opened.get_tensor(noun)
    if "sha256" in header and header["sha256"] != digest(values.tobytes()):
        raise ValueError("its values are not those that were saved")
    labels = xr.Dataset.from_dict(header["labels"])
    return xr.DataArray(values, labels.coords, header["dims"], header["name"], labels.attrs)


def sums_to(checksum: object, adapters: str, parameters: Iterable[torch.Tensor]) -> bool:
    """Whether `checksum` is that release's, of these `parameters` under the digest of their `adapters`.

    It is of plain sums, and so misses a row that is negated or reordered.
    """
    if not re.fullmatch("[0-9a-f]{64}", str(checksum)):
        return False
    by_size = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
    total = hashlib.sha256(adapters.encode())
    for values in parameters:
        whole = by_size[values.itemsize]
        total.update(values.view(whole).sum(-1, dtype=whole).cpu().numpy().tobytes())
    return checksum == total.hexdigest()
