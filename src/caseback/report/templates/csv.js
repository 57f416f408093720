// Any table as CSV, in the form in which `caseback export` writes one.
const FORMULA = new RegExp({{ ("^(?:" ~ formula ~ ")") | tojson }});
// As formats.py prints one. A hyphen or a leading zero shows that it is somebody's text.
const NUMBER = /^−?(0|[1-9]\d{0,2}(,\d{3})*)(\.\d+)?(e[−+]\d+)?$/;
const NOTHING = "–";

function csvCell(value) {
  if (typeof (value ?? 0) === "number") return String(value ?? "");
  return `"${`${FORMULA.test(value) ? "'" : ""}${value}`.replaceAll('"', '""')}"`;
}

// A column of nothing but numbers is written as numbers. The first names its row, and "9.10" is not 9.1.
function withNumbers([head, ...rows]) {
  const isNumeric = head.map((_, at) => at > 0 && rows.every((row) => [NOTHING, ""].includes(row[at] ?? "") || NUMBER.test(row[at])));
  const read = (text) => (NUMBER.test(text) ? Number(text.replaceAll("−", "-").replaceAll(",", "")) : null);
  return [head, ...rows.map((row) => row.map((text, at) => (isNumeric[at] ? read(text) : text)))];
}

function csvButton(name, rows) {
  const text = () => rows().map((row) => `${row.map(csvCell).join(",")}\r\n`);
  const save = () => download(`${fileStem(name)}.csv`, new Blob(["\ufeff", ...text()], { type: "text/csv" }));
  return Object.assign(button("Save as CSV", save), { className: "link csv" });
}

function cellsOf(table) {
  const spread = (cell) => [cell.innerText.replace(/\s+/g, " ").trim(), ...Array(cell.colSpan - 1).fill("")];
  return [...table.rows].map((row) => [...row.cells].flatMap(spread));
}

for (const table of all("main table")) {
  const [frame, section] = [table.closest(".scroll") ?? table, table.closest("section")];
  if (!frame.nextElementSibling?.matches(".under")) frame.after(element("p", { className: "origin under" }));
  const name = `${section.id}.table-${all("table", section).indexOf(table) + 1}`;
  frame.nextElementSibling.append(" ", csvButton(name, () => withNumbers(cellsOf(table))));
}

// The list of claims is the one table that has every digit.
function findingsTable() {
  const { findings } = JSON.parse(document.getElementById("findings").textContent);
  const head = "id verdict registered evidence statistic estimate low high null p q n depth reason caveat".split(" ");
  const rows = findings.map((finding) => ({ ...finding, low: finding.interval?.[0], high: finding.interval?.[1] }));
  return [head, ...rows.map((row) => head.map((name) => row[name]))];
}

document.getElementById("ledger")?.append(element("p", { className: "origin" }, csvButton("findings", findingsTable)));
