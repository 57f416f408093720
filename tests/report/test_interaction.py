"""Touch, keys, resizing and controls, in Chromium and in Firefox."""

import shlex

import browsers
import pages
import pytest
from browsers import eventually

NARROW, WIDE = 520, 1100  # Firefox's window will not be as narrow as a phone.

_SHOW = """(id) => {
  location.hash = `#figure-${id}`;
  return document.querySelector(`[data-figure="${id}"]`).dataset.drawn;
}"""
_CENTRE = """([selector, index]) => {
  const target = document.querySelectorAll(selector)[index];
  target.scrollIntoView({ block: "center" });
  const { x, y, width, height } = target.getBoundingClientRect();
  return [x + width / 2, y + height / 2];
}"""
_SET = """([selector, value]) => {
  const control = document.querySelector(selector);
  control.value = value;
  for (const type of ["input", "change"]) control.dispatchEvent(new Event(type, { bubbles: true }));
}"""


@pytest.fixture(scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)])
def window(request, tmp_path_factory):
    if request.param == "chromium":
        yield browsers.Chromium(request.getfixturevalue("browser"))
    elif browsers.FIREFOX is None:
        pytest.skip("There is no firefox on the path.")
    else:
        with browsers.firefox(tmp_path_factory.mktemp("profile")) as opened:
            yield opened


@pytest.fixture
def page(window, run):
    window.resize(NARROW)
    window.open(run.page)
    return window


def show(page, id):
    """Follow a link to a figure, and give its selector once it is drawn."""
    eventually(lambda: page.call(_SHOW, id))
    return f'[data-figure="{id}"]'


def each(page, selector, name):
    return page.call("([s, name]) => [...document.querySelectorAll(s)].map(e => e[name])", [selector, name])


def readout(page):
    return each(page, "#readout", "textContent")[0]


def test_a_tap_near_a_point_reads_its_value_and_a_tap_elsewhere_ends_that(page, run):
    chart = show(page, "copying.two_step")
    x, y = page.call(_CENTRE, [f"{chart} .mark-symbol.role-mark > *", 1])
    page.tap(x + 15, y)
    scores = next(o.analysis.tables.scores for o in run.outcomes if o.study.name == "copying")
    best = scores[scores.block == 1][["induction", "previous_token"]].max()
    assert "block: 1" in readout(page) and any(f"{value:.4g}" in readout(page) for value in best)
    page.tap(*page.call(_CENTRE, ["#copying .question", 0]))
    assert readout(page) == ""


def test_a_tapped_head_stays_open_through_resizing_and_is_in_the_export_command(page, run, command, tmp_path):
    chart = show(page, "copying.patterns")
    first = each(page, f"{chart} select", "value")
    for cell in (5, 6):  # One of these is not the head that opens first.
        if each(page, f"{chart} select", "value") == first:
            page.tap(*page.call(_CENTRE, [f"{chart} .mark-rect.role-mark > *", cell]))
    chosen, (narrow,) = each(page, f"{chart} select", "value"), each(page, f"{chart} svg", "clientWidth")
    assert chosen != first and "head" in readout(page)
    page.resize(WIDE)
    eventually(lambda: max(each(page, f"{chart} svg", "clientWidth"), default=0) > narrow + 100)
    assert each(page, f"{chart} select", "value") == chosen

    page.tap(*page.call(_CENTRE, ['[id="figure-copying.patterns"] .export', 0]))
    program, *asked, _ = shlex.split(each(page, '[id="figure-copying.patterns"] .command', "textContent")[0])
    asked[asked.index("RUN_FOLDER")] = run.folder.path
    assert program == "caseback" and command(*asked, tmp_path / "head.svg").exit_code == 0
    values = dict(zip(each(page, f"{chart} select", "name"), chosen, strict=True))
    said = f"Block: {values['opened_block']} · Head: {values['opened_head']}"
    written = (tmp_path / "head.svg").read_text(encoding="utf-8")
    assert said in written and "Select a head" not in written


def test_tab_reaches_a_figure_that_is_not_drawn_yet_and_its_readout_is_on_screen(page):
    chart = '[data-figure="faces.days"]'
    assert page.call("(s) => document.querySelector(s).dataset.drawn", chart) is None
    stops = """(s) => {
      const holder = document.querySelector(s);
      for (let up = holder; (up = up.parentNode.closest("details")); ) up.open = true;
      holder.before(Object.assign(document.createElement("button"), { id: "before" }));
      document.getElementById("before").focus({ preventScroll: true });
    }"""
    page.call(stops, chart)
    page.press("Tab")
    eventually(lambda: page.call("(s) => document.activeElement.matches(`${s} svg`)", chart))
    page.press("ArrowRight")
    box = page.call(
        "() => ['#readout', '.ring'].map(s => document.querySelector(s).getBoundingClientRect().y)"
    )
    assert readout(page) and all(0 < y < page.call("() => innerHeight") for y in box)


