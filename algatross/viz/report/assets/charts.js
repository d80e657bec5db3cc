// Helpers that every part of the page draws with. Names from a run are inserted only as text.
const DATA = JSON.parse(document.getElementById("data").textContent);
// Runs have Okabe and Ito's colours, which people with colour blindness can tell apart. Islands and
// agent types have Paul Tol's muted ones, so that no colour means two things.
const RUN_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#888888", "#b8a800"];
const PART_COLOURS = ["#7766cc", "#cc6677", "#999933", "#44aa99", "#aa4499", "#ddcc77", "#a0522d", "#778899"];
const FAMILIES = [...new Set(DATA.runs.map((run) => run.family))];
const [DARK, TOUCH] = ["(prefers-color-scheme: dark)", "(pointer: coarse)"].map((x) => matchMedia(x));

const byId = (id) => document.getElementById(id);
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const colourAt = (place) => PART_COLOURS[place % PART_COLOURS.length];
const rounded = (number) => String(Number(number.toPrecision(4)));
const labelOf = (objective) => `${objective.name} (${objective.goal})`;
const stageOf = (epoch) => `epoch ${epoch.epoch}, ${epoch.steps.toLocaleString("en")} steps`;
// Escape a label, because Plotly interprets some HTML in it, and fills in %{…}.
const plain = (text) => String(text).replace(/[&<>%$]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const wordsOf = (text) => String(text).split(/(?<=[ _/])/);

// The seeds of one method in a study are lighter and lighter shades of that method's colour.
function colourOf(run) {
  const [family, seeds] = [FAMILIES.indexOf(run.family), DATA.runs.filter((x) => x.family === run.family)];
  if (family >= RUN_COLOURS.length) return `hsl(${(family * 137) % 360}, 60%, ${40 + (30 * seeds.indexOf(run)) / seeds.length}%)`;
  const share = (0.7 * seeds.indexOf(run)) / seeds.length;
  const parts = RUN_COLOURS[family].match(/\w\w/g).map((x) => parseInt(x, 16));
  return `rgb(${parts.map((x) => Math.round(x + share * (255 - x))).join(", ")})`;
}

// Escape a label for Plotly, and break it between words into lines that fit so many pixels.
function wrapped(text, pixels) {
  const lines = [""];
  for (const word of wordsOf(text)) {
    if (lines.at(-1) && (lines.at(-1) + word).length * 7.5 > pixels) lines.push("");
    lines[lines.length - 1] += word;
  }
  return lines.map(plain).join("<br>");
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

// Make an element whose text may break after an underscore or a slash, rather than within a word.
const breakable = (tag, text) => element(tag, ...wordsOf(text).flatMap((word) => [word, element("wbr")]));

function fillTable(table, [heads, ...rows]) {
  const line = (tag, cells) => element("tr", ...cells.map((cell) => breakable(tag, cell)));
  table.replaceChildren(line("th", heads), ...rows.map((row) => line("td", row)));
  return table;
}

function fillSelect(select, labels, chosen) {
  select.replaceChildren(...labels.map((label) => new Option(label)));
  select.selectedIndex = chosen;
}

function legendEntry(run, text) {
  const swatch = element("span");
  Object.assign(swatch, { className: "swatch" }).style.background = colourOf(run);
  return element("label", swatch, breakable("span", text));
}

function axis(title, more) {
  const look = { automargin: true, zeroline: false, gridcolor: themed("grid"), fixedrange: TOUCH.matches };
  return { title: { text: wrapped(title, 280), standoff: 6 }, ...look, ...more };
}

const epochAxis = (run) => axis("epoch", { dtick: Math.max(1, Math.ceil(run.lastEpoch / 6)), tick0: 0 });

// On a touch screen a chart has no toolbar, and leaves swipes to the page.
function draw(place, traces, layout, title) {
  const text = wrapped(title ?? "", place.clientWidth - 60);
  const shared = {
    margin: { l: 10, r: TOUCH.matches ? 10 : 30, t: title ? 16 + 17 * text.split("<br>").length : 10, b: 10 },
    title: { text, font: { size: 13 }, y: 1, yanchor: "top", pad: { t: title && text.includes("<br>") ? 18 : 8 } },
    font: { family: "system-ui, sans-serif", size: 12, color: themed("text") },
    paper_bgcolor: themed("card"),
    plot_bgcolor: themed("card"),
    modebar: { orientation: "v" },
    dragmode: !TOUCH.matches && "zoom",
    hovermode: "closest",
    showlegend: false,
  };
  const tools = {
    displayModeBar: !TOUCH.matches && "hover",
    modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
    displaylogo: false,
    doubleClick: "reset",
    scrollZoom: false,
    responsive: true,
  };
  // Plotly resets the axes to those of an element's first chart, so another chart starts afresh.
  const subject = layout.uirevision ?? JSON.stringify([title, layout.xaxis?.title]);
  if (place.subject !== subject) Plotly.purge(place);
  place.subject = subject;
  return Plotly.react(place, traces, { ...shared, ...layout }, tools);
}

// Draw one chart for each item, reusing the elements that the container already has.
function drawEach(container, items, drawOne) {
  while (container.children.length > items.length) {
    waiting.delete(container.lastChild);
    Plotly.purge(container.lastChild);
    container.lastChild.remove();
  }
  while (container.children.length < items.length) container.append(element("div"));
  items.forEach((item, place) => drawOne(container.children[place], item));
}

// A chart costs tens of milliseconds, so those below the front are drawn one at a time, and clicks
// get in between. Those off the screen wait until the reader pauses, and are then drawn for printing.
const [GAP, PAUSE] = [25, 600];
const waiting = new Map();
let timer, lastChange;

function drawLater(place, ...chart) {
  waiting.set(place, chart);
  lastChange = performance.now();
  timer ??= setTimeout(drawNext, GAP);
}

function drawNext() {
  timer = waiting.size ? setTimeout(drawNext, GAP) : null;
  const places = [...waiting.keys()];
  const place = places.find(onScreen) ?? (performance.now() - lastChange > PAUSE && places[0]);
  if (!place) return;
  const chart = waiting.get(place);
  waiting.delete(place);
  draw(place, ...chart);
}

function onScreen(place) {
  const { top, bottom } = place.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}
