// Shows what a selected number rests on. Prompts only ever enter the page as text.
const dialog = document.getElementById("trace");
const ROWS_AT_ONCE = 50;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function promptCell({ examples, text }) {
  if (!examples) return element("td", { className: "prompt" }, text);
  const folded = element("details", {}, element("summary", {}, text || "↵"), examples + text);
  return element("td", { className: "prompt" }, folded);
}

function listPrompts(holder) {
  const { total, prompts, results } = JSON.parse(document.getElementById(holder.dataset.rows).textContent);
  const { column, value } = holder.dataset;
  const [texts, own] = [rowsOf(prompts), rowsOf(results)];
  const waiting = [...texts.keys()].filter((index) => !column || own[index][column] === value);
  const names = results.map(({ name }) => name).filter((name) => name !== column);
  const headings = ["text", ...names].map((name) => element("th", { scope: "col" }, name.replaceAll("_", " ")));
  const body = element("tbody");
  const more = element("button", { type: "button" }, "Show more");
  const extend = () => {
    for (const index of waiting.splice(0, ROWS_AT_ONCE)) {
      const cells = names.map((name) => element("td", {}, own[index][name]));
      body.append(element("tr", {}, promptCell(texts[index]), ...cells));
    }
    more.hidden = !waiting.length;
  };
  const cut = total > texts.length ? ` of the first ${texts.length}; caseback export writes all ${total}` : "";
  holder.querySelector("summary").append(` (${waiting.length}${cut})`);
  more.addEventListener("click", extend);
  extend();
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body);
  holder.append(element("div", { className: "scroll", tabIndex: 0 }, table, more));
}

addEventListener("click", ({ target }) => {
  if (target === dialog) return dialog.close();
  const opener = target.closest("[data-trace]");
  if (!opener) return;
  dialog.lastElementChild.replaceChildren(document.getElementById(opener.dataset.trace).content.cloneNode(true));
  dialog.querySelectorAll(".prompts").forEach(listPrompts);
  dialog.showModal();
  dialog.scrollTop = 0;
});
