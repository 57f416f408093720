"""The page of every installed study, in headless Chromium and offline."""

import re
from dataclasses import replace

import pages
import pytest
from judging import render
from pages import Visit

from caseback import formats
from caseback.report.comparison import compare
from caseback.studies.notes import Landmark, Notes


@pytest.fixture(scope="module")
def desk(browser, run):
    return Visit(browser, run.page).draw_all()


@pytest.fixture(scope="module")
def phone(browser, run):
    return Visit(browser, run.page, pages.PHONE, "dark").draw_all()


@pytest.fixture(scope="module")
def compared(browser, pair, tmp_path_factory):
    return Visit(
        browser, compare(pair, tmp_path_factory.mktemp("compared") / "both.html"), pages.PHONE
    ).draw_all()


@pytest.fixture(autouse=True)
def no_script_fails_and_no_request_leaves(request):
    yield
    for name in {"desk", "phone", "compared"} & set(request.fixturenames):
        trouble = request.node.funcargs[name].trouble
        seen, trouble[:] = trouble[:], []
        assert seen == []


def trace(visit, opener):
    visit.page.locator(opener).first.click()
    visit.page.evaluate("document.querySelectorAll('dialog .prompts').forEach((list) => (list.open = true))")
    while (more := visit.page.locator("dialog button:visible", has_text="Show more")).count():
        more.first.click()
    text = visit.page.locator("dialog[open]").inner_text()
    assert visit.count("img") == 0
    visit.page.keyboard.press("Escape")
    return text


def test_every_figure_is_shown_and_draws_marks(desk, run):
    shown = desk.page.locator(".chart:visible").evaluate_all("all => all.map(chart => chart.dataset.figure)")
    assert sorted(shown) == sorted(run.figures)
    assert len(shown) >= 20
    assert desk.blank_figures() == []


def test_every_control_changes_its_figure(desk):
    assert desk.count(".chart select") and desk.count(".chart input[type=range]")
    assert desk.dead_controls() == []


def test_the_checks_notice_a_blank_figure_a_dead_control_and_a_request(browser, spare):
    html = spare.page.read_text(encoding="utf-8")
    html = html.replace("datum.prompt === chosen_prompt", "false").replace("<main>", "<main><img src=x>")
    spare.page.write_text(html, encoding="utf-8")
    visit = Visit(browser, spare.page).draw_all()
    assert visit.blank_figures() == ["lens.table"]
    assert visit.dead_controls() == ["lens.table: chosen_prompt"]
    assert visit.trouble


def test_a_phone_does_not_scroll_sideways_and_can_read_every_figure(phone):
    assert phone.sideways_scroll() == 0
    assert phone.blank_figures() == []
    assert phone.shrunk_figures() == []


def test_text_in_figures_follows_light_and_dark(desk, phone):
    def brightness(visit):
        colour = visit.page.locator(".role-axis-label text").first.evaluate("t => getComputedStyle(t).color")
        assert visit.page.locator(".role-axis-label text").first.get_attribute("fill") == "currentColor"
        return int(colour.removeprefix("rgb(").split(",")[0])

    assert brightness(desk) < 60 and brightness(phone) > 200


def test_bands_are_bolder_in_the_dark(desk, phone):
    filters = [
        visit.page.locator(".chart .mark-area").first.evaluate("area => getComputedStyle(area).filter")
        for visit in (desk, phone)
    ]
    assert filters == ["none", 'url("#bolder")'] and phone.count("filter#bolder") == 1


def test_pointing_at_a_label_of_the_stack_shows_its_mark_alone(browser, run, tmp_path):
    outcome = next(outcome for outcome in run.outcomes if outcome.study.name == "faces")
    marks = [Landmark("faces.days", label, heads=[(1, 0), (1, head)]) for label, head in (("A", 1), ("B", 2))]
    marked = replace(outcome, study=replace(outcome.study, notes=lambda *_: Notes(landmarks=marks)))
    (path := tmp_path / "page.html").write_text(render(run.manifest, [marked]), encoding="utf-8")
    page = Visit(browser, path).page
    page.locator(".stack li a").nth(1).hover()
    faint = page.locator(".landmark").evaluate_all(
        "all => all.map(mark => getComputedStyle(mark).opacity < 1)"
    )
    assert faint == [True, False]
    assert page.locator(".stack li a").nth(1).get_attribute("title") == "head 1.0, head 1.2"


