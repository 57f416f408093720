"""The atlas of a planted ring, a user's files, and the page."""

import html
import re
import tomllib

import judging
import pages
import planted_ring
import pytest
import tiny
from planted_ring import MONTHS, OTHERS
from typer.testing import CliRunner

import caseback
from calibration.running import quick_plan
from caseback import CasebackError
from caseback.cli.main import app
from caseback.methods.word_states import CARRIERS
from caseback.studies.shapes.reader import read_words

SIX = MONTHS[:6]
TABLE = "".join(f"{month},{number}\n" for number, month in enumerate(SIX))


def read(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return read_words(tmp_path / name)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    sets = {"year": {"words": sorted(MONTHS)}, "rest": {"words": [*OTHERS, "<img src=x>"]}}
    scales = {"dates": {"words": MONTHS, "values": [[number] for number in range(12)]}}
    settings = {"clouds": 99, "shuffles": 19, "moves": 12}
    asked = {"prompts": ["It is {} now"], "answers": OTHERS, "depth": 0}
    uses = {"places": asked | {"of": "year"}, "nothing": asked | {"of": "rest"}}
    tables = {"sets": sets, "scales": scales, "uses": uses, "carriers": ["It is {}", "Today {}"]}
    plan = {"shapes": tables | {"settings": settings}}
    return caseback.run(planted_ring.model(), "shapes", tmp_path_factory.mktemp("run"), plan=plan)


def test_the_planted_ring_passes_every_claim_and_other_words_none(run):
    supported = {found.id for found in run.findings if found.verdict == "supported"}
    assert supported == {
        f"shapes.{name}"
        for name in ("found.vocabulary", "order.year", "ring.year", "values.dates", "used.places")
    }
    assert (
        run.finding("shapes.ring.rest").verdict == run.finding("shapes.used.nothing").verdict == "untestable"
    )


def test_the_page_says_how_to_ask_of_a_set_that_has_no_prompts(run):
    shown = re.search(r"<code>(format = 3.*?)</code>", run.page.read_text(encoding="utf-8"), re.DOTALL)[1]
    (use,) = tomllib.loads(html.unescape(shown))["shapes"]["uses"].values()
    assert use["of"] == "dates" and "{}" in use["prompts"][0]


@pytest.mark.parametrize(
    ("sets", "use", "message"),
    [
        ("", {}, "no words to move"),
        ("ab", {}, "exactly one set"),
        ("a", {"of": "b"}, "There are: a"),
        ("a", {"prompts": ["It is"]}, "needs one {}"),
    ],
)
def test_prompts_that_move_no_one_word_are_refused(sets, use, message):
    tables = {"uses": {"next": {"prompts": ["After {}"]} | use}}
    tables |= {"sets": {name: {"words": SIX} for name in sets}} if sets else {}
    with pytest.raises(CasebackError, match=message):
        quick_plan("shapes", 0, {"shapes": tables})


def test_the_page_has_each_shape_and_the_run_verifies(run):
    page = run.page.read_text(encoding="utf-8")
    assert "finds 1 ring and 0 lines" in pages.words(page, "shapes") and "The period is 12" in pages.words(
        page, "shapes"
    )
    assert "The order closes into a ring, which" in pages.words(page, "shapes")
    assert "<img" not in page.partition('<script type="module">')[0]
    assert CliRunner().invoke(app, ["verify", str(run.folder.path)]).exit_code == 0


def test_the_study_reads_words_as_the_method_does():
    assert tuple(judging.planned("shapes").stimuli["carriers"]) == CARRIERS


@pytest.mark.slow
@pytest.mark.parametrize("words", [None, "\n".join(MONTHS)])
def test_the_command_finds_nothing_in_an_untrained_model(tmp_path, words):
    arguments = ["shapes", str(tiny.save(tmp_path / "model")), "--quick", f"--out={tmp_path / 'run'}"]
    if words:
        (tmp_path / "words.txt").write_text(words)
        arguments.append(f"--words={tmp_path / 'words.txt'}")
    done = CliRunner().invoke(app, arguments)
    assert done.exit_code == 0, done.output
    assert "supported" not in {found.verdict for found in caseback.open(tmp_path / "run").findings}


@pytest.mark.slow
@pytest.mark.parametrize("width", [pages.DESK, pages.PHONE])
def test_each_shape_plays_through_depth(run, width):
    with pages.chromium() as browser:
        visit = pages.Visit(browser, run.page, width).draw_all()
        chart = visit.page.locator('[data-figure="shapes.words_1"][data-drawn]')
        dot = chart.locator('path[aria-label*="word: May"]')
        chart.locator("input[type=range]").fill("0")
        before = dot.get_attribute("transform")
        chart.locator("input[type=range]").fill("4")
        chart.locator(f'path[aria-label*="word: May"]:not([transform="{before}"])').wait_for()
        assert (visit.trouble, visit.blank_figures(), visit.sideways_scroll()) == ([], [], 0)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("words.txt", "\r\n".join(SIX) + "\r\n\r\n"),
        ("words.txt", "\ufeffWord\n" + "\n".join(SIX)),
        ("words.csv", "\n".join(SIX)),
        ("words.csv", "word;note\n" + "".join(f"{month};a month\n" for month in SIX)),
        ("words.json", str(SIX).replace("'", '"')),
    ],
)
def test_a_list_is_read_however_it_is_saved(tmp_path, name, text):
    assert read(tmp_path, name, text).tables == {
        "searches": {},
        "scales": {},
        "sets": {"list": {"words": SIX}},
    }


@pytest.mark.parametrize(("value", "words"), [(15, SIX), (7, [*SIX, "Total"])])
def test_a_last_row_is_a_total_only_if_it_adds_up(tmp_path, value, words):
    assert (
        read(tmp_path, "words.csv", f"word,value\n{TABLE}Total,{value}").tables["scales"]["table"]["words"]
        == words
    )


def test_rows_that_cannot_be_used_are_named(tmp_path):
    found = read(
        tmp_path, "words.csv", f"word,value\n{TABLE}May,4\nJuly,\n,3\nAugust,#N/A\nnever,\N{MINUS SIGN}1e3\n"
    )
    assert found.tables["scales"]["table"] == {
        "words": [*SIX, "never"],
        "values": [[n] for n in (*range(6), -1000)],
    }
    assert [row.row for row in found.left_out] == ["row 8", "row 9", "row 10", "row 11"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"word,value\n{TABLE}May,9\n", "differs in row 6"),
        (f'word,value\n{TABLE}July,"1,234"\n', "not a plain number"),
        (f"word,year\n{TABLE}", "numbers under 'year'"),
        (TABLE, "needs the columns word, value"),
        ("value\n1\n2\n3\n4\n5\n6\n", "needs the columns word, value"),
        ("May\nJune\n", "2 usable words"),
    ],
)
def test_a_file_that_might_be_misread_is_refused(tmp_path, text, message):
    with pytest.raises(CasebackError, match=message):
        read(tmp_path, "words.csv", text)
