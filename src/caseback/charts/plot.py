"""One call that draws any method's result, under a heading that says what is shown."""

import json
import sys
import textwrap
from collections.abc import Collection, Hashable, Sequence
from numbers import Real
from typing import TYPE_CHECKING

import altair as alt
import xarray as xr

from caseback import formats
from caseback.charts import charts
from caseback.charts.notebook import offline
from caseback.charts.plots import (
    ablation,
    arrays,
    audit,
    behaviour,
    chosen,
    circuits,
    contexts,
    diff,
    erasure,
    explanation,
    lens,
    neurons,
    probe,
    shapes,
    steering,
    texts,
)
from caseback.charts.plots.kit import Look, choice
from caseback.errors import CasebackError
from caseback.inputs.arguments import wrong
from caseback.trials.values import plain

if TYPE_CHECKING:
    from caseback.methods.explain import Explanation
    from caseback.methods.geometry import Geometry

# Each is asked in turn, and gives None for a result that is not of its kind. `arrays` draws the rest.
DRAWERS = (
    ablation.draw,
    audit.draw,
    behaviour.draw,
    circuits.draw,
    contexts.draw,
    diff.draw,
    explanation.draw,
    erasure.draw,
    lens.draw,
    steering.draw,
    neurons.draw,
    probe.draw,
    shapes.draw,
    texts.draw,
)
_LARGEST = 10_000  # pixels
_CHARACTER = 7  # pixels, in a title
_NOT_CHOICES = ("norm",)  # coordinates that describe a value, and do not pick one


def plot(
    result: "xr.Dataset | xr.DataArray | Explanation | Geometry | Sequence[str]",
    variable: str | None = None,
    *,
    title: str | None = None,
    width: int | None = None,
    height: int | None = None,
    limits: tuple[float, float] | None = None,
    x: Hashable = None,
    y: Hashable = None,
    colour: Hashable = None,
) -> charts.Figure:
    """An Altair chart of a method's result, or of a selection or mean of one.

    An explanation and a circuit are drawn as graphs, and so is a list of edges' names. A shape is drawn
    as labelled points. For an array of your own, `x`, `y` and `colour` each name an axis, a coordinate or a
    variable, and any axis that is left over becomes a menu.

    `variable` picks another of a Dataset's variables. `width` and `height` are the plotting area's, in
    pixels. `limits` are the low and high ends of a heat map's colours, or of the axis of values. With several
    pairs the chart opens on their mean. The lines under the `title` say what is shown.

    A notebook shows the chart, with no network; `.save("x.svg")` writes it, as do ".png" and ".pdf".
    """
    result = circuits.of_names(explanation.graph_of(shapes.layout_in(result)))
    dataset = _dataset(result, variable)
    variable = variable if dataset is result else None
    if not isinstance(title, str | None):
        raise wrong("title", title, "text")
    look = Look(_pixels(width, "width"), _pixels(height, "height"), _limits(limits))
    drawings = (draw(dataset, variable, look) for draw in DRAWERS)
    if (x, y, colour) != (None, None, None):
        drawing = chosen.draw(dataset, variable, look, x, y, colour)
    else:
        drawing = next(filter(None, drawings), None) or arrays.draw(dataset, variable, look)
    size = {name: pixels for name, pixels in (("width", look.width), ("height", look.height)) if pixels}
    notes = [*([str(drawing.title)] if title else []), *_described(dataset, drawing.unmoved), *drawing.notes]
    heading = _heading(title or str(drawing.title), notes, drawing.menus, look.width or charts.WIDTH)
    chart = drawing.chart.properties(title=heading, **size)
    if drawing.menus:  # Another choice may have a longer heading, or longer labels.
        chart = chart.properties(autosize=alt.AutoSizeParams(resize=True))
    return offline(charts.themed(chart))


def _dataset(result: object, variable: str | None) -> xr.Dataset:
    if isinstance(result, xr.DataArray):
        name = str(result.name or "value")
        is_an_axis = name in (*result.dims, *result.coords)  # as in the states of heads or of neurons
        note = {"note": result.attrs["note"]} if "note" in result.attrs else {}
        return result.to_dataset(name="activation" if is_an_axis else name).assign_attrs(note)
    if not isinstance(result, xr.Dataset):
        raise CasebackError(
            f"plot draws a method's result, or any xarray value, not a {type(result).__name__}."
        )
    names = list(map(str, result.data_vars))
    if not names or variable not in (None, *names):
        raise CasebackError(f"This result has no variable {variable!r}. It has: {', '.join(names)}.")
    return result


def _pixels(given: object, name: str) -> int | None:
    if given is not None and not (isinstance(given, Real) and 50 <= plain(given) <= _LARGEST):
        raise wrong(name, given, f"a number of pixels from 50 to {_LARGEST:,} (an inch is 72 in a PDF)")
    return None if given is None else round(float(given))


def _limits(given: object) -> tuple[float, float] | None:
    match plain(given):
        case None:
            return None
        case [low, high] if all(isinstance(plain(end), Real) for end in (low, high)):
            if -sys.float_info.max <= plain(low) < plain(high) <= sys.float_info.max:
                return float(low), float(high)
    raise wrong("limits", given, "a low and a higher number, such as (-1, 1)")


def _described(result: xr.Dataset, unmoved: Collection[str]) -> list[str]:
    """The method's own note, and what `.sel` picked, which it leaves behind as coordinates with no axis."""
    picked = {str(name): coord.item() for name, coord in result.coords.items() if not coord.dims}
    choices = [choice(name, value) for name, value in picked.items() if name not in (*_NOT_CHOICES, *unmoved)]
    return [str(result.attrs["note"]), *choices] if "note" in result.attrs else choices


def _heading(title: str, notes: Sequence[str], menus: Sequence[str], width: int) -> alt.Title:
    """With menus the title is an expression, so that a saved figure names what was chosen in them."""
    length = max(width // _CHARACTER, 40)
    text: list[str] | alt.ExprRef = textwrap.wrap(formats.printable(title), length)
    if menus:
        picked = " + '; ' + ".join(f"{json.dumps(choice(dim, ''))} + chosen_{dim}" for dim in menus)
        wrapped = rf"trim(replace({picked}, regexp('(.{{1,{length}}})(\\s|$)', 'g'), '$1\n'))"
        text = alt.ExprRef(rf"split(join({json.dumps(text)}, '\n') + '\n' + {wrapped}, '\n')")
    lines = [line for note in notes for line in textwrap.wrap(formats.printable(note), length)]
    style = {"subtitleColor": charts.INK, "subtitleFontSize": 12, "anchor": "start", "offset": 10}
    return alt.Title(
        text[0] if not menus and len(text) == 1 else text, subtitle=lines or alt.Undefined, **style
    )
