// Shows one of a section's like parts, such as its cycles, at a time. Print, and a page without scripts, show all.
function showPart(group, chosen) {
  const parts = [...group.querySelectorAll(".part")];
  group.classList.toggle("one", Boolean(chosen));
  parts.forEach((part) => part.classList.toggle("away", Boolean(chosen) && part !== chosen));
  group.querySelectorAll(".choices button").forEach((button, index) => {
    button.ariaPressed = parts[index] === chosen;
  });
}

for (const group of document.querySelectorAll(".parts")) {
  const parts = [...group.querySelectorAll(".part")];
  if (parts.length < 2) continue;
  const buttons = [...parts, undefined].map((part) => {
    // Each button shows its part's verdicts, so that no failure is out of sight.
    const pips = [...(part?.querySelectorAll(".claim") ?? [])].map(({ classList }) =>
      element("i", { className: classList[1], title: classList[1] }),
    );
    const name = part?.querySelector("h3").textContent ?? "All";
    const button = element("button", { type: "button" }, name, element("span", { className: "pips" }, ...pips));
    button.addEventListener("click", () => showPart(group, part));
    return button;
  });
  const said = new Set();
  for (const words of group.querySelectorAll("[data-once]")) {
    words.classList.toggle("again", said.has(words.dataset.once));
    said.add(words.dataset.once);
  }
  group.prepend(element("div", { className: "choices", role: "group", ariaLabel: "Show" }, ...buttons));
  const first = group.querySelector(".claim:not(.untestable)") ?? group.querySelector(".part figure") ?? parts[0];
  showPart(group, first.closest(".part"));
}

function reveal(hash) {
  const target = document.getElementById(decodeURIComponent(hash.slice(1)));
  const part = target?.closest(".part.away");
  if (!part) return;
  showPart(part.parentNode, part);
  target.scrollIntoView();
}

// A link to the address that is already shown changes no hash.
addEventListener("click", ({ target }) => reveal(target.closest("a[href]")?.hash ?? ""));
addEventListener("hashchange", () => reveal(location.hash));
reveal(location.hash);
