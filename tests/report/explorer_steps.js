// What the explorer does to a page. It knows the page's markup, and none of its scripts.
const tick = () => new Promise((resolve) => setTimeout(resolve));
const frame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
const topOf = (node) => node.getBoundingClientRect().top;
const click = (node) => node.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true }));

// Until figures that have come into view are drawn, and nothing moves.
async function settled() {
  const state = () => `${scrollY} ${document.body.scrollHeight}`;
  for (let before, turn = 0; before !== state() && turn < 20; turn++) {
    before = state();
    await frame();
  }
}

// As a reader would: by opening the folds around it, and by pressing the button of its part.
function bringOut(node) {
  for (let up = node.parentElement; up; up = up.parentElement) {
    if (up.matches("details")) up.open = true;
    if (up.matches(".part.away")) {
      all(":scope > .choices button", up.parentNode)[all(":scope > .part", up.parentNode).indexOf(up)].click();
    }
  }
}

// The dialog stays open between numbers, since opening it restyles the whole page.
async function numbers() {
  const read = new Set();
  for (const number of all("[data-trace]")) {
    const { trace, quantity } = number.dataset;
    const before = document.querySelector("dialog[open] h2");
    click(number);
    const heading = document.querySelector("dialog[open] h2");
    if (!heading || heading === before) note("dead number", number, `${quote(number.textContent)} opens nothing`);
    else if (quantity && !document.querySelector("dialog .selected")) {
      note("dead number", number, `${quote(number.textContent)} is not described in its trace`);
    } else if (!read.has(trace)) {
      read.add(trace);
      setting = trace;
      readText(heading.closest("dialog"));
      setting = "";
    }
  }
  document.querySelector("dialog[open]")?.close();
}

async function links() {
  for (const link of all("a[href^='#']")) {
    const hash = link.getAttribute("href");
    const target = document.getElementById(decodeURIComponent(hash.slice(1)));
    if (!target) {
      note("broken link", link, `${hash} leads nowhere`);
      continue;
    }
    bringOut(link);
    if (!isShown(link)) continue; // This width has no room for it.
    link.scrollIntoView({ block: "center" });
    await settled();
    const [before, entry, scrolled] = [topOf(link), navigation.currentEntry.key, scrollY];
    click(link);
    await settled();
    if (!isShown(target) || topOf(target) < -SLACK || topOf(target) > innerHeight) {
      note("broken link", link, `${hash} does not come into view`);
    }
    if (navigation.currentEntry.key !== entry) {
      await new Promise((resolve) => (addEventListener("popstate", resolve, { once: true }), history.back()));
      await settled();
    }
    // A list of contents that floats beside the text is in its place wherever the reader is.
    const moved = Math.max(Math.abs(topOf(link) - before), link.closest("nav") ? Math.abs(scrollY - scrolled) : 0);
    if (!isShown(link) || moved > 2 * SLACK) note("lost place", link, `Back from ${hash}`);
  }
}

async function openEverything() {
  all("details:not(footer *)").forEach((fold) => (fold.open = true));
  all(".choices > :last-child, #models input:not(:checked)").forEach((button) => button.click());
  dispatchEvent(new Event("beforeprint")); // This draws every figure.
  await settled();
  return all(".chart").filter((holder) => holder.querySelector("svg") || note("blank", holder, "it is not drawn"));
}

async function layout() {
  for (const holder of await openEverything()) {
    readFigure(holder);
    readTooltips(holder);
  }
  readText(document.body);
  const spill = document.documentElement.scrollWidth - innerWidth;
  if (spill > 0) note("clipped", document.body, `the page scrolls ${spill} px sideways`);
}

function settingsOf(control) {
  if (control.options) return [...control.options].filter(({ disabled }) => !disabled).map(({ value, text }) => [value, text]);
  const [least, step] = [Number(control.min), Number(control.step) || 1];
  const values = Array.from({ length: Math.floor((control.max - least) / step) + 1 }, (_, at) => least + at * step);
  return values.map((value) => [String(value), value]);
}

async function tryControl(control, holder) {
  const label = control.closest(".vega-bind").querySelector(".vega-bind-name").textContent.trim();
  const picture = () => holder.querySelector("svg").innerHTML;
  const set = (value) => {
    control.value = value;
    // It does not bubble, so the figures beside this one are not redrawn for nothing.
    control.dispatchEvent(new Event(control.options ? "change" : "input"));
    return tick();
  };
  const [before, first] = [picture(), control.value];
  const others = settingsOf(control).filter(([value]) => value !== first);
  let changed = !others.length;
  for (const [value, shown] of others) {
    await set(value);
    setting = `${label}: ${shown}`;
    changed ||= picture() !== before;
    readFigure(holder);
  }
  setting = "";
  await set(first);
  if (!changed) note("dead control", holder, quote(label));
}

async function controls() {
  for (const holder of await openEverything()) {
    // Held to its size, a figure is laid out without the rest of the page.
    Object.assign(holder.style, { height: `${holder.offsetHeight}px`, contain: "strict" });
    for (const control of all("select, input[type=range]", holder)) await tryControl(control, holder);
    Object.assign(holder.style, { height: "", contain: "" });
  }
  for (const choices of all(".choices")) {
    const shown = () => all(":scope > .part", choices.parentNode).map(isShown).join();
    for (const button of all("button", choices)) {
      const before = shown();
      const wasPressed = button.ariaPressed === "true";
      button.click();
      if (!wasPressed && shown() === before) note("dead control", button, quote(button.textContent));
    }
  }
}

async function explore(steps) {
  for (const step of steps) await { numbers, links, layout, controls }[step]();
  readIds();
  return listed();
}
