// Shows what a selected number is, and what it rests on.
const dialog = document.querySelector("body > dialog");
const ROWS_AT_ONCE = 50;

function promptCell({ examples, text }) {
  if (!examples) return element("td", { className: "prompt" }, text);
  const folded = element("details", {}, element("summary", {}, text || "↵"), examples + text);
  return element("td", { className: "prompt" }, folded);
}

function listPrompts(holder) {
  const { kind = "rows", rows, column, value } = holder.dataset;
  const { total, prompts, results, headings } = JSON.parse(document.getElementById(`${kind}-${rows}`).textContent);
  const [texts, values] = [rowsOf(prompts), rowsOf(results)];
  const waiting = [...texts.keys()].filter((index) => !column || values[index][column] === value);
  const shown = results
    .map(({ name }, index) => ({ name, heading: headings[index] }))
    .filter(({ name, heading }) => heading && name !== column);
  const head = ["text", ...shown.map(({ heading }) => heading)].map((text) => element("th", { scope: "col" }, text));
  const body = element("tbody");
  const more = element("button", { type: "button" }, "Show more");
  const extend = () => {
    for (const index of waiting.splice(0, ROWS_AT_ONCE)) {
      const cells = shown.map(({ name }) => element("td", {}, values[index][name]));
      body.append(element("tr", {}, promptCell(texts[index]), ...cells));
    }
    more.hidden = !waiting.length;
  };
  const cut = total > texts.length ? ` of the first ${texts.length}; caseback export writes all ${total}` : "";
  holder.querySelector("summary").append(` (${waiting.length}${cut})`);
  more.addEventListener("click", extend);
  extend();
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...head)), body);
  holder.append(element("div", { className: "scroll", tabIndex: 0 }, table, more));
}

// The number as it was selected, over the row of its own quantity.
function selected(opener, trace) {
  const row = all("[data-key]", trace).find(({ dataset }) => dataset.key === opener.dataset.quantity);
  if (!row) return [];
  row.classList.add("chosen");
  const [name, value] = [...row.children].map(({ textContent }) => textContent);
  const number = element("b", {}, opener.textContent);
  const remarks = value.replace(`${opener.textContent}; `, "");
  const lines = [name, ...(remarks === opener.textContent ? [] : [remarks])].map((text) => element("p", {}, text));
  return [element("div", { className: "selected" }, number, element("div", {}, ...lines))];
}

addEventListener("click", ({ target }) => {
  if (target === dialog) return dialog.close();
  const opener = target.closest("[data-trace]");
  if (!opener) return;
  const trace = document.getElementById(opener.dataset.trace).content.cloneNode(true);
  dialog.setAttribute("aria-label", trace.querySelector("h2").textContent);
  dialog.lastElementChild.replaceChildren(...selected(opener, trace), trace);
  all(".prompts", dialog).forEach(listPrompts);
  dialog.showModal();
  dialog.scrollTop = 0;
});
