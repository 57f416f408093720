// Draws each figure as it comes into view, and again if its room changes. All statistics arrive computed.
const drawn = new Map(); // by holder: the `room` that it was drawn for, and a promise of its `view`
const holders = all(".chart");

function specOf(holder) {
  const { tables, ...spec } = JSON.parse(holder.nextElementSibling.textContent);
  for (const [name, columns] of Object.entries(tables)) spec.datasets[name] = rowsOf(columns);
  return spec;
}

// A part that is folded away has no width of its own until it is printed.
const roomOf = (holder) => holder.clientWidth || document.querySelector("main").clientWidth;

async function embed(holder, room, earlier) {
  (await earlier)?.finalize();
  keepChoices(holder);
  const hadFocus = holder.contains(document.activeElement);
  const options = { renderer: "svg", actions: false, tooltip: { formatTooltip } };
  const { view } = await vegaEmbed(holder, fitted(specOf(holder), room), options).catch((error) => {
    holder.textContent = `This figure could not be drawn: ${error.message}`;
    throw error;
  });
  openedAt.set(holder, settingsOf(holder));
  applyChoices(holder);
  all("input[type=range]", holder).forEach(addPlayButton);
  addReadout(holder);
  if (hadFocus) holder.querySelector("svg").focus({ preventScroll: true });
  holder.removeAttribute("tabindex");
  holder.dataset.drawn = "true";
  return view;
}

function draw(holder) {
  const [room, earlier] = [roomOf(holder), drawn.get(holder)];
  if (room !== earlier?.room) drawn.set(holder, { room, view: embed(holder, room, earlier?.view) });
}

const nearing = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && draw(entry.target)),
  { rootMargin: "900px" },
);

let settling;
const resizing = new ResizeObserver(() => {
  clearTimeout(settling);
  settling = setTimeout(() => [...drawn.keys()].filter((holder) => holder.clientWidth).forEach(draw), 200);
});

for (const holder of holders) {
  nearing.observe(holder);
  resizing.observe(holder);
  holder.addEventListener("focus", () => draw(holder));
  // Vega sets its menus after the event that moves them.
  for (const type of ["input", "change", "click"]) holder.addEventListener(type, () => setTimeout(sayIfMoved, 0, holder));
}

// With inline data Vega waits on nothing but promises, so these are all drawn before the pages are laid out.
let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = all("main section details:not([open])");
  openedForPrint.forEach((fold) => (fold.open = true));
  holders.filter((holder) => !drawn.has(holder) && !holder.closest("[hidden]")).forEach(draw);
});
addEventListener("afterprint", () => openedForPrint.forEach((fold) => (fold.open = false)));
