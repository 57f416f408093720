// What the explorer looks for in whatever is on show: text that is cut off, text over text, and raw names.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const faults = new Map(); // by kind and place: the different things that were seen there
const MOST_QUOTED = 4;
const SLACK = 1.5; // pixels
const INK = 0.62; // the share of a line's height that its letters fill
let setting = ""; // how a control is set, while that is not as the page opened

function placeOf(node) {
  const { figure } = node.closest(".chart")?.dataset ?? {};
  const { run } = node.closest("[data-run]")?.dataset ?? {};
  if (figure) return `the figure ${figure}${run ? ` of ${run}` : ""}`;
  if (node.closest("dialog")) return "a trace";
  return `#${node.closest("section[id], .claim[id], figure[id], #opening")?.id ?? ""}`;
}

function note(kind, node, what) {
  const key = JSON.stringify([kind, placeOf(node)]);
  if (!faults.has(key)) faults.set(key, new Map());
  if (!faults.get(key).has(what)) faults.get(key).set(what, setting ? `${what} (${setting})` : what);
}

function listed() {
  return [...faults].map(([key, seen]) => {
    const more = seen.size > MOST_QUOTED ? [`and ${seen.size - MOST_QUOTED} more`] : [];
    return [...JSON.parse(key), [...[...seen.values()].slice(0, MOST_QUOTED), ...more].join("; ")];
  });
}

const quote = (text) => `“${text.trim().replace(/\s+/g, " ").slice(0, 60)}”`;
const isShown = (node) => node.checkVisibility({ visibilityProperty: true, opacityProperty: true });

// Raw names

const CLAIMS = new Set(all("template[id*='claim-']").map(({ id }) => id.replace(/^.*?claim-/, "")));
const PROMPTS = all("script[id^=rows-], script[id^=items-]").map((json) => JSON.stringify(JSON.parse(json.textContent).prompts));
const QUOTED = [document.title, ...PROMPTS].join(" "); // users' own words
const VERBATIM = "code, pre, .prompt, .left-out td, script, style";
const LABELS = "h3, h4, th, option, .choices, .role-legend-label";
const COUNTED = "wordings|prompts|pairs|items|claims|words|subjects|windows|heads|blocks|neurons|edges|trials|draws";
const RAW = [
  /(?<![\w·])[A-Za-z][A-Za-z\d]*(?:_[A-Za-z\d]+)+/g,
  /(?<=[:=] ?)(?:null|None)\b|\b(?:NaN|undefined)\b|\[object \w+\]/g,
  new RegExp(`\\bn\\s=\\s1 [a-z]+s\\b|(?<![\\w.,:–−+]|(?:depth|block|head|to|of) )1 (?:${COUNTED})\\b`, "g"),
];
const areOwn = new Map();
const isOwn = (word) => areOwn.get(word) ?? areOwn.set(word, QUOTED.includes(word)).get(word);

function readNames(text, node) {
  const found = RAW.flatMap((pattern) => text.match(pattern) ?? []).filter((word) => !isOwn(word));
  found.push(...(text.match(/[\w-]+(?:\.[\w-]+)+/g) ?? []).filter((word) => CLAIMS.has(word)));
  // A model may say any of these, so they count only where the page names something.
  if (/^\s*(null|None|nan|[Zz]h|[Jj]a|[Kk]o|[Rr]u|De|Fr|Es)\s*$/.test(text) && node.closest(`${LABELS}, td, dd`)) {
    if (!node.closest(".prompts")) found.push(text);
  }
  found.forEach((word) => note("raw name", node, quote(word)));
}

// It points at one mark for each shape of tooltip. A value may be a token, so only its absence is looked for.
function readTooltips(holder) {
  const lineOf = ([name, value]) => (/^(null|NaN|undefined)$/.test(value) ? `${name}: ${value}` : name);
  const marks = all(".role-mark > *", holder).filter((mark) => mark.__data__?.tooltip);
  const byShape = new Map(marks.map((mark) => [Object.entries(mark.__data__.tooltip).map(lineOf).join(), mark]));
  for (const mark of byShape.values()) {
    for (const type of ["pointermove", "mousemove"]) mark.dispatchEvent(new PointerEvent(type, { bubbles: true }));
    for (const { cells } of all("#vg-tooltip-element tr")) {
      const line = lineOf([...cells].map(({ textContent }) => textContent));
      if (RAW.some((pattern) => line.match(pattern))) note("raw name", mark, `${quote(line)} in a tooltip`);
    }
  }
  document.getElementById("vg-tooltip-element")?.replaceChildren();
}

// Text over text. A patch of text is its centre and its two half-sides, as vectors, since it may be turned.

