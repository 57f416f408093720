// Reading a figure without a mouse. A tap reads the nearest mark; arrows move between marks, and Enter selects one.
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const FINGER = 44; // pixels within which a tap finds a mark
const readout = document.getElementById("readout");
const ring = element("div", { className: "ring" });
let read = null; // the spot that is being read

// A field that has no title is named in words, and one that has no value is left out.
function linesOf(tooltip) {
  const lines = Object.entries(tooltip).filter(([, value]) => !/^(null|NaN|undefined)$/.test(value));
  return lines.map(([name, value]) => [name.replaceAll("_", " "), String(value)]);
}

function described(tooltip) {
  return typeof tooltip === "object" ? linesOf(tooltip).map((line) => line.join(": ")).join(", ") : String(tooltip);
}

function formatTooltip(tooltip) {
  if (typeof tooltip !== "object") return element("span", {}, String(tooltip)).outerHTML;
  const row = ([name, value]) =>
    element("tr", {}, element("td", { className: "key" }, name), element("td", { className: "value" }, value));
  return element("table", {}, ...linesOf(tooltip).map(row)).outerHTML;
}

// Vega keeps each mark's scene item on its element. A line or an area is one element for all of its points.
function spotsOf(mark) {
  const { marktype, items } = mark.__data__.mark;
  const spot = (item, box) => {
    const [x, y] = [box.x + box.width / 2, box.y + box.height / 2];
    return { mark, item, box, x, y, words: described(item.tooltip), isText: marktype === "text" };
  };
  if (!["line", "area", "trail"].includes(marktype)) return [spot(mark.__data__, mark.getBoundingClientRect())];
  return items.filter((item) => item.tooltip && item.defined !== false).map((item) => {
    const { x, y } = new DOMPoint(item.x, item.y).matrixTransform(mark.getScreenCTM());
    return spot(item, new DOMRect(x, y, 0, 0));
  });
}

// A label that says the same as its cell or dot is not a further stop.
function spotsIn(drawing) {
  const spots = all(".role-mark > *", drawing).filter((mark) => mark.__data__?.tooltip).flatMap(spotsOf);
  const shapes = new Set(spots.filter(({ isText }) => !isText).map(({ words }) => words));
  return spots.filter(({ isText, words }) => !isText || !shapes.has(words));
}

function cheapest(spots, cost) {
  let [best, least] = [null, Infinity];
  for (const spot of spots) if (cost(spot) < least) [best, least] = [spot, cost(spot)];
  return best;
}

function nextSpot(spots, from, [dx, dy]) {
  return cheapest(spots, ({ x, y }) => {
    const along = (x - from.x) * dx + (y - from.y) * dy;
    return along > 0.5 ? along + 3 * Math.abs((x - from.x) * dy + (y - from.y) * dx) : Infinity;
  });
}

function nearestSpot(spots, u, v) {
  return cheapest(spots, ({ box, x, y }) => {
    const gap = Math.hypot(Math.max(box.left - u, u - box.right, 0), Math.max(box.top - v, v - box.bottom, 0));
    // Among marks that all hold the point, the nearest centre decides.
    return gap < FINGER ? gap + Math.hypot(x - u, y - v) / 100 : Infinity;
  });
}

function stopReading() {
  read = null;
  readout.textContent = "";
  ring.remove();
}

// Wherever it hides least: under the figure if there is room, and else at the top of the screen, unless the spot is there.
function placeReadout(holder) {
  const [figure, spot] = [holder, ring].map((part) => part.getBoundingClientRect());
  const needed = readout.offsetHeight + 12;
  const isAbove = innerHeight - figure.bottom < needed && (figure.top >= needed || spot.top > 2 * needed);
  readout.classList.toggle("above", isAbove);
}

function readSpot(spot, spots, holder) {
  read = spot;
  // Marks at one place hide each other, so they are read together.
  const here = spots.filter(({ x, y }) => Math.hypot(x - spot.x, y - spot.y) <= 0.5);
  readout.textContent = [...new Set([spot, ...here].map(({ words }) => words))].slice(0, 4).join("\n");
  const origin = holder.getBoundingClientRect();
  const [width, height] = [spot.box.width, spot.box.height].map((side) => Math.max(side + 4, 12));
  const place = { left: spot.x - origin.x - width / 2, top: spot.y - origin.y - height / 2, width, height };
  for (const [side, pixels] of Object.entries(place)) ring.style[side] = `${pixels}px`;
  holder.append(ring);
  placeReadout(holder);
}

function addReadout(holder) {
  const drawing = holder.querySelector("svg");
  if (ring.parentNode === holder || !ring.isConnected) stopReading();
  drawing.tabIndex = 0;
  drawing.setAttribute("aria-label", `Figure ${holder.dataset.figure}`);
  drawing.setAttribute("aria-describedby", "chart-keys");
  drawing.addEventListener("keydown", (event) => {
    if (event.key === "Enter") read?.mark.dispatchEvent(new MouseEvent("click", { bubbles: true }));
    if (event.key === "Escape") stopReading();
    const spots = event.key in ARROWS ? spotsIn(drawing) : [];
    if (!spots.length) return;
    event.preventDefault();
    const current = spots.find(({ item }) => item === read?.item);
    readSpot(current ? (nextSpot(spots, current, ARROWS[event.key]) ?? current) : spots[0], spots, holder);
    ring.scrollIntoView({ block: "nearest" });
  });
  // A finger that scrolls the page gives no pointerup.
  drawing.addEventListener("pointerup", ({ pointerType, clientX, clientY }) => {
    if (pointerType === "mouse") return;
    const spots = spotsIn(drawing);
    const spot = nearestSpot(spots, clientX, clientY);
    if (spot) readSpot(spot, spots, holder);
    else stopReading();
  });
  drawing.addEventListener("blur", () => ring.parentNode === holder && stopReading());
}

addEventListener("pointerdown", ({ target }) => target.closest(".chart svg") || stopReading());
addEventListener("input", stopReading);
// After a tap, a browser pretends that a mouse moved there. The style sheet then hides Vega's own tooltip.
for (const type of ["pointerdown", "pointermove"]) {
  addEventListener(type, ({ pointerType }) => document.body.classList.toggle("touched", pointerType !== "mouse"));
}
addEventListener("scroll", () => {
  const { top, bottom } = ring.getBoundingClientRect();
  if (bottom < 0 || top > innerHeight) stopReading();
  else if (read) placeReadout(ring.parentNode);
});
