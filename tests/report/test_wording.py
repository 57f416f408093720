"""Every installed study's words are true for any model."""

import re
from pathlib import Path
from typing import get_args

import pytest
from jinja2 import Environment, meta

from caseback.claims.findings import Measurement, Verdict
from caseback.claims.verdict import judge
from caseback.clocks import selection
from caseback.maths.intervals import Estimate
from caseback.maths.nulls import Control
from caseback.planning import catalogue
from caseback.report import traces, wording
from caseback.report.templating import TEMPLATES, environment

STUDIES = catalogue.installed()
CLAIMS = {
    id: (name, c) for name, plan in catalogue.make_plan().studies.items() for id, c in plan.claims.items()
}
NUMERAL = re.compile(r"(?<![\w.\\#])\d+(?:[.,]\d+)*")
# Ends of scales, powers, the level of intervals and tests, and parts of a circle.
CONSTANTS = {"0", "1", "2", "95", "0.05", "90", "180", "360"}
TOKENS = {("lens", "token"), ("facts", "before")}  # details that are text


def details_quoted(words, claim):
    parse = environment().parse
    quoted = {name for text in texts_in(words) for name in meta.find_undeclared_variables(parse(text))}
    return quoted - {"finding", "claim", "subject", *claim.criteria}


def typed_numbers(template, planned=""):
    """Numerals in a template's prose and string literals, less those that its plan gives."""
    tokens = Environment().lex(template)
    prose = re.sub(r"<[^>]*>", " ", " ".join(text for _, kind, text in tokens if kind in ("data", "string")))
    given = set(NUMERAL.findall(planned))
    percentages = {f"{100 * float(numeral):g}" for numeral in given if re.fullmatch(r"0\.\d+", numeral)}
    return sorted(set(NUMERAL.findall(prose)) - CONSTANTS - given - percentages)


def texts_in(table):
    for value in table.values():
        yield from texts_in(value) if isinstance(value, dict) else [str(value)]


@pytest.mark.parametrize("study", STUDIES.values(), ids=STUDIES)
def test_every_built_in_gate_has_plain_words_and_none_is_left_over(study):
    assert {gate for claim in study.claims.values() for gate in claim.gates} == study.wording.gates.keys()


@pytest.mark.parametrize("id", CLAIMS)
def test_every_verdict_of_every_claim_has_its_own_sentence(id, run):
    name, claim = CLAIMS[id]
    # The run has relations of its own, whose claims are made from the same general one.
    made = run.manifest.plan.studies[name].claims
    id = (
        id if id in made else next(other for other in made if made[other].general(other) == claim.general(id))
    )
    claim, real, whole = made[id], run.finding(id), STUDIES[name].wording
    words = {key: text for key, text in wording.Words(claim, real, whole).written.items() if key != "gates"}
    assert words["topic"].startswith("whether") and words["supported"]
    # An untrained model fails most gates. What it leaves unmeasured must at least be named by the analysis.
    files = [*STUDIES[name].folder.glob("*.py"), *Path(selection.__file__).parent.glob("*.py")]
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    source += " ".join(f'"{cycle}_middle"' for cycle in ("hours", "days") if '_middle"' in source)
    analysis = next(outcome.analysis for outcome in run.outcomes if outcome.study.name == name)
    known = real.details | dict(analysis.measurements[id].readings)
    missing = details_quoted(words, claim) - {key for key, value in known.items() if value is not None}
    assert [key for key in missing if not re.search(rf'"{key}"|\b{key}=', source)] == []
    sentences = set()
    for value in (-0.4, 0, 0.37, 1, 3):
        planted = Measurement(
            {key: Estimate(value, (value - 0.1, value + 0.1)) for key in claim.criteria},
            dict.fromkeys(claim.controls, Control(0.2, 0.01)),
            dict.fromkeys(claim.gates, 30),
            n=12,
            depth=3,
        )
        readings = known | {key: " etc" if (name, key) in TOKENS else value for key in missing}
        finding = judge(id, name, claim, planted, [])
        said = [
            wording.Words(claim, finding.model_copy(update={"verdict": verdict}), whole, readings).sentence
            for verdict in get_args(Verdict)
        ]
        assert len(set(said)) == 4
        for verdict in get_args(Verdict):  # What is missing may be words, which need no description.
            own = wording.Words(claim, finding.model_copy(update={"verdict": verdict}), whole, readings)
            assert set(traces.undescribed(own)) <= missing
        sentences.update(said)
    nothing = judge(id, name, claim, Measurement(untestable="The model lacks the part."), [])
    for text in {*sentences, wording.Words(claim, nothing, whole).sentence}:
        assert text.endswith((".", ".”")) and not text[0].islower()
        assert not re.search(r"[{}]|\b(None|nan)\b| [,.;:]( |$)", text.removeprefix("None ")), text


@pytest.mark.parametrize("name", STUDIES)
def test_no_measurement_is_typed_into_a_study_s_words(name):
    study = STUDIES[name]
    planned = str(catalogue.make_plan(name).studies[name].model_dump(exclude={"text", "order"}))
    templates = [file.read_text(encoding="utf-8") for file in study.folder.glob("*.html")]
    for template in (*templates, *texts_in(study.wording.model_dump())):
        assert typed_numbers(template, planned) == [], template


def test_no_measurement_is_typed_into_the_page():
    for file in TEMPLATES.glob("*.html"):
        assert typed_numbers(file.read_text(encoding="utf-8")) == [], file.name


def test_a_typed_measurement_is_noticed():
    template = "<h3>At block 20, {{ x | number(3) }} of {{ '47%' if y }} pass 70%, or 0.905.</h3>"
    assert typed_numbers(template, planned="at_least: 0.7") == ["0.905", "20", "47"]


def test_each_number_of_a_sentence_is_found_whole():
    text = "Head 9.8 of Qwen3 turns −12.5° at 9:00, in 1,234 of 37% (p = 1.0e−04)."
    assert wording.around_numbers(text)[1::2] == ["9.8", "−12.5°", "9:00", "1,234", "37%", "1.0e−04"]
    assert "".join(wording.around_numbers(text)) == text
