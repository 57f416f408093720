// Reading a figure with the keyboard: arrows move between the marks that have a tooltip, and Enter selects one.
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function centreOf(mark) {
  const box = mark.getBoundingClientRect();
  return [box.x + box.width / 2, box.y + box.height / 2];
}

function nextMark(marks, current, [dx, dy]) {
  const [x, y] = centreOf(current);
  let [best, least] = [current, Infinity];
  for (const mark of marks) {
    const [u, v] = centreOf(mark);
    const along = (u - x) * dx + (v - y) * dy;
    const cost = along + 3 * Math.abs((u - x) * dy + (v - y) * dx);
    if (along > 0.5 && cost < least) [best, least] = [mark, cost];
  }
  return best;
}

function described(tooltip) {
  if (typeof tooltip !== "object") return String(tooltip);
  return Object.entries(tooltip).map(([name, value]) => `${name}: ${value}`).join(", ");
}

function addKeys(holder) {
  const drawing = holder.querySelector("svg");
  const readout = Object.assign(document.createElement("p"), { className: "readout", ariaLive: "polite" });
  holder.append(readout);
  drawing.tabIndex = 0;
  drawing.ariaLabel = `Figure ${holder.dataset.figure}`;
  drawing.setAttribute("aria-describedby", "chart-keys");
  let current = null;
  drawing.addEventListener("keydown", (event) => {
    if (event.key === "Enter") current?.dispatchEvent(new MouseEvent("click", { bubbles: true }));
    if (!(event.key in ARROWS)) return;
    // Vega keeps each mark's scene item on its element.
    const marks = [...drawing.querySelectorAll(".role-mark > *")].filter((mark) => mark.__data__?.tooltip);
    if (!marks.length) return;
    event.preventDefault();
    current?.removeAttribute("data-current");
    current = marks.includes(current) ? nextMark(marks, current, ARROWS[event.key]) : marks[0];
    current.setAttribute("data-current", "");
    readout.textContent = described(current.__data__.tooltip);
  });
  drawing.addEventListener("blur", () => {
    current?.removeAttribute("data-current");
    readout.textContent = "";
  });
}
