// A link opens the parts and folds that hold its target, and Back returns to the link, as the reader left it.
// An entry of the history keeps the parts that were shown and, once it is left, where its link stood on the screen.
const links = all("a[href^='#']");

function reveal(hash) {
  const target = document.getElementById(decodeURIComponent(hash.slice(1)));
  if (!target) return;
  for (let around = target.matches(".folded") ? target.firstElementChild : target; around; around = around.parentElement) {
    if (around.matches("details")) around.open = true;
    if (around.matches(".parts.one > .part")) showEverywhere(around.parentNode, around);
  }
  keepInPlace(target, null);
}

function arrive() {
  const { parts, link, top } = history.state ?? {};
  if (parts) showParts(parts);
  else reveal(location.hash);
  if (links[link]) keepInPlace(links[link], top);
  history.replaceState({ parts: shownParts() }, "");
}

// Figures above `node` change their height as they are drawn, and not every browser makes up for that.
// So it is held at `top`, or at the top of the screen, until the reader does something.
let held = null;
function keepInPlace(node, top) {
  if (top === null) node.scrollIntoView();
  else scrollBy(0, node.getBoundingClientRect().top - top);
  held = { node, top, scrolled: scrollY, height: document.body.offsetHeight };
}
new ResizeObserver(() => held && keepInPlace(held.node, held.top)).observe(document.body);
for (const type of ["wheel", "touchmove", "keydown", "click", "input", "resize"]) addEventListener(type, () => (held = null), true);
addEventListener("scroll", () => {
  if (held?.height === document.body.offsetHeight && held.scrolled !== scrollY) held = null;
});

addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  // A link in the list that stays on the screen marks no place, so the browser's own record of that stands.
  const floats = link.closest("nav") && getComputedStyle(link.closest("ol")).position === "sticky";
  const place = floats ? {} : { link: links.indexOf(link), top: link.getBoundingClientRect().top };
  history.replaceState({ parts: shownParts(), ...place }, "");
  // A link to the address that is already shown would add no entry to come back from.
  if (link.getAttribute("href") === decodeURIComponent(location.hash)) {
    history.pushState(null, "");
    setTimeout(arrive);
  }
});
// The browser scrolls after this event, and the last word must be ours.
addEventListener("popstate", () => {
  held = null;
  setTimeout(arrive);
});
// After a reload the folds are shut again, so the address counts for more than the history.
history.replaceState(null, "");
arrive();