def test_figures_wait_until_they_are_near_and_all_are_drawn_for_printing(browser, spare):
    visit = Visit(browser, spare.page)
    assert visit.count(".chart[data-drawn]") == 0
    visit.page.set_viewport_size({"width": pages.DESK, "height": 300})
    visit.page.evaluate("location.hash = '#figure-lens.table'")
    visit.page.locator('[data-figure="lens.table"] svg').wait_for()
    assert visit.count(".chart:not([data-drawn])") > 0
    # This listener runs after the page's own, and nothing but the layout of the paper follows it.
    count = "window.late = document.querySelectorAll('.chart:not([data-drawn])').length"
    visit.page.evaluate(f"addEventListener('beforeprint', () => {count})")
    visit.page.pdf()
    assert visit.page.evaluate("late") == 0
    assert visit.count("#method details[open]") == 0


@pytest.mark.parametrize("width", [pages.DESK, pages.PHONE])
def test_the_first_screen_has_the_stack_and_a_finding_and_the_ledger_is_one_click_away(browser, run, width):
    visit = Visit(browser, run.page, width)
    for selector in (".stack", ".main-findings li > b"):
        box = visit.page.locator(selector).first.bounding_box()
        assert box["y"] + box["height"] < visit.page.viewport_size["height"]
    assert 1 <= visit.count(".main-findings li") <= 7 and visit.count("#ledger li:visible") == 0
    visit.page.click(".tally a")
    assert visit.count("#ledger li:visible") == len(run.findings)


def test_a_number_shows_its_interval_n_control_prompts_and_hash(desk, run):
    finding = next(finding for finding in run.findings if finding.interval and finding.n)
    text = trace(desk, f'[id="{finding.id}"] .measures .traced')
    selected = desk.page.text_content("dialog .selected")
    assert selected.startswith(f"{formats.number(finding.estimate)}{finding.statistic}")
    assert f"95% interval {formats.interval(finding.interval)}" in selected
    assert re.search(rf"n, the number of .*\s+{formats.number(finding.n)}\s", text)
    assert run.manifest.captures[finding.study].sha256 in text
    text = trace(desk, '[id="facts.first_block"] .traced')
    assert all(prompt in text for prompt in run.capture("facts").subject_text.values)


def test_a_claim_about_one_cycle_lists_that_cycle_s_prompts(desk, run):
    finding, capture = run.finding("faces.days"), run.capture("faces")
    text = trace(desk, '#summary [data-trace="claim-faces.days"]')
    assert f"where cycle is days ({int((capture.cycle == 'days').sum())})" in text
    assert "It is Monday." in text and "It is January." not in text
    assert formats.number(finding.controls["twin"].null) in text
    assert run.manifest.captures["faces.twin"].sha256 in text


def test_every_trace_and_link_leads_somewhere(desk, compared):
    broken = """() => [...document.querySelectorAll("[data-trace], a[href]")]
      .map((from) => from.dataset.trace ?? from.getAttribute("href").slice(1))
      .filter((id) => !document.getElementById(id))"""
    repeated = """() => [...document.querySelectorAll("[id]")].map(({ id }) => id)
      .filter((id, index, all) => all.indexOf(id) !== index)"""
    for visit in (desk, compared):
        assert visit.page.evaluate(broken) == []
        assert visit.page.evaluate(repeated) == []


def test_markup_stays_text(desk, compared):
    assert desk.page.title() == f"{pages.MODEL_NAME} · Caseback"
    assert pages.MODEL_NAME in desk.page.inner_text("h1")
    assert pages.MODEL_NAME in trace(desk, '[id="facts.first_block"] .traced')
    assert pages.MODEL_NAME in compared.page.text_content("#models")
    prompts, menu = trace(desk, '[data-trace="study-lens"]'), desk.page.text_content("#lens select")
    assert all(text in prompts.partition("prompts of")[2] and text in menu for text in pages.MARKUP)
    assert desk.count("img") == compared.count("img") == 0


def test_the_keyboard_opens_a_number_and_returns_to_it(desk):
    number = desk.page.locator("#summary .traced").first
    number.press("Enter")
    assert desk.count("dialog[open]") == 1
    desk.page.keyboard.press("Escape")
    assert desk.count("dialog[open]") == 0
    assert number.evaluate("number => number === document.activeElement")


