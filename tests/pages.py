"""Small whole runs, and their pages in a browser."""

import html
import re
import shutil
from contextlib import contextmanager

import tiny
from playwright.sync_api import sync_playwright

import caseback

MARKUP = ["</script><img src=x>", "{{ 7*7 }}", "<|endoftext|>", "=1+1"]
MODEL_NAME = " ".join(MARKUP)
DESK, PHONE = 1280, 390

# Menus and sliders that leave their figure as it was, whatever they are set to.
_DEAD_CONTROLS = """async () => {
  const dead = [];
  const steps = ({ min, max }) => Array.from({ length: max - min + 1 }, (_, at) => `${+min + at}`);
  for (const control of document.querySelectorAll(".chart select, .chart input")) {
    const holder = control.closest(".chart");
    const picture = () => holder.querySelector("svg").innerHTML;
    const [before, first] = [picture(), control.value];
    const set = async (value) => {
      control.value = value;
      control.dispatchEvent(new Event(control.options ? "change" : "input", { bubbles: true }));
      await new Promise((resolve) => setTimeout(resolve));
    };
    const all = control.options ? [...control.options].map(({ value }) => value) : steps(control);
    const others = all.filter((value) => value !== first);
    let changed = !others.length;
    for (const value of others) if (!changed) changed = (await set(value), picture() !== before);
    if (!changed) dead.push(`${holder.dataset.figure}: ${control.name}`);
    await set(first);
  }
  return dead;
}"""
# The words that a reader meets without opening anything, less those inside the figures.
FIRST_READING = """() => {
  document.querySelectorAll(".chart").forEach((chart) => (chart.hidden = true));
  const count = document.body.innerText.split(/\\s+/).length;
  document.querySelectorAll(".chart").forEach((chart) => (chart.hidden = false));
  return count;
}"""
BLANK_FIGURES = """() => [...document.querySelectorAll(".chart")]
  .filter((holder) => !holder.closest("[hidden]"))
  .filter((holder) => ![...holder.querySelectorAll(".role-mark > *")].some((mark) => {
    const { width, height } = mark.getBBox();
    return width + height > 0;
  }))
  .map((holder) => holder.dataset.figure)"""
SHRUNK_FIGURES = """(least) => [...document.querySelectorAll(".chart svg")]
  .filter((svg) => svg.clientWidth && svg.clientWidth < least * svg.getAttribute("width"))
  .map((svg) => svg.closest(".chart").dataset.figure)"""


def small_run(folder, studies=None, name=MODEL_NAME, plan=None, quick=True, **shape):
    """On a tiny model with random weights."""
    network = tiny.network("llama", **{"num_hidden_layers": 3, "max_position_embeddings": 1024} | shape)
    network.config.name_or_path = name
    model = caseback.load(network, tokenizer=tiny.tokenizer())
    return caseback.run(model, studies, folder, quick=quick, plan=plan, progress=False)


def words(page, section):
    inside = re.search(rf'<section id="{section}".*?</section>', page, re.S)[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", inside)).split())


@contextmanager
def chromium():
    """The system's, or else Playwright's own."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


class Visit:
    """A page opened offline. `trouble` collects failed scripts, Vega's errors and every request."""

    def __init__(self, browser, path, width=DESK, scheme="light"):
        self.trouble = []
        self.page = browser.new_page(
            viewport={"width": width, "height": 900}, color_scheme=scheme, offline=True
        )
        self.page.on("pageerror", lambda error: self.trouble.append(str(error)))
        self.page.on("console", lambda said: said.type == "error" and self.trouble.append(said.text))
        self.page.on("request", lambda sent: sent.url != path.as_uri() and self.trouble.append(sent.url))
        self.page.goto(path.as_uri())

    def count(self, selector):
        return self.page.locator(selector).count()

    def draw_all(self):
        self.page.evaluate(
            "document.querySelectorAll('.choices > :last-child').forEach((all) => all.click())"
        )
        self.page.evaluate("dispatchEvent(new Event('beforeprint'))")
        return self

    def blank_figures(self):
        return self.page.evaluate(BLANK_FIGURES)

    def dead_controls(self):
        return self.page.evaluate(_DEAD_CONTROLS)

    def shrunk_figures(self, least=0.7):
        """Those that were scaled down so far that their text is hard to read."""
        return self.page.evaluate(SHRUNK_FIGURES, least)

    def sideways_scroll(self):
        return self.page.evaluate("document.documentElement.scrollWidth - innerWidth")