def test_play_goes_on_from_where_it_was_paused(page):
    chart = show(page, "faces.days")
    presses = """(chart) => {
      const slider = document.querySelector(`${chart} input[type=range]`);
      const play = slider.closest(".vega-bind").querySelector("button");
      const seen = [];
      const press = () => (play.click(), seen.push([play.textContent, slider.value - slider.min]));
      press();
      slider.stepUp();
      [1, 2, 3].forEach(press);
      return seen;
    }"""
    assert page.call(presses, chart) == [["Pause", 0], ["Play", 1], ["Pause", 1], ["Play", 1]]


def test_a_choice_carries_to_the_next_figure_even_before_that_is_drawn(page):
    first = show(page, "turns.days") + " select[name=chosen_steps]"
    wanted = each(page, f"{first} option", "value")[2]
    page.call(_SET, [first, wanted])
    assert each(page, show(page, "turns.days.depths") + " select[name=chosen_steps]", "value") == [wanted]


def test_a_cycle_that_is_chosen_in_one_section_is_shown_in_the_others(page):
    page.tap(*page.call(_CENTRE, ["#faces .choices button", 1]))
    shown = "#faces .part:not(.away) > h3, #turns .part:not(.away) > h3"
    assert each(page, shown, "textContent") == ["Months", "Months"]
    page.call("""() => document.querySelector('.summary a[href="#faces.hours"]').click()""")
    eventually(lambda: each(page, shown, "textContent") == ["Hours", "Hours"])
    page.call("() => history.back()")
    eventually(lambda: each(page, shown, "textContent") == ["Months", "Months"])
    page.call("() => document.querySelector('#faces .choices > :last-child').click()")
    assert each(page, "#faces .away, #turns .away", "id") == []


def test_a_figure_says_when_its_caption_or_its_neighbour_is_of_another_setting(page):
    chart, note = show(page, "faces.days"), '[id="figure-faces.days"] .moved'
    slider = f"{chart} input[type=range]"
    (first,), (least,), (most,) = (each(page, slider, name) for name in ("value", "min", "max"))
    page.call("(s) => document.querySelector(s).closest('figure').lastElementChild.append('It is 3.')", chart)
    page.call(_SET, [slider, most if first == least else least])
    eventually(lambda: each(page, note, "textContent") == [f"The caption was written for Depth: {first}."])
    page.call(_SET, [slider, first])
    eventually(lambda: each(page, note, "textContent") == [""])

    other, menu = show(page, "turns.days.depths"), show(page, "turns.days") + " select[name=chosen_steps]"
    page.call("(s) => document.querySelector(s).append(new Option('+99', 'none'))", menu)
    page.call(_SET, [menu, "none"])
    assert each(page, f"{other} .lacking", "textContent") == ["not drawn for +99"]


def test_the_readout_keeps_off_the_figure_that_it_reads(page):
    chart = show(page, "copying.two_step")
    read = """([chart, block]) => {
      const drawing = document.querySelector(`${chart} svg`);
      drawing.scrollIntoView({ block });
      drawing.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" }));
      const [a, b] = [drawing, document.getElementById("readout")].map((e) => e.getBoundingClientRect());
      return b.height > 0 && (b.bottom <= a.top || b.top >= a.bottom);
    }"""
    assert page.call(read, [chart, "end"]) and page.call(read, [chart, "start"])


def test_a_section_opens_at_the_part_that_its_heading_speaks_of(window, run, tmp_path):
    html = run.page.read_text(encoding="utf-8")
    (page := tmp_path / "page.html").write_text(
        html.replace('lead="faces.days"', 'lead="faces.hours"'), "utf-8"
    )
    window.open(page)
    assert each(window, "#faces .part:not(.away) > h3", "textContent") == ["Hours"]


@pytest.mark.slow
@pytest.mark.parametrize("width", [NARROW, WIDE])
def test_every_figure_draws_fits_and_has_a_value_to_read(page, width):
    page.resize(width)
    page.call("() => dispatchEvent(new Event('beforeprint'))")
    page.call("() => document.querySelectorAll('.choices > :last-child').forEach((all) => all.click())")
    eventually(lambda: not each(page, ".chart:not([data-drawn])", "id"))
    assert page.call(pages.BLANK_FIGURES) == page.call(pages.SHRUNK_FIGURES, 0.7) == []
    assert page.call("() => document.documentElement.scrollWidth <= innerWidth")
    silent = """() => [...document.querySelectorAll(".chart svg")].filter((svg) => {
      svg.dispatchEvent(new KeyboardEvent("keydown", { key: "Escape" }));
      svg.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" }));
      return !document.getElementById("readout").textContent;
    }).map((svg) => svg.closest(".chart").dataset.figure)"""
    assert page.call(silent) == []
