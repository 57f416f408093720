// A comparison's one picker: it says which models are set side by side, all through the page.
const modelBoxes = all("#models input");

function showModels() {
  const shown = modelBoxes.filter(({ checked }) => checked).map(({ value }) => value);
  for (const version of all("[data-run]")) version.hidden = !shown.includes(version.dataset.run);
  // The last model cannot be put away.
  for (const box of modelBoxes) box.disabled = box.checked && shown.length === 1;
}

modelBoxes.forEach((box) => box.addEventListener("change", showModels));
showModels();
