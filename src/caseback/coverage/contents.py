"""What an object holds, as plainer objects, leaving out what differs between processes and machines."""

import copyreg
import sys
from collections.abc import Iterator
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from caseback.coverage.origins import public_name
from caseback.hashing import digest


def contents(value: Any) -> object:
    """Raises if the object cannot say what it holds, as an open file or a generator cannot."""
    if _is(value, "torch", "Tensor"):
        dense = value.detach().to_dense().cpu().contiguous().reshape(-1)
        return (
            str(value.dtype),
            tuple(value.shape),
            digest(dense.view(sys.modules["torch"].uint8).numpy().data),
        )
    if _is(value, "caseback.model.model", "Model"):
        from caseback.model.identity import weights_checksum  # A loaded model has brought torch already.

        tokens = value.tokens
        return weights_checksum(value), tokens.tokenizer, tokens.start, tokens.chat, *value.in_force
    if _is(value, "transformers.modeling_utils", "PreTrainedModel"):
        return type(value), dict(value.state_dict())
    if _is(value, "transformers.tokenization_utils_base", "PreTrainedTokenizerBase"):
        return digest(repr(sorted(value.get_vocab().items())).encode()), value.chat_template
    match value:
        case np.ma.MaskedArray():
            return value.data, np.ma.getmaskarray(value)
        case np.ndarray() | np.generic() if value.dtype.kind in "biufcmM":
            return str(value.dtype), value.shape, digest(value.tobytes())
        case np.ndarray() | np.generic():
            return value.dtype.names, value.tolist()
        case pd.DataFrame():
            return value.index, value.columns, [column.to_numpy() for _, column in value.items()]
        case pd.Series():
            return value.index, value.name, value.to_numpy()
        case pd.Index():
            return list(value.names), value.tolist()
        case xr.Variable():
            return value.dims, value.values, value.attrs
        case xr.DataArray():
            return value.name, value.variable, dict(value.coords.variables)
        case xr.Dataset():
            return dict(value.variables), value.attrs
        case MappingProxyType():
            return dict(value)
    return _name_in_its_library(value) or _as_pickled(value)


def _is(value: object, module: str, name: str) -> bool:
    """Without importing the module: if it is not loaded, none of its objects exists."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _name_in_its_library(value: object) -> str | None:
    """Such as `scipy.stats.norm`, or the generator behind `random.shuffle`, which a run seeds."""
    module = type(value).__module__
    if module.partition(".")[0] not in ("random", "numpy", "scipy", "dataclasses", "pydantic_core"):
        return None
    members = vars(sys.modules[module]).items()
    return next((public_name(module, name) for name, member in members if member is value), None)


def _as_pickled(value: object) -> object:
    """The parts from which pickle would rebuild it. Nothing is pickled, since those bytes vary."""
    reducer = copyreg.dispatch_table.get(type(value))
    parts = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(parts, str):
        return type(value), parts
    return type(value), [list(part) if isinstance(part, Iterator) else part for part in parts]
