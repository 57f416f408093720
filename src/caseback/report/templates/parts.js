// Shows one of a section's like parts, such as its cycles, at a time. Print, and a page without scripts, show all.
const partsIn = (group) => all(":scope > .part", group);
const nameOf = (part) => part?.querySelector("h3").textContent ?? "All";
const groups = all(".parts").filter((group) => partsIn(group).length > 1);

function showPart(group, chosen) {
  const parts = partsIn(group);
  group.classList.toggle("one", Boolean(chosen));
  parts.forEach((part) => part.classList.toggle("away", Boolean(chosen) && part !== chosen));
  all(":scope > .choices button", group).forEach((button, index) => {
    button.setAttribute("aria-pressed", parts[index] === chosen);
  });
}

// Every section that has a part of this name shows it. "All" is followed by those that share any name.
function showEverywhere(group, part) {
  const names = part ? [nameOf(part)] : partsIn(group).map(nameOf);
  for (const other of groups) {
    const namesake = partsIn(other).find((candidate) => names.includes(nameOf(candidate)));
    if (namesake) showPart(other, part && (other === group ? part : namesake));
  }
}

// For each group, the place of the one part that it shows, or -1 for all.
const shownParts = () =>
  groups.map((group) => partsIn(group).indexOf(group.matches(".one") && group.querySelector(":scope > .part:not(.away)")));
const showParts = (places) => groups.forEach((group, index) => showPart(group, partsIn(group)[places[index]]));

// The pressed button stays where it is on the screen.
function choosePart(group, part, button) {
  const before = button.getBoundingClientRect().top;
  showEverywhere(group, part);
  scrollBy(0, button.getBoundingClientRect().top - before);
}

for (const group of groups) {
  const parts = partsIn(group);
  const buttons = [...parts, undefined].map((part) => {
    // Each button shows its part's verdicts, so that no failure is out of sight.
    const pips = (part ? all(".claim", part) : []).map(({ classList }) =>
      element("i", { className: classList[1], title: classList[1] }),
    );
    const button = element("button", { type: "button" }, nameOf(part), element("span", { className: "pips" }, ...pips));
    button.addEventListener("click", () => choosePart(group, part, button));
    return button;
  });
  const said = new Set();
  for (const words of all("[data-once]", group)) {
    words.classList.toggle("again", said.has(words.dataset.once));
    said.add(words.dataset.once);
  }
  group.prepend(element("div", { className: "choices", role: "group", ariaLabel: "Show" }, ...buttons));
  // The part that the section's heading speaks of comes first.
  const lead = all(".claim", group).find(({ id }) => id === group.closest("[data-lead]")?.dataset.lead);
  const first = lead ?? group.querySelector(".claim:not(.untestable)") ?? group.querySelector(".part figure") ?? parts[0];
  showPart(group, first.closest(".part"));
}
