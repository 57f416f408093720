import numpy as np
import pages
import pytest
import specimen

import caseback
from caseback.network.tokens import Tokens
from caseback.planning import catalogue
from caseback.report import traces
from caseback.report.writing import words_of
from caseback.store.setup import Setup
from caseback.studies.halfsteps import design


def test_the_specimen_is_taught_whole_answers_and_no_half_step():
    table = specimen.curriculum(seed=0)
    asked = design.lines(Setup(catalogue.make_plan("halfsteps").studies["halfsteps"]))
    assert (asked.text.isin(table.text) == asked.role.isin(design.NEIGHBOURS)).all()
    assert not table.text.str.contains("90 minutes|36 hours").any()
    tokens = Tokens(specimen.train_tokenizer(table))
    ids, labels = specimen.labelled(tokens, "9:00 + 1 hour = ", "10:00").T
    assert [tokens.label(label) for label in labels[labels != specimen.UNTAUGHT]] == list("10:00\n")
    assert tokens.text(ids) == "9:00 + 1 hour = 10:00\n"
    first, again = (next(specimen.batches(table, tokens, np.random.default_rng(0))) for _ in range(2))
    assert first.equal(again)


@pytest.mark.slow
def test_the_specimen_passes_every_gate_of_the_suite(tmp_path):
    """Its verdicts are results, and are not asserted."""
    model = specimen.save(tmp_path / "model")
    finished = caseback.run(model, studies=["clocks"], out=tmp_path / "run", progress=False)
    assert not finished.failed
    assert {finding.study for finding in finished.findings} == set(catalogue.select("clocks"))
    assert {f.id: f.reason for f in finished.findings if f.verdict == "untestable"} == {}
    assert caseback.verify(tmp_path / "run")
    said = [words_of(outcome, id) for outcome in finished.outcomes for id in outcome.findings]
    assert [(words.finding.id, name) for words in said for name in traces.undescribed(words)] == []
    with pages.chromium() as browser:
        visit = pages.Visit(browser, finished.page)
        assert visit.page.evaluate(pages.FIRST_READING) < 6000
        assert visit.count(".main-findings li") == 7 and visit.count(".stack li a") > 0
        assert visit.draw_all().blank_figures() == visit.trouble == []
