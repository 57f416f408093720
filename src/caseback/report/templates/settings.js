// Says how a figure is set, where its caption or the figure beside it would suggest otherwise.
const shownIn = (control) => control.selectedOptions?.[0]?.text ?? control.value;
const settingsOf = (holder) => controlsOf(holder).map((control) => `${labelOf(control)}: ${shownIn(control)}`);
const openedAt = new Map(); // by holder: the settings for which its caption was written

// A caption is written once, so any number in it may be of the figure as it opened. titles.py says the same.
function movedFrom(holder) {
  const [now, then] = [settingsOf(holder), openedAt.get(holder) ?? []];
  const left = then.filter((setting) => !now.includes(setting));
  return left.length && /\d/.test(captionText(holder)) ? `The caption was written for ${left.join(" · ")}.` : "";
}

function sayIfMoved(holder) {
  const caption = captionOf(holder);
  if (!caption.querySelector(".moved")) caption.prepend(element("i", { className: "moved" }));
  caption.querySelector(".moved").textContent = movedFrom(holder);
}

// A menu that lacks the choice of the figure beside it says so, or it would seem to show that choice.
function sayIfLacking(control, lacked) {
  const around = control.closest(".vega-bind");
  around.querySelector(".lacking")?.remove();
  if (lacked) around.append(element("i", { className: "lacking" }, `not drawn for ${lacked}`));
}
