"""What may be given as a direction, and the directions that serve as its control."""

from typing import TypeVar

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.model import arguments
from caseback.model.model import Model
from caseback.sparse.features import Features
from caseback.trials import Site, Subspace
from caseback.trials.values import is_whole, numbers, plain

# [depth, width], or one vector [width] for every depth. A probe's result stands for its `direction`.
# A subspace stands for its axes, [axis, width].
Direction = xr.DataArray | xr.Dataset | np.ndarray | Subspace
Control = int | xr.DataArray  # so many random directions, or directions [draw, ..., width] of the user's
Usual = TypeVar("Usual")
# The attribute that holds the state [depth, width] half way between a direction's two groups. A coordinate
# would not do: one depth's vector may be taken out of every depth, and `.sel` would drop the others.
MIDPOINT = "midpoint"


def as_array(direction: Direction) -> xr.DataArray:
    """The direction, with named axes."""
    if isinstance(direction, xr.Dataset):
        if "direction" not in direction.data_vars:
            raise CasebackError("This result holds no direction. Make one with caseback.direction or probe.")
        return direction["direction"]
    if isinstance(direction, xr.DataArray):
        return direction
    if isinstance(direction, Subspace):
        return xr.DataArray(direction.basis.T, {"axis": range(direction.basis.shape[1])}, ("axis", "width"))
    if isinstance(direction, Features):
        raise CasebackError("A dictionary has many directions. Give one, as in features.direction(12).")
    array = numbers(direction, "A direction, [depth, width] or [width],")
    return xr.DataArray(array, dims=("depth", "width")[-array.ndim :])


def fitting(model: Model, direction: Direction) -> xr.DataArray:
    """The direction with named axes, unless it was made for a model of another shape."""
    direction, blocks, width = as_array(direction), model.blocks, _width(model)
    if direction.sizes.get("width") != width:
        raise CasebackError(
            f"A direction for this model is [depth, width] or [width], with a width of {width}. "
            "Make one with caseback.direction."
        )
    if "depth" in direction.dims:
        # Depths may be a selection. All from 0 up are a whole model's, unless the array says otherwise.
        depths = direction.depth.values.tolist()
        implied = max(depths) if depths == list(range(len(depths))) else max(*depths, blocks)
        if (made_for := direction.attrs.get("blocks", implied)) != blocks:
            raise CasebackError(
                f"The direction has the depths of a model of {made_for} blocks, and this one has {blocks}. "
                "Make one for this model with caseback.direction, or give a single depth's vector."
            )
    # A difference of two states keeps their token, which says nothing of the prompts that it is used on.
    return (
        direction.drop_vars("token")
        if "token" in direction.coords and not direction.token.ndim
        else direction
    )


def usual_block(direction: Direction, otherwise: Usual) -> int | Usual:
    """A direction of one depth, such as a feature's, can only be added to the block that ends there."""
    if (array := as_array(direction)).sizes.get("depth") != 1:
        return otherwise
    if not (depth := int(array.depth[0])):
        raise CasebackError("Depth 0 is no block's output. To steer with it, select it and name a block.")
    return depth - 1


def controls(model: Model, direction: xr.DataArray, control: object, seed: object) -> xr.DataArray | None:
    """[draw, width] or [draw, depth, width]: the directions to set beside `direction`, if any are wanted."""
    rng = np.random.default_rng(arguments.whole(seed, "seed", 0))
    if isinstance(control, xr.DataArray) and set(control.dims) - {"depth"} == {"draw", "width"}:
        vectors = fitting(model, control)
        if "depth" in vectors.dims and "depth" in direction.coords:  # It is taken where the direction was.
            if not np.isin(direction.depth, vectors.depth).all():
                raise CasebackError("The control lacks a depth that the direction has. Give all its depths.")
            vectors = vectors.sel(depth=direction.depth.values)
    elif is_whole(count := plain(control)) and count >= 0:
        if not count:
            return None
        drawn = rng.normal(size=(arguments.whole(count, "control"), _width(model)))
        vectors = xr.DataArray(drawn, dims=("draw", "width"), attrs={"kind": "random"})
    else:
        raise CasebackError(
            "`control` must be a number of random directions, or directions [draw, depth, width] such as "
            "caseback.direction(..., shuffles=20) gives."
        )
    if "draw" in direction.dims:
        raise CasebackError("The direction has an axis `draw`, as its control does. Rename or select it.")
    return vectors.assign_coords(draw=range(vectors.sizes["draw"]))


def midpoint(model: Model, direction: xr.DataArray, to: object) -> np.ndarray | None:
    """[depth, width]: the states to whose level `direction` is to be projected. None stands for zero."""
    if not (to is None or (isinstance(to, str) and to in ("midpoint", "zero"))):
        raise CasebackError(f"A direction can be projected to 'midpoint' or to 'zero', not {to!r:.60}.")
    held = direction.attrs.get(MIDPOINT)
    if to == "zero" or (to is None and held is None):
        return None
    if held is None or np.shape(held) != (model.blocks + 1, _width(model)):
        raise CasebackError(
            "This direction holds no midpoint of two groups in this model. Make it with caseback.direction, "
            "or give to='zero'."
        )
    return np.asarray(held)


def kind_of(control: xr.DataArray) -> dict[str, str]:
    """The attribute that tells a plot what the controls are."""
    return {"kind": control.attrs["kind"]} if "kind" in control.attrs else {}


def _width(model: Model) -> int:
    model.keep_up()
    return model.network.place(Site("state", 0)).size