function patch(text, node, { x, y, width, height }, matrix = new DOMMatrix()) {
  const { a, b, c, d, e, f } = matrix;
  const [u, v, w, h] = [x + width / 2, y + height / 2, width / 2, (INK * height) / 2];
  const centre = [a * u + c * v + e, b * u + d * v + f];
  const [across, down] = [Math.abs(a * w) + Math.abs(c * h), Math.abs(b * w) + Math.abs(d * h)];
  const box = { left: centre[0] - across, right: centre[0] + across, top: centre[1] - down, bottom: centre[1] + down };
  return { text, node, centre, sides: [[a * w, b * w], [c * h, d * h]], ...box };
}

function meet(one, other) {
  const sides = [...one.sides, ...other.sides];
  const gap = [one.centre[0] - other.centre[0], one.centre[1] - other.centre[1]];
  if (one.text === other.text && Math.hypot(...gap) < 0.5) return false; // a halo, or one label for two marks
  return sides.every(([x, y]) => {
    const along = ([u, v]) => Math.abs(u * x + v * y) / Math.hypot(x, y);
    return sides.reduce((sum, side) => sum + along(side), 0) - along(gap) > SLACK;
  });
}

function readOverlaps(patches) {
  patches.sort((one, other) => one.top - other.top);
  patches.forEach((one, index) => {
    for (let next = index + 1; patches[next]?.top < one.bottom; next++) {
      const other = patches[next];
      if (other.left < one.right && one.left < other.right && meet(one, other)) {
        note("overlap", one.node, `${quote(one.text)} and ${quote(other.text)}`);
      }
    }
  });
}

function readFigure(holder) {
  const drawing = holder.querySelector("svg");
  const frame = drawing.getBoundingClientRect();
  const texts = all("text", drawing).filter((text) => text.textContent.trim() && text.getAttribute("opacity") !== "0");
  const patches = texts.map((text) => patch(text.textContent, text, text.getBBox(), text.getScreenCTM()));
  for (const { text, node, left, right, top, bottom } of patches) {
    const beyond = Math.max(frame.left - left, right - frame.right, frame.top - top, bottom - frame.bottom);
    // Vega shortens what passes its limit. That is no loss if pointing at it shows the whole.
    const { text: whole, tooltip } = node.__data__ ?? {};
    const isShortened = text.includes("…") && !String(whole).includes("…") && !tooltip;
    if (beyond > SLACK || isShortened) note("clipped", node, quote(text));
    if (!node.closest(".role-mark") || / /.test(text.trim())) readNames(text, node);
  }
  readOverlaps(patches);
  const hasSize = (mark) => mark.getBBox().width + mark.getBBox().height > 0;
  if (!all(".role-mark > *", drawing).some(hasSize)) note("blank", holder, "it has no marks");
}

// The nearest box that does not let its contents spill.
function frameOf(node) {
  if (node === document.body) return null;
  return getComputedStyle(node).overflowX === "visible" ? frameOf(node.parentElement) : node;
}

// All but the figures. What scrolls inside a frame is compared only with the rest of that frame.
function readText(root) {
  const [walker, range, byFrame] = [document.createTreeWalker(root, NodeFilter.SHOW_TEXT), new Range(), new Map()];
  for (let text; (text = walker.nextNode()); ) {
    const node = text.parentElement;
    if (!text.data.trim() || node.closest(".chart svg, script, style, title, noscript")) continue;
    if (!node.closest(VERBATIM)) readNames(text.data, node);
    if (!isShown(node) || (node.matches("details:not([open])"))) continue;
    const frame = node.closest("#models") ?? frameOf(node);
    const scrolls = frame && /auto|scroll/.test(getComputedStyle(frame).overflowX);
    const { left, right } = frame?.getBoundingClientRect() ?? { left: 0, right: innerWidth };
    if (!byFrame.has(frame)) byFrame.set(frame, []);
    range.selectNode(text);
    for (const box of [...range.getClientRects()].filter(({ width }) => width > 0)) {
      if (!scrolls && Math.max(left - box.left, box.right - right) > SLACK) note("clipped", node, quote(text.data));
      byFrame.get(frame).push(patch(text.data, node, box));
    }
  }
  byFrame.forEach(readOverlaps);
  for (const { textContent: words, parentElement: node } of all(".small-print > *, a:not([href^='#figure-']) > code", root)) {
    if (node.matches("a") ? CLAIMS.has(words) : /^n\s=/.test(words)) readNames(words, node);
  }
}

function readIds() {
  const seen = new Set();
  for (const node of all("[id]")) {
    if (seen.has(node.id)) note("repeated id", node, node.id);
    seen.add(node.id);
  }
}
