// What a figure's Export offers: a file that the browser makes, and the command that makes one from the run.
const quotedForShell = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function commandFor(holder) {
  const { figure } = holder.dataset;
  const chosen = controlsOf(holder).flatMap((control) => {
    if (control.name.startsWith("chosen_")) return ["--choose", `${control.name.slice("chosen_".length)}=${control.value}`];
    // Any other, such as a selection's menu, is chosen as it is shown.
    return ["--choose", `${labelOf(control)}=${shownIn(control)}`];
  });
  const words = ["caseback", "export", "RUN_FOLDER", figure, ...chosen, "--out", `${fileStem(figure)}.pdf`];
  return words.map(quotedForShell).join(" ");
}

function saveButtons(name, picture) {
  const save = (kind, encoded) => async () => download(`${fileStem(name)}.${kind}`, await encoded(await picture()));
  return [button("Save as SVG", save("svg", asSvg)), " ", button("Save as PNG", save("png", asPng))];
}

function addExport(holder) {
  const [frame, caption] = [frameOf(holder), captionOf(holder)];
  const origin = caption.querySelector(".origin") ?? caption.appendChild(element("span", { className: "origin" }));
  const saving = saveButtons(holder.dataset.figure, () => pictureOfChart(holder));
  const offer = element("span", { className: "offer", hidden: true }, ...saving);
  const line = element("code", { className: "command" });
  // A figure with no source, such as an overlay of several runs, is in no run's folder.
  if (origin.querySelector("[data-trace]")) {
    const need = "This command writes a PDF. It needs Caseback and the run’s folder, which is not in this file.";
    offer.append(element("small", {}, need), line);
  }
  const opener = button("Export", () => {
    offer.hidden = !offer.hidden;
    line.textContent = commandFor(holder);
    opener.ariaExpanded = !offer.hidden;
  });
  origin.append(" ", Object.assign(opener, { className: "link export", ariaExpanded: false }));
  caption.append(offer);
  // Vega sets its menus after the event that moves them.
  const refresh = () => setTimeout(() => offer.hidden || (line.textContent = commandFor(holder)));
  for (const type of ["input", "change", "click"]) frame.addEventListener(type, refresh);
}

holders.forEach(addExport);
for (const stack of all(".stack")) {
  const buttons = saveButtons("stack", () => pictureOfStack(stack));
  buttons.forEach((one) => one.classList?.add("link"));
  stack.append(element("p", { className: "origin" }, ...buttons));
}
