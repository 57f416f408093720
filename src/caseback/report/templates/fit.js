// Fits a Vega-Lite specification to the room that there is, so that text keeps its size on a phone.
const PHONE = 560;
const AXIS_ROOM = 64;
const LONGEST_LABEL = 44; // letters on one line of a legend
const LETTER = 5.6; // the usual width of one, in pixels

const partsOf = (view) => view.layer ?? view.hconcat ?? view.vconcat ?? view.concat ?? (view.spec ? [view.spec] : []);
const everyView = (view) => [view, ...partsOf(view).flatMap(everyView)];
const sizeOf = (view, side) => everyView(view).find((part) => typeof part[side] === "number")?.[side];
// Stretching a square drawing would bend its circles.
const isSquare = (view) => sizeOf(view, "width") === sizeOf(view, "height");
const facetsOf = (view) => view.facet ?? view.encoding ?? {};
const isSingle = (view) =>
  (view.mark || view.layer) && !["row", "column", "facet"].some((channel) => channel in facetsOf(view));

function resize(view, width) {
  for (const part of everyView(view)) if (typeof part.width === "number") part.width = width;
}

function wrapColumns(view) {
  const { column, row } = facetsOf(view);
  if (!column || row) return;
  if (view.facet) view.facet = column;
  else view.encoding = { ...view.encoding, facet: column };
  delete view.encoding?.column;
}

function narrow(view, room) {
  if (view.hconcat) {
    view.vconcat = view.hconcat;
    delete view.hconcat;
  }
  const width = sizeOf(view, "width");
  if (view.vconcat || view.concat) {
    if (view.concat) view.columns = 1;
    partsOf(view).forEach((part) => narrow(part, room));
  } else if (width) {
    if (!isSquare(view)) resize(view, Math.min(width, room - AXIS_ROOM));
    if (isSingle(view)) return;
    wrapColumns(view);
    const faceted = view.encoding?.facet ?? view;
    faceted.columns = Math.min(faceted.columns ?? Infinity, Math.max(1, Math.floor(room / (width + 12))));
  }
}

// Of a legend: those that its scale lists, or else its field's values in the data.
function labelsOf({ scale, field }, spec) {
  if (Array.isArray(scale?.domain)) return scale.domain;
  return Object.values(spec.datasets ?? {}).flatMap((rows) => rows.map((row) => row[field] ?? ""));
}

const channelsOf = (spec) => everyView(spec).flatMap((view) => Object.values(view.encoding ?? {}));
const longestLabel = (channel, spec) =>
  labelsOf(channel, spec).reduce((most, label) => Math.max(most, String(label).length), 0);

// Vega would cut a long label short.
function wrapLegends(spec) {
  const labelExpr = `split(trim(replace(datum.label + ' ', regexp('(.{1,${LONGEST_LABEL}}) ', 'g'), '$1\\n')), '\\n')`;
  for (const channel of channelsOf(spec).filter(({ legend, type }) => legend && type === "nominal")) {
    if (longestLabel(channel, spec) > LONGEST_LABEL) channel.legend = { labelExpr, ...channel.legend };
  }
}

function stackLegends(spec, room) {
  for (const channel of channelsOf(spec)) {
    const legend = channel.legend;
    if (legend?.orient === "right") Object.assign(legend, { orient: "bottom", columns: 6 });
    if (!legend?.columns) continue;
    const fitting = Math.floor((room - AXIS_ROOM / 2) / (LETTER * longestLabel(channel, spec) + 24));
    legend.columns = Math.max(Math.min(Math.ceil(legend.columns / 2), 3, fitting), 1);
  }
  const stacked = { direction: "vertical" };
  spec.config.legend = { ...spec.config.legend, columns: 2, layout: { top: stacked, bottom: stacked } };
}

// A title that is wider than the figure goes on several lines.
function wrapTitles(spec, room) {
  const fits = (line) => line.length * LETTER <= room - 1.5 * AXIS_ROOM;
  for (const { x } of everyView(spec).map((view) => view.encoding ?? {})) {
    if (typeof x?.title === "string" && x.axis !== null && !fits(x.title)) {
      x.axis = { title: wrapped(x.title, fits), ...x.axis };
    }
  }
}

// Slanted labels need more room between them than upright ones.
function standLabels(spec) {
  for (const { encoding } of everyView(spec)) {
    if (encoding?.x?.axis?.labelAngle) Object.assign(encoding.x.axis, { labelAngle: -90, labelFontSize: 9 });
  }
}

// Whatever is still too wide is scaled whole by the style sheet.
function fitted(spec, room) {
  wrapLegends(spec);
  if (room < PHONE) [stackLegends, wrapTitles, standLabels].forEach((adapt) => adapt(spec, room));
  const width = sizeOf(spec, "width");
  if (isSingle(spec) && width && !isSquare(spec) && width + AXIS_ROOM > room) {
    resize(spec, room);
    return { ...spec, width: room, autosize: { type: "fit-x", contains: "padding" } };
  }
  if (room < PHONE && !isSingle(spec)) narrow(spec, room);
  return spec;
}
