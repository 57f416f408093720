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

// A claim about one relation or kind may share its figure with others. Its link sets that figure's menus to it.
async function chooseSubject() {
  const landing = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  if (!landing?.matches(".landing[data-subject]")) return;
  const charts = all(".chart", landing.closest("figure, .part, section")).filter((holder) => !holder.closest("[hidden]"));
  for (const holder of charts) {
    draw(holder);
    await drawn.get(holder).view;
    for (const menu of all("select", holder)) {
      const option = [...menu.options].find(({ text }) => text === landing.dataset.subject);
      if (!option) continue;
      setControl(menu, option.value);
      return carry(menu);
    }
  }
}

addEventListener("hashchange", chooseSubject);
// A link to the address that is already shown changes no hash.
addEventListener("click", ({ target }) => target.closest("a")?.hash === location.hash && chooseSubject());
chooseSubject();
