// Shows what a selected number is, and what it rests on.
const dialog = document.querySelector("body > dialog");
const ROWS_AT_ONCE = 50;
const tablesRead = new Map(); // by id: a table of prompts, which many traces share

function tableOfPrompts(id) {
  if (!tablesRead.has(id)) {
    const stored = JSON.parse(document.getElementById(id).textContent);
    tablesRead.set(id, { ...stored, texts: rowsOf(stored.prompts), values: rowsOf(stored.results) });
  }
  return tablesRead.get(id);
}

function promptCell({ examples, text }) {
  if (!examples) return element("td", { className: "prompt" }, text);
  const folded = element("details", {}, element("summary", {}, text || "↵"), examples + text);
  return element("td", { className: "prompt" }, folded);
}

function listPrompts(holder) {
  const { kind = "rows", rows, column, value } = holder.dataset;
  const { total, results, headings, names: entries, texts, values } = tableOfPrompts(`${kind}-${rows}`);
  const listed = [...texts.keys()].filter((index) => !column || values[index][column] === value);
  const waiting = [...listed];
  const shown = results
    .map(({ name }, index) => ({ name, heading: headings[index] }))
    .filter(({ name, heading }) => heading && name !== column);
  const names = ["text", ...shown.map(({ heading }) => heading)];
  const head = names.map((text) => element("th", { scope: "col" }, text));
  const inWords = (value) => (entries.includes(value) ? value.replaceAll("_", " ") : value);
  const resultsOf = (index) => shown.map(({ name }) => inWords(values[index][name]));
  const body = element("tbody");
  const more = element("button", { type: "button" }, "Show more");
  const extend = () => {
    for (const index of waiting.splice(0, ROWS_AT_ONCE)) {
      const cells = resultsOf(index).map((text) => element("td", {}, text));
      body.append(element("tr", {}, promptCell(texts[index]), ...cells));
    }
    more.hidden = !waiting.length;
  };
  const cut = total > texts.length ? ` of the first ${texts.length}; caseback export writes all ${total}` : "";
  holder.querySelector("summary").append(` (${waiting.length}${cut})`);
  more.addEventListener("click", extend);
  extend();
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...head)), body);
  const whole = (index) => [texts[index].examples + texts[index].text, ...resultsOf(index)];
  const saving = csvButton(rows, () => withNumbers([names, ...listed.map(whole)]));
  holder.append(element("div", { className: "scroll", tabIndex: 0 }, table, more), saving);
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
