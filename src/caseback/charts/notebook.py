"""Charts that a notebook shows with no network. Altair's own display fetches its scripts from a CDN."""

import base64
import os
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import altair as alt
import vl_convert

from caseback.charts.charts import Figure
from caseback.inputs.writing import save_as

# JupyterLab and Notebook bring their own Vega-Lite, of version 5. Our charts use nothing that is newer.
_MIME, _SCHEMA = "application/vnd.vegalite.v5+json", "https://vega.github.io/schema/vega-lite/v5.json"


class _Offline:
    def _repr_mimebundle_(self: Figure, *args: object, **kwargs: object) -> dict | None:
        """The live chart, and a picture of it for viewers that run no scripts."""
        if alt.renderers.active != "default":  # The user has chosen how charts are shown.
            return alt.TopLevelMixin._repr_mimebundle_(self, *args, **kwargs)
        spec = self.to_dict(validate=False)
        # On white, as in a saved figure. A notebook's canvas does not take its ink from a dark theme.
        spec = {"background": "white"} | spec
        picture = vl_convert.vegalite_to_png(spec, allowed_base_urls=[])
        live = spec | {"$schema": _SCHEMA}
        return {_MIME: live, "image/png": base64.b64encode(picture).decode()}

    def save(
        self: Figure, fp: str | os.PathLike | IO, format: str | None = None, *args: object, **kwargs: Any
    ) -> None:
        """As Altair's, but on white, since black text on a clear ground is lost in a dark viewer.

        A file that is already at the path stands until the new one is whole.
        """
        chart = self.properties(background="white") if self.background is alt.Undefined else self
        if not isinstance(fp, str | os.PathLike):
            alt.TopLevelMixin.save(chart, fp, format, *args, **kwargs)
            return
        written: list[str | bytes] = []
        sink = SimpleNamespace(write=written.append)
        format = format or Path(fp).suffix.removeprefix(".")
        alt.TopLevelMixin.save(chart, sink, format, *args, **kwargs)
        encoding = kwargs.get("encoding", "utf-8")
        save_as(fp, b"".join(part.encode(encoding) if isinstance(part, str) else part for part in written))


class _Chart(_Offline, alt.Chart): ...


class _LayerChart(_Offline, alt.LayerChart): ...


class _FacetChart(_Offline, alt.FacetChart): ...


class _HConcatChart(_Offline, alt.HConcatChart): ...


class _VConcatChart(_Offline, alt.VConcatChart): ...


class _ConcatChart(_Offline, alt.ConcatChart): ...


def offline(chart: Figure) -> Figure:
    """A copy of `chart` that shows itself offline, as do the charts that its methods return."""
    copy = chart.copy(deep=False)
    for kind in _Offline.__subclasses__():
        if isinstance(chart, kind.__bases__[-1]):
            object.__setattr__(copy, "__class__", kind)  # Altair would take it for a property of the chart.
    return copy
