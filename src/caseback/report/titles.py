"""The words that an exported figure carries, since it has left the page that explained it."""

import re
import textwrap

from markupsafe import Markup

from caseback import formats
from caseback.charts import charts
from caseback.report.controls import controls_of
from caseback.report.report import Report
from caseback.report.specs import Spec
from caseback.report.wording import INSTRUCTION

_LINE = 110  # characters, which at this size are about as wide as a figure
_MARKS = re.compile(r'<span class="mark">([^<]*)</span>')


def titled(report: Report, id: str, spec: Spec) -> Spec:
    """The figure `id` under its model and name, the settings of its controls, and its caption."""
    heading = spec.get("title", [])
    heading = heading.get("text", []) if isinstance(heading, dict) else heading
    settings = [control.setting for control in controls_of(spec)]
    caption = INSTRUCTION.sub("", Markup(_MARKS.sub(r"(\1)", report.captions.get(id, ""))).striptags())
    paragraphs = [*([heading] if isinstance(heading, str) else heading), " · ".join(settings), caption]
    # A caption is written once, so any number in it may be of the figure as it opened.
    left = [control.setting for control in controls_of(report.figures[id]) if control.setting not in settings]
    if left and re.search(r"\d", caption):
        paragraphs.append(f"The caption was written for {' · '.join(left)}.")
    title = {
        "text": formats.printable(f"{report.manifest.model.title} · {id}"),
        "subtitle": [line for text in paragraphs for line in textwrap.wrap(formats.printable(text), _LINE)],
        "subtitleColor": charts.INK,
        "subtitleFontSize": 11,
        "subtitlePadding": 6,
        "anchor": "start",
        "offset": 14,
    }
    return spec | {"title": title}
