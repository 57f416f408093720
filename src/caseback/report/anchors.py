"""The ids that links lead to, as in `report.html#facts`. No two things on a page may share one.

A study or a claim goes by its bare name where that is safe, and otherwise has its kind in front.
"""

import re
from functools import cache

from caseback.hashing import PACKAGE

# How the ids start that the templates, and Vega, make from other names.
_PREFIXED = re.compile(r"(figure|study|claim|rows|items|section|finding|run\d+|vg|vega)-|(clip|gradient_)\d")


def study_anchor(name: str) -> str:
    """The id of a study's section. A bare one has no dot."""
    return name if "." not in name and _is_free(name) else f"section-{name}"


def claim_anchor(id: str) -> str:
    """The id of a claim's finding. A bare one has a dot."""
    return id if "." in id and _is_free(id) else f"finding-{id}"


def _is_free(name: str) -> bool:
    return name not in _fixed_ids() and not _PREFIXED.match(name)


@cache
def _fixed_ids() -> set[str]:
    templates = (PACKAGE / "report" / "templates").glob("*.html")
    return {
        id for file in templates for id in re.findall(r' id="([\w-]+)"', file.read_text(encoding="utf-8"))
    }
