// Draws each figure as it comes into view. All statistics arrive computed.
const drawing = new Map();

function fitted(spec, available) {
  if (spec.hconcat && available < 600) {
    const { hconcat, ...rest } = spec;
    return { ...rest, vconcat: hconcat };
  }
  const views = spec.layer ?? [spec];
  const width = spec.width ?? views[0].width;
  // Stretching a square drawing would bend its circles, so the style sheet scales it whole.
  if (!width || width === (spec.height ?? views[0].height)) return spec;
  for (const view of [spec, ...views]) view.width = Math.min(width, available);
  return { ...spec, autosize: { type: "fit-x", contains: "padding" } };
}

function addPlayButton(slider) {
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Play" });
  let timer = null;
  const move = (value) => {
    slider.value = value;
    slider.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const stop = () => {
    clearInterval(timer);
    timer = null;
    button.textContent = "Play";
  };
  button.addEventListener("click", () => {
    if (timer) return stop();
    button.textContent = "Pause";
    move(slider.min);
    timer = setInterval(() => (slider.value === slider.max ? stop() : move(Number(slider.value) + 1)), 300);
  });
  slider.closest(".vega-bind").append(button);
}

async function embed(holder) {
  const spec = fitted(JSON.parse(holder.nextElementSibling.textContent), holder.clientWidth);
  await vegaEmbed(holder, spec, { renderer: "svg", actions: false });
  holder.querySelectorAll("input[type=range]").forEach(addPlayButton);
  holder.dataset.drawn = "true";
}

function draw(holder) {
  if (!drawing.has(holder)) drawing.set(holder, embed(holder));
}

const holders = document.querySelectorAll(".chart");
const watcher = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "1200px" },
);
holders.forEach((holder) => watcher.observe(holder));
addEventListener("beforeprint", () => holders.forEach(draw));
