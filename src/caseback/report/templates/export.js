// The command that exports a figure as its controls are set.
const quotedForShell = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

// A run's own page lies in its folder. Any other page cannot know where that is.
function runFolder() {
  const path = decodeURIComponent(location.pathname).replace(/^\/(?=[A-Za-z]:)/, "");
  const isOwn = location.protocol === "file:" && path.endsWith("/report.html") && document.body.matches(".run");
  return isOwn ? path.slice(0, -"/report.html".length) : "RUN_FOLDER";
}

function commandFor(holder) {
  const { figure } = holder.dataset;
  const chosen = controlsOf(holder).flatMap((control) => {
    if (control.name.startsWith("chosen_")) return ["--choose", `${control.name.slice("chosen_".length)}=${control.value}`];
    // Any other, such as a selection's menu, is chosen as it is shown.
    return ["--choose", `${labelOf(control)}=${control.selectedOptions?.[0].text ?? control.value}`];
  });
  const file = `${figure.replace(/[^\w.-]/g, "_")}.svg`;
  return ["caseback", "export", runFolder(), figure, ...chosen, "--out", file].map(quotedForShell).join(" ");
}

for (const button of all("button.export")) {
  const frame = button.closest(".version, figure");
  const [holder, line] = [frame.querySelector(".chart"), element("code", { className: "command", hidden: true })];
  button.closest("figcaption, .caption").append(line);
  // Vega sets its menus after the event that moves them.
  const refresh = () => setTimeout(() => line.hidden || (line.textContent = commandFor(holder)));
  for (const type of ["input", "change", "click"]) frame.addEventListener(type, refresh);
  button.addEventListener("click", () => {
    line.hidden = !line.hidden;
    line.textContent = commandFor(holder);
    button.setAttribute("aria-expanded", !line.hidden);
  });
}
