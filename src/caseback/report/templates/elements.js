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