def test_arrow_keys_read_a_figure_s_marks(desk, run):
    chart = desk.page.locator('[data-figure="lens.table"]')
    first = run.capture("lens").isel(prompt=int(chart.locator("select").input_value()))
    for key, depth, rank in (("ArrowRight", 0, 0), ("ArrowRight", 0, 1), ("ArrowDown", 1, 1)):
        chart.locator("svg").press(key)
        token = formats.token(first.candidate.values[depth, rank])
        assert f"token: {token}," in desk.page.text_content("#readout")


def test_enter_on_a_head_opens_its_pattern(desk):
    chart = desk.page.locator('[data-figure="copying.patterns"]')
    menus = "all => all.map(menu => menu.value)"
    chosen = set()
    for key in ("ArrowRight", "ArrowRight", "ArrowDown"):
        chart.locator("svg").press(key)
        chart.locator("svg").press("Enter")
        chosen.add(tuple(chart.locator("select").evaluate_all(menus)))
    assert len(chosen) == 3


def test_a_cycle_is_picked_by_its_button_or_by_a_link_and_print_shows_all(desk):
    def shown():
        return desk.page.locator("#faces .part h3:visible").all_inner_texts()

    every, buttons = shown(), desk.page.locator("#faces .choices button")
    assert len(every) > 2 and desk.count("#faces [data-once]:visible") == 1
    buttons.nth(1).click()
    assert shown() == ["Months"] and desk.count("#faces [data-once]:visible") == 1
    desk.page.locator('#summary a[href="#faces.days"]').dispatch_event("click")
    desk.page.locator("#faces .part h3:visible", has_text="Days").wait_for()
    assert shown() == ["Days"] and buttons.first.get_attribute("aria-pressed") == "true"
    desk.page.emulate_media(media="print")
    assert shown() == every
    desk.page.emulate_media(media="screen")
    buttons.last.click()
    assert shown() == every


def test_no_name_on_a_plane_prints_over_another(desk, phone):
    collisions = """(chart) => {
      const names = [...chart.querySelectorAll(".role-mark text")].map((t) => t.getBoundingClientRect());
      const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 3
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
      return [names.length, names.filter((a, index) => names.slice(0, index).some((b) => meet(a, b))).length];
    }"""
    for visit in (desk, phone):
        for id in ("concepts.map", "manifolds.letters", "manifolds.numbers"):
            names, met = visit.page.locator(f'[data-figure="{id}"]').evaluate(collisions)
            assert names >= 8 and met == 0, id


def test_play_runs_a_slider_to_its_end(desk):
    control = desk.page.locator("#faces .vega-bind:has(input[type=range])").first
    slider, play = control.locator("input"), control.locator("button")
    started = play.evaluate(
        "play => (play.click(), [play.textContent, play.parentNode.querySelector('input').value])"
    )
    assert started == ["Pause", slider.get_attribute("min")]
    control.get_by_text("Play").wait_for()
    assert slider.input_value() == slider.get_attribute("max")


def test_turning_a_phone_redraws_a_figure_and_keeps_its_choice(browser, spare):
    visit = Visit(browser, spare.page, pages.PHONE).draw_all()
    visit.page.select_option("#lens select", index=7)
    visit.page.set_viewport_size({"width": 800, "height": pages.PHONE})
    visit.page.wait_for_function("document.querySelector('.chart svg')?.clientWidth > 600")
    assert visit.page.input_value("#lens select") == "7"


def test_a_comparison_draws_and_fits_a_phone(compared):
    assert compared.count("figure.overlay") == 1  # The entropy: an untrained model answers nothing.
    assert compared.blank_figures() == compared.dead_controls() == []
    assert compared.sideways_scroll() == 0


def test_models_stand_side_by_side_share_their_choices_and_have_one_picker(compared, pair):
    figure = compared.page.locator('[id="figure-lens.table"]')
    figure.locator(".chart select").first.select_option(index=7)
    for index, run in enumerate(pair):
        chart = figure.locator(".chart").nth(index)
        assert (
            chart.locator(".mark-rect.role-mark").first.locator("> *").count()
            == run.capture("lens").candidate[0].size
        )
        assert chart.locator("select").input_value() == "7"
    first, second = compared.page.locator("#models input").all()
    first.uncheck()
    assert set(compared.page.locator(".version:visible > h4").all_inner_texts()) == {pages.MODEL_NAME}
    assert second.is_disabled()
    first.check()


def test_each_run_of_a_comparison_has_its_own_traces(compared, pair):
    for index, run in enumerate(pair):
        text = trace(compared, f'[data-trace="run{index}-claim-lens.sudden"]')
        assert run.manifest.captures["lens"].sha256 in text
