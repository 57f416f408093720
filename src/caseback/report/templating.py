"""The Jinja environment of the pages and the studies' sections. No template comes from a run folder."""

import re
from types import CodeType
from typing import ClassVar

from jinja2 import BytecodeCache, Environment, FileSystemLoader, PrefixLoader, StrictUndefined
from jinja2.bccache import Bucket
from markupsafe import Markup, escape

from caseback import formats
from caseback.errors import without_home
from caseback.hashing import PACKAGE
from caseback.records import FORMAT
from caseback.report import anchors, opening, quoting, rows, specs, traces, wording

TEMPLATES = PACKAGE / "report" / "templates"


class _Compiled(BytecodeCache):
    """Each report has its own environment, and a run makes a report after every study."""

    codes: ClassVar[dict[tuple[str, str], CodeType | None]] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.code = self.codes.get((bucket.key, bucket.checksum))

    def dump_bytecode(self, bucket: Bucket) -> None:
        self.codes[bucket.key, bucket.checksum] = bucket.code


def environment() -> Environment:
    """A new one, to which the caller adds what its templates see."""
    made = Environment(
        loader=PrefixLoader({"page": FileSystemLoader(TEMPLATES)}),
        autoescape=True,
        undefined=StrictUndefined,
        bytecode_cache=_Compiled(),
    )
    made.filters.update(quoting.FILTERS, around_numbers=wording.around_numbers, with_code=_with_code)
    made.filters.update(with_keys=_with_keys)
    made.filters.update(packed=specs.packed, short_name=formats.short_name, without_home=without_home)
    made.filters.update(study_anchor=anchors.study_anchor, claim_anchor=anchors.claim_anchor)
    made.globals.update(traced_words=traces.traced_words, inabilities=opening.inabilities, section=None)
    made.globals.update(plan_format=FORMAT, tally=opening.tally, instruction=wording.INSTRUCTION.pattern)
    made.globals.update(formula=rows.FORMULA.pattern)
    made.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return made


def _with_keys(text: str) -> Markup:
    """A sentence about a plan as HTML, with each key such as `head_share` set as code."""
    return Markup(re.sub(r"\b[a-z][\w.]*_\w+", r"<code>\g<0></code>", str(escape(text))))


def _with_code(text: str) -> Markup:
    """Text as HTML, with what stands between backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
