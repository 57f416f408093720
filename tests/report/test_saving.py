"""What a reader who has only the page can save from it."""

import csv
import io
import shutil
import struct
import xml.etree.ElementTree as ET

import pages
import pytest

from caseback import formats


@pytest.fixture(scope="module")
def page(browser, run, tmp_path_factory):
    """In the dark, and away from its run."""
    alone = tmp_path_factory.mktemp("downloads") / "report.html"
    visit = pages.Visit(browser, shutil.copy(run.page, alone), scheme="dark")
    yield visit.page
    assert visit.trouble == []


def saved(page, within, kind):
    with page.expect_download() as started:
        page.locator(within).get_by_text(f"Save as {kind}").first.click()
    assert started.value.suggested_filename.endswith(f".{kind.lower()}")
    return started.value.path().read_bytes()


def words_in(svg):
    return " ".join(text.text or "" for text in svg.iterfind(".//{*}text"))


def rows_in(content):
    """Quoted cells are text, and the others numbers."""
    assert content.startswith(b"\xef\xbb\xbf")
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig")), quoting=csv.QUOTE_NONNUMERIC))


def test_a_figure_is_saved_as_it_is_set_in_black_on_white(page, run):
    figure = '[id="figure-lens.table"]'
    page.evaluate("location.hash = '#figure-lens.table'")
    page.select_option(f"{figure} select", "40")
    page.locator(f"{figure} figcaption").evaluate(
        "caption => caption.prepend('Select a head to see. It is so. ')"
    )
    page.click(f"{figure} .export")
    content = saved(page, figure, "SVG")
    svg, tokens = ET.fromstring(content), map(formats.token, run.capture("lens").candidate.values[40].flat)
    shown = page.locator(f"{figure} option:checked").text_content()
    assert words_in(svg).startswith(f"{pages.MODEL_NAME} · lens.table Prompt: {shown} It is so.")
    assert " ".join(tokens) in words_in(svg) and "Export" not in words_in(svg) and b"file:" not in content
    assert (svg.get("color"), svg[0].get("fill")) == ("black", "white")
    png = saved(page, figure, "PNG")
    assert struct.unpack(">II", png[16:24]) == tuple(3 * int(svg.get(side)) for side in ("width", "height"))
    offer = page.inner_text(f"{figure} .offer")
    assert "needs Caseback and the run’s folder" in offer and "export RUN_FOLDER lens.table" in offer


def test_the_stack_is_saved_with_its_labels_in_dark_ink(page):
    svg = ET.fromstring(saved(page, ".stack", "SVG"))
    labels = ["next token", *page.locator(".stack li :is(b, small)").all_inner_texts()]
    assert all(label in words_in(svg) for label in labels) and "Save as" not in words_in(svg)
    inks = {text.get("color") for text in svg.iterfind(".//{*}text")} - {None}
    assert inks and all(int(ink.removeprefix("rgb(").split(",")[0]) < 128 for ink in inks)
    assert len(svg.findall(".//{*}rect")) == page.locator(".stack rect").count() + 1


def test_every_table_can_be_saved_with_numbers_as_numbers_and_no_text_as_a_formula(page):
    assert page.locator("main .under .csv").count() == page.locator("main table").count() > 5
    page.locator("#lens table").first.evaluate("""(table) => {
      document.querySelectorAll("#lens details").forEach((fold) => (fold.open = true));
      table.innerHTML = `<tr><th>Head<th>Value<th>=Said<tr><td>9.10<td>−1,234.5<td>-1
        <tr><td>9.1<td>–<td>a,"b"<tr><td>0.1<td>0<td>007`;
    }""")
    assert rows_in(saved(page, "#lens .under:visible", "CSV")) == [
        ["Head", "Value", "'=Said"],
        ["9.10", -1234.5, "'-1"],
        ["9.1", "", 'a,"b"'],
        ["0.1", 0, "007"],
    ]


def test_a_trace_saves_all_its_prompts_and_the_ledger_every_digit(page, run):
    page.locator('[data-trace="study-lens"]').first.dispatch_event("click")
    _, *rows = rows_in(saved(page, "dialog", "CSV"))
    assert len(rows) == run.capture("lens").sizes["prompt"] > 50
    assert [row[0] for row in rows[-4:]] == [*pages.MARKUP[:3], "'=1+1"]
    page.keyboard.press("Escape")
    page.click(".tally a")
    head, *rows = rows_in(saved(page, "#ledger", "CSV"))
    estimates = {row[0]: row[head.index("estimate")] for row in rows}
    assert estimates == {found.id: "" if found.estimate is None else found.estimate for found in run.findings}
