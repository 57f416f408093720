"""Lines of text, with each token shaded by the activation of a neuron or a feature."""

import unicodedata

import altair as alt
import numpy as np
import pandas as pd
import xarray as xr

from caseback import formats
from caseback.charts import charts
from caseback.charts.plots.kit import Drawing, Look, rows, with_menus

# A chart cannot measure its text, so the font is one whose letters are all equally wide.
_FONT, _SIZE, _LETTER = "Menlo, Consolas, Liberation Mono, DejaVu Sans Mono, monospace", 11, 6.6
_LINE, _MARGIN, _LONGEST = 20, 92, 24  # pixels, pixels, and letters of a token
_MOST_FEATURES = 100  # in a menu
_SHOWN = ("\t", "⇥"), ("\n", "↵")


def draw(
    result: xr.Dataset, variable: str | None, look: Look, quantity: str = "Activation"
) -> Drawing | None:
    """Contexts in a corpus are lined up at their peaks. Whole prompts are wrapped like prose."""
    along = next((dim for dim in ("offset", "position") if dim in result.dims), None)
    is_shaded = "activation" in result and "token" in result.coords and variable in (None, "activation")
    # `states` labels its tokens too, but a whole site has too many units to read one at a time.
    is_whole = {"width", "block"} & set(result.dims) or ("block" in result.coords and "neuron" in result.dims)
    if not along or not is_shaded or is_whole or result.sizes.get("feature", 0) > _MOST_FEATURES:
        return None
    unit = "feature" if "feature" in result.coords else "neuron"
    down = ["sample", "rank"] if along == "offset" else ["prompt"]
    result = result[["activation"]].assign(text=result.token.broadcast_like(result.activation))
    menus = [dim for dim in result.dims if dim not in (*down, along)]
    for dim in down:
        result = result if dim in result.dims else result.expand_dims(dim)
    result = result.reset_coords(drop=True).transpose(*menus, *down, along)
    frame = rows(result.activation)
    frame["token"] = list(map(_visible, result.text.values[result.activation.notnull().values]))
    frame["size"] = frame.token.map(_pixels)
    lines, width = [*menus, *down], look.width or (780 if along == "offset" else charts.WIDTH)
    frame = _at_peaks(frame, lines, width) if along == "offset" else _wrapped(frame, width)
    title = f"A {unit}'s activation" + (
        " in contexts from the corpus" if along == "offset" else " at each token"
    )
    notes = ["The number is the activation at the token in bold"] if along == "offset" else []
    drawing = Drawing(_shaded(frame, width, look, quantity), title, [*notes, *look.clipped(frame.value)])
    return with_menus(drawing, frame, menus)


def _visible(token: str) -> str:
    for character, shown in _SHOWN:
        token = token.replace(character, shown)
    token = formats.printable(token)
    return token if len(token) <= _LONGEST else token[: _LONGEST - 1] + "…"


def _pixels(token: str) -> float:
    """A token that only begins a character has no text, and still needs room for its shade."""
    letters = sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in token)
    return _LETTER * max(letters, 0.5)


def _at_peaks(frame: pd.DataFrame, lines: list, width: int) -> pd.DataFrame:
    """A line for each context, with a blank one between the samples. Tokens that overrun it are left out."""
    by_line = [frame[dim] for dim in lines]
    before_peak = frame["size"].where(frame.offset < 0, 0).groupby(by_line).transform("sum")
    left = frame["size"].groupby(by_line).cumsum() - frame["size"] - before_peak + 0.72 * width
    samples, ranks = pd.factorize(frame["sample"])[0], pd.factorize(frame["rank"], sort=True)[0]
    labels = frame["sample"].astype(str) + " " + frame.value.map("{:.2f}".format).str.replace("-", "−")
    frame = frame.assign(
        left=left, line=samples * (ranks.max() + 2) + ranks, label=labels.where(frame.offset == 0)
    )
    return frame[(frame.offset == 0) | ((left >= _MARGIN) & (left + frame["size"] <= width))]


def _wrapped(frame: pd.DataFrame, width: int) -> pd.DataFrame:
    """Each prompt starts a line. Every choice of the menus has the same tokens, and so the same places."""
    tokens = frame.drop_duplicates(["prompt", "position"])[["prompt", "position", "size"]]
    places, line = [], -1.5
    for _, prompt_tokens in tokens.groupby("prompt", sort=False):
        line, left = line + 1.5, 0.0
        for position, size in zip(prompt_tokens.position, prompt_tokens["size"], strict=True):
            if left and left + size > width:
                line, left = line + 1, 0.0
            places.append(
                {"prompt": prompt_tokens.prompt.iloc[0], "position": position, "line": line, "left": left}
            )
            left += size
    return frame.merge(pd.DataFrame(places)).assign(label=None).drop(columns="prompt")


def _shaded(frame: pd.DataFrame, width: int, look: Look, quantity: str) -> alt.LayerChart:
    count = frame.line.max() + 1
    frame = frame.assign(right=frame.left + frame["size"], top=frame.line - 0.45, bottom=frame.line + 0.45)
    across = alt.Scale(domain=[0, width], nice=False)
    down = alt.Scale(domain=[count - 0.5, -0.5], nice=False, zero=False)
    base = charts.chart(frame, int(np.ceil(_LINE * count)), width).encode(
        alt.X("left:Q", scale=across, axis=None),
        alt.Y("line:Q", scale=down, axis=None),
        tooltip=["token:N", alt.Tooltip("value:Q", title=quantity)],
    )
    colour = look.colour(frame.value, quantity)
    shades = base.mark_rect(opacity=0.7).encode(
        colour, x2="right:Q", y=alt.Y("top:Q", scale=down, axis=None), y2="bottom:Q"
    )
    style = {"font": _FONT, "fontSize": _SIZE, "align": "right", "baseline": "middle"}
    weight = alt.expr("isValid(datum.label) ? 'bold' : 'normal'")
    # Vega trims the space that begins a token, so its text is placed by its end.
    ends = alt.X("right:Q", scale=across, axis=None)
    tokens = base.mark_text(fontWeight=weight, **style).encode(ends, text="token:N")
    labels = base.transform_filter("isValid(datum.label)").mark_text(opacity=0.7, **style)
    return alt.layer(shades, tokens, labels.encode(x=alt.value(_MARGIN - _LETTER), text="label:N"))
