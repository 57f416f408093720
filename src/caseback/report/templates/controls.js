// A figure's menus and sliders. A choice is kept through redrawing, and carries to the like figures beside it.
const STEP_MS = 350;
const choices = new Map(); // by holder: its choices, by the name and label of their control

const controlsOf = (holder) => all("select, input[type=range]", holder);
const labelOf = (control) => control.closest(".vega-bind").querySelector(".vega-bind-name").textContent.trim();
const runOf = (holder) => holder.closest("[data-run]")?.dataset.run;
const keyOf = (control) => `${control.name} ${labelOf(control)}`;

// A menu's choice is what it shows, since one value may mean different things in two figures.
function choiceOf(control, holder) {
  if (control.options) return { shown: control.selectedOptions[0]?.text, value: control.value };
  const [value, isLowest] = [Number(control.value), control.value === control.min];
  return { value, isLowest, blocks: Number(holder.dataset.blocks), run: runOf(holder) };
}

function setControl(control, value) {
  if (value === undefined || control.value === String(value)) return;
  control.value = value;
  const event = new CustomEvent(control.options ? "change" : "input", { bubbles: true, detail: "carried" });
  control.dispatchEvent(event);
}

// In another model, a depth or a block is the same share of the way up, or as near to that as its slider goes.
function levelFor(control, holder, { value, isLowest, blocks }) {
  const offset = control.name === "chosen_block" ? 1 : 0; // A block's result is the next depth.
  const level = isLowest ? value : Math.round(((value + offset) * holder.dataset.blocks) / blocks) - offset;
  return Math.min(Math.max(level, control.min), control.max);
}

// What `choice` comes to in this control, if it has such a value.
function valueFor(control, holder, choice) {
  if (control.options) {
    const alike = [...control.options].filter(({ text }) => text === choice.shown);
    return (alike.find(({ value }) => value === choice.value) ?? alike[0])?.value;
  }
  const isLevel = ["chosen_depth", "chosen_block"].includes(control.name);
  if (isLevel && choice.run !== runOf(holder)) return levelFor(control, holder, choice);
  return choice.value >= control.min && choice.value <= control.max ? choice.value : undefined;
}

function applyChoices(holder) {
  for (const control of controlsOf(holder)) {
    const choice = choices.get(holder)?.[keyOf(control)];
    const value = choice && valueFor(control, holder, choice);
    setControl(control, value);
    sayIfLacking(control, value === undefined && choice?.shown);
  }
}

// A click on a mark can set a menu too, and that sends no event.
function keepChoices(holder) {
  const current = controlsOf(holder).map((control) => [keyOf(control), choiceOf(control, holder)]);
  choices.set(holder, { ...choices.get(holder), ...Object.fromEntries(current) });
}

function carry(control, scope = ".part, section") {
  const from = control.closest(".chart");
  const made = { [keyOf(control)]: choiceOf(control, from) };
  for (const holder of all(".chart", from.closest(scope))) {
    keepChoices(holder);
    choices.set(holder, { ...choices.get(holder), ...made });
    applyChoices(holder);
  }
}

addEventListener("change", ({ target, detail }) => {
  if (detail !== "carried" && target.matches(".chart select, .chart input[type=range]")) carry(target);
});

function addPlayButton(slider) {
  const button = element("button", { type: "button" }, "Play");
  let [timer, paused] = [null, false];
  const move = (value) => {
    setControl(slider, value);
    carry(slider, "figure"); // In a comparison, the models play together.
  };
  const stop = () => {
    clearInterval(timer);
    [timer, paused, button.textContent] = [null, slider.value !== slider.max, "Play"];
    if (slider.isConnected) carry(slider);
  };
  const step = () => {
    const next = Number(slider.value) + Number(slider.step);
    if (slider.isConnected && next <= slider.max) move(next);
    else stop();
  };
  button.addEventListener("click", () => {
    if (timer) return stop();
    button.textContent = "Pause";
    if (!paused || slider.value === slider.max) move(slider.min);
    timer = setInterval(step, STEP_MS);
  });
  slider.addEventListener("pointerdown", () => timer && stop());
  slider.closest(".vega-bind").append(button);
}
