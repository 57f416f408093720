"""What a claim's function returns, from any kind of array, with every control in the order of the values."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from caseback.errors import CasebackError
from caseback.inputs.arguments import wrong


class Evidence:
    """`values` [item] are the measurements, whose mean is the claim's estimate.

    Each of the `controls` is the same measurement made under a null: [draw, item], or [item] if there is only
    one. `groups` [item] says which items are not independent, such as the wordings of one fact; bounds and
    tests then count the groups. `labels` [item] name the items on the page.

    Each may be a list, or a NumPy, torch, pandas or xarray array. Named axes and their coordinates are
    matched with those of the values, whose own coordinate gives the labels.
    """

    def __init__(
        self,
        values: Any,
        controls: Mapping[str, Any] | None = None,
        *,
        groups: Any = None,
        labels: Any = None,
    ) -> None:
        values = pd.Series(values) if isinstance(values, dict) else values
        self.values = _numbers(values, "the values")
        if self.values.ndim != 1:
            raise CasebackError(
                f"Give one value for each item, and not the shape {list(self.values.shape)}. Select or "
                "average over any other axis. Keep the items apart: the bounds come from their spread."
            )
        self._dim = values.dims[0] if isinstance(values, xr.DataArray) else None
        self._keys = _keys(values)
        self._is_named = self._keys is not None and not isinstance(self._keys, pd.RangeIndex)
        numbered = [f"item {number}" for number in range(len(self.values))]
        usual = self._keys if self._is_named else numbered
        self.labels = self._names(usual if labels is None else labels, "labels")
        if self._keys is None and labels is not None:
            self._keys = pd.Index(self.labels)
        self.groups = self._names(groups, "groups")
        if controls is not None and not isinstance(controls, Mapping):
            raise wrong("controls", controls, 'a dict of named controls, such as {"shuffled": draws}')
        self.controls = {name: self._control(name, draws) for name, draws in (controls or {}).items()}

    def __repr__(self) -> str:
        controls = "".join(f"; {name}: {draws.mean():.3g}" for name, draws in self.controls.items())
        return f"<caseback.Evidence: {len(self.values)} items with mean {self.values.mean():.3g}{controls}>"

    def _control(self, name: object, given: Any) -> np.ndarray:
        if not isinstance(name, str) or not name.strip():
            raise CasebackError(
                f"A control's name must be text, not {name!r}. Say what it is, as in 'shuffled'."
            )
        what, count = f"the control “{name}”", len(self.values)
        draws = _numbers(self._aligned(given, what), what)
        if draws.ndim not in (1, 2) or draws.shape[-1] != count:
            remedy = "Transpose it." if draws.shape[:-1] == (count,) else "Measure it on the same items."
            raise CasebackError(
                f"The control “{name}” has the shape {list(draws.shape)}. With {count} values it must be "
                f"[draw, {count}], or [{count}] for a single draw. {remedy}"
            )
        return np.atleast_2d(draws)

    def _names(self, given: Any, what: str) -> list[str]:
        if given is None:
            return []
        if isinstance(given, str | set | frozenset) or not isinstance(given, Iterable):
            raise wrong(what, given, "a list with an entry for each value")
        names = _plain(self._aligned(given, f"the {what}"))
        names = names.tolist() if hasattr(names, "tolist") else list(names)
        if len(names) != len(self.values):
            raise CasebackError(
                f"There are {len(names)} {what} for {len(self.values)} values. Give one each."
            )
        if what == "groups" and any(pd.isna(name) is True for name in names):
            raise CasebackError("Some of the groups are missing. Give every item its group.")
        return [str(name).encode(errors="backslashreplace").decode() for name in names]

    def _aligned(self, given: Any, what: str) -> Any:
        """With the items on the last axis, in the order of the values."""
        if isinstance(given, list | tuple):
            return [self._aligned(row, what) if getattr(row, "ndim", 0) else row for row in given]
        if isinstance(given, dict):
            given = pd.Series(given)
        if isinstance(given, pd.DataFrame):
            by_row = self._has_our_items(given.index) and not self._has_our_items(given.columns)
            given = given.T if by_row else given
        elif isinstance(given, xr.DataArray) and given.ndim:
            given = given.transpose(..., self._item_axis(given, what))
        keys = _keys(given)
        if keys is None or self._keys is None or keys.equals(self._keys):
            return given
        if self._has_our_items(keys):
            return np.asarray(given)[..., keys.get_indexer(self._keys)]
        if self._is_named and not isinstance(keys, pd.RangeIndex) and len(keys) == len(self._keys):
            raise CasebackError(
                f"The items of {what} are not named as those of the values are: they start with {keys[0]!r} "
                f"and {self._keys[0]!r}. If they correspond in order, give a plain array, as `.values` does."
            )
        return given

    def _has_our_items(self, keys: pd.Index) -> bool:
        if self._keys is None or len(keys) != len(self._keys):
            return False
        return keys.equals(self._keys) or (keys.is_unique and set(keys) == set(self._keys))

    def _item_axis(self, given: xr.DataArray, what: str) -> Hashable:
        if self._dim in given.dims:
            return self._dim
        fitting = [dim for dim in given.dims if dim != "draw" and given.sizes[dim] == len(self.values)]
        if len(fitting) != 1:
            raise CasebackError(
                f"It is not clear which axis of {what} holds the {len(self.values)} items: it has "
                f"{dict(given.sizes)}. Name that axis as in the values, and any other `draw`."
            )
        return fitting[0]


def _keys(array: object) -> pd.Index | None:
    """The coordinate of the last axis, if it has one."""
    if isinstance(array, pd.Series | pd.DataFrame):
        return array.axes[-1]
    return array.indexes.get(array.dims[-1]) if isinstance(array, xr.DataArray) and array.ndim else None


def _plain(given: Any) -> Any:
    """Without torch, pandas or xarray, at any depth of lists."""
    if hasattr(given, "detach"):
        return given.detach().cpu().tolist()  # NumPy has no bfloat16.
    if isinstance(given, np.ma.MaskedArray):
        return np.ma.filled(given.astype(float), np.nan)
    if hasattr(given, "__array__"):
        return np.asarray(given).tolist()
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping | set | frozenset):
        return [_plain(item) for item in given]
    return given


def _numbers(given: object, what: str) -> np.ndarray:
    plain = _plain(given)
    try:
        array = np.array(plain)
    except ValueError as error:
        raise CasebackError(f"The rows of {what} differ in length. Give each one number an item.") from error
    if array.dtype.kind not in "biuf":
        odd = next((item for item in array.ravel().tolist() if not isinstance(item, int | float)), given)
        raise CasebackError(f"Only numbers can be in {what}, and not {odd!r:.60}. Give a list or an array.")
    if not array.size:
        raise CasebackError(f"There is nothing in {what}. Give a number for each item.")
    if len(bad := np.argwhere(~np.isfinite(np.atleast_1d(array)))):
        raise CasebackError(
            f"There is NaN or infinity in {what}: {len(bad)} of {array.size}, first at {bad[0].tolist()}. "
            "Mend the measurement, or leave such items out by a rule in the function."
        )
    return array.astype(float)
