// What the other scripts share. Text only ever enters the page as text.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// The inverse of `columns` in specs.py.
function rowsOf(columns) {
  return (columns[0]?.values ?? []).map((_, index) =>
    Object.fromEntries(columns.map(({ name, words, values }) => [name, words ? words[values[index]] : values[index]])),
  );
}

function wrapped(text, fits) {
  const lines = [];
  for (const word of text.split(/\s+/).filter(Boolean)) {
    if (lines.length && fits(`${lines.at(-1)} ${word}`)) lines.push(`${lines.pop()} ${word}`);
    else lines.push(word);
  }
  return lines;
}

const button = (words, onclick) => element("button", { type: "button", onclick }, words);

// A figure's place on the page: in a comparison, that of one run's version.
const frameOf = (holder) => holder.closest(".version, figure");
const captionOf = (holder) => frameOf(holder).querySelector("figcaption, .caption");

const fileStem = (name) => name.replace(/[^\p{L}\p{N}_.-]/gu, "_");

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
