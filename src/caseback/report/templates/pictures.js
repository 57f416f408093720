// A figure as a file, headed as `caseback export` heads it. It is black on white, whatever the page's theme.
const INSTRUCTION = new RegExp({{ instruction | tojson }}, "g");
const FONT = "Helvetica Neue, Arial, Liberation Sans, sans-serif";
const [MARGIN, LINE, NARROWEST, PNG_SCALE] = [12, 14, 420, 3];

function drawnElement(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Under a bold heading and some paragraphs.
function headed(drawing, heading, ...paragraphs) {
  const room = Math.max(Number(drawing.getAttribute("width")), NARROWEST);
  const ruler = element("canvas").getContext("2d");
  const lines = [heading, ...paragraphs].flatMap((text, index) => {
    const [weight, size] = index ? [400, 11] : [600, 13];
    ruler.font = `${weight} ${size}px ${FONT}`;
    const style = { x: MARGIN, "font-weight": weight, "font-size": size };
    return wrapped(text, (line) => ruler.measureText(line).width <= room).map((line) => [style, line]);
  });
  const top = 2 * MARGIN + LINE * lines.length;
  const [width, height] = [room + 2 * MARGIN, top + Number(drawing.getAttribute("height")) + MARGIN];
  return drawnElement(
    "svg",
    { width, height, viewBox: `0 0 ${width} ${height}`, color: "black", "font-family": FONT },
    drawnElement("rect", { width, height, fill: "white" }),
    ...lines.map(([style, line], index) => drawnElement("text", { ...style, y: MARGIN + LINE * (index + 0.8) }, line)),
    drawnElement("g", { transform: `translate(${MARGIN} ${top})` }, drawing),
  );
}

// In a comparison each version names its model, and an overlay is of them all.
const modelOf = (node) =>
  node.closest(".version")?.querySelector("h4").textContent ?? document.body.dataset.model ?? document.title;

function captionText(holder) {
  const caption = captionOf(holder).cloneNode(true);
  all(".origin, .offer, .moved, a", caption).forEach((part) => part.remove());
  all(".mark", caption).forEach((mark) => mark.replaceWith(`(${mark.textContent})`));
  return caption.textContent.replace(/\s+/g, " ").trim().replace(INSTRUCTION, "");
}

async function pictureOfChart(holder) {
  draw(holder);
  const markup = await (await drawn.get(holder).view).toSVG();
  const drawing = new DOMParser().parseFromString(markup, "image/svg+xml").documentElement;
  const heading = `${modelOf(holder)} · ${holder.dataset.figure}`;
  return headed(drawing, heading, settingsOf(holder).join(" · "), captionText(holder), movedFrom(holder));
}

// Its shapes take their looks from the style sheet, and its labels are HTML, so both are copied as they stand.
function pictureOfStack(stack) {
  stack.classList.add("light");
  const [frame, shapes] = [stack.getBoundingClientRect(), stack.querySelector("svg")];
  const styled = (copy, original, names) => {
    const style = getComputedStyle(original);
    for (const name of names) copy.setAttribute(name, style.getPropertyValue(name));
    return copy;
  };
  const looks = ["fill", "fill-opacity", "stroke", "stroke-width", "stroke-linecap", "stroke-dasharray", "opacity"];
  const { x, y, width, height } = shapes.getBoundingClientRect();
  const copies = all("rect, line, circle", shapes).map((shape) => styled(shape.cloneNode(), shape, looks));
  const parts = [drawnElement("svg", { x: x - frame.x, y: y - frame.y, width, height, overflow: "visible" }, ...copies)];
  const [walker, range] = [document.createTreeWalker(stack, NodeFilter.SHOW_TEXT), new Range()];
  for (let text; (text = walker.nextNode()); ) {
    for (const { 0: word, index } of text.parentElement.closest(".origin, title") ? [] : text.data.matchAll(/\S+/g)) {
      range.setStart(text, index);
      range.setEnd(text, index + word.length);
      const box = range.getBoundingClientRect();
      const place = { x: box.x - frame.x, y: box.y - frame.y + 0.8 * box.height, fill: "currentColor" };
      parts.push(styled(drawnElement("text", place, word), text.parentElement, ["color", "font-size", "font-weight"]));
    }
  }
  stack.classList.remove("light");
  const size = { width: Math.ceil(frame.width), height: Math.ceil(frame.height), overflow: "visible" };
  return headed(drawnElement("svg", size, ...parts), `${modelOf(stack)} · where things happen`);
}

const markupOf = (picture) => new XMLSerializer().serializeToString(picture);
const asSvg = (picture) => new Blob([markupOf(picture)], { type: "image/svg+xml" });

async function asPng(picture) {
  const image = element("img", { src: `data:image/svg+xml,${encodeURIComponent(markupOf(picture))}` });
  await image.decode();
  const canvas = element("canvas", { width: PNG_SCALE * image.width, height: PNG_SCALE * image.height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}
