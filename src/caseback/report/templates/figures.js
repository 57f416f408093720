// Draws each figure as it comes into view. All statistics arrive computed.
const drawn = new Map();

// The inverse of `columns` in specs.py.
function rowsOf(columns) {
  return (columns[0]?.values ?? []).map((_, index) =>
    Object.fromEntries(columns.map(({ name, words, values }) => [name, words ? words[values[index]] : values[index]])),
  );
}

function specOf(holder) {
  const { tables, ...spec } = JSON.parse(holder.nextElementSibling.textContent);
  for (const [name, columns] of Object.entries(tables)) spec.datasets[name] = rowsOf(columns);
  return spec;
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
  const step = () => {
    const before = slider.value;
    move(Number(before) + Number(slider.step));
    if (slider.value === before) stop();
  };
  button.addEventListener("click", () => {
    if (timer) return stop();
    button.textContent = "Pause";
    move(slider.min);
    timer = setInterval(step, 350);
  });
  slider.addEventListener("pointerdown", stop);
  slider.closest(".vega-bind").append(button);
}

// What the controls of a drawn figure say. Sliders count depths, which mean something else in another model.
function choicesIn(holder, withSliders) {
  const { view } = drawn.get(holder) ?? {};
  const controls = view ? [...holder.querySelectorAll(withSliders ? "select, input[type=range]" : "select")] : [];
  return Object.fromEntries(controls.map(({ name }) => [name, view.signal(name)]));
}

async function draw(holder, choices = {}) {
  const room = holder.clientWidth || holder.closest("figure").clientWidth;
  const spec = fitted(specOf(holder), room);
  for (const param of spec.params ?? []) {
    const choice = choices[param.name];
    if (choice !== undefined && (param.bind.options?.includes(choice) ?? true)) param.value = choice;
  }
  drawn.get(holder)?.view?.finalize();
  drawn.set(holder, { room });
  const { view } = await vegaEmbed(holder, spec, { renderer: "svg", actions: false }).catch((error) => {
    holder.textContent = `This figure could not be drawn: ${error.message}`;
    throw error;
  });
  drawn.set(holder, { room, view });
  holder.querySelectorAll("input[type=range]").forEach(addPlayButton);
  addKeys(holder);
  holder.dataset.drawn = "true";
}

const holders = [...document.querySelectorAll(".chart")];
const drawOnce = (holder) => drawn.has(holder) || draw(holder);
const nearing = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && drawOnce(entry.target)),
  { rootMargin: "900px" },
);
holders.forEach((holder) => nearing.observe(holder));

// With inline data Vega waits on nothing but promises, so these are all drawn before the pages are laid out.
addEventListener("beforeprint", () => holders.filter((holder) => !holder.closest("[hidden]")).forEach(drawOnce));

let settling;
addEventListener("resize", () => {
  clearTimeout(settling);
  settling = setTimeout(() => {
    for (const [holder, { room }] of drawn) {
      if (holder.clientWidth && holder.clientWidth !== room) draw(holder, choicesIn(holder, true));
    }
  }, 200);
});

// In a comparison, a figure holds one version for each model.
for (const picker of document.querySelectorAll("select.models")) {
  picker.addEventListener("change", () => {
    const versions = [...picker.closest("figure").querySelectorAll(".version")];
    const choices = choicesIn(versions.find((version) => !version.hidden).querySelector(".chart"), false);
    versions.forEach((version, index) => (version.hidden = index !== picker.selectedIndex));
    draw(versions[picker.selectedIndex].querySelector(".chart"), choices);
  });
}
