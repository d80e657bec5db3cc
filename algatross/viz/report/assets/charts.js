// Helpers that every part of the page draws with. Names from a run are inserted only as text.
const DATA = JSON.parse(document.getElementById("data").textContent);
// Okabe and Ito's colours, which people with colour blindness can tell apart.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555", "#b8a800"];
const FAMILIES = [...new Set(DATA.runs.map((run) => run.family))];

const byId = (id) => document.getElementById(id);
const colourAt = (place) => COLOURS[place % COLOURS.length];
const colourOf = (run) => colourAt(FAMILIES.indexOf(run.family));
const rounded = (number) => String(Number(number.toPrecision(4)));
// Escape a label, because Plotly interprets some HTML in it, and fills in %{…}.
const plain = (text) => String(text).replace(/[&<>%$]/g, (sign) => `&#${sign.charCodeAt(0)};`);

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function fillTable(table, [heads, ...rows]) {
  const line = (tag, cells) => element("tr", ...cells.map((cell) => element(tag, String(cell))));
  table.replaceChildren(line("th", heads), ...rows.map((row) => line("td", row)));
  return table;
}

function fillSelect(select, labels, chosen) {
  select.replaceChildren(...labels.map((label) => new Option(label)));
  select.selectedIndex = chosen;
}

function axis(title, more) {
  return { title: { text: plain(title), standoff: 6 }, automargin: true, zeroline: false, ...more };
}

function draw(place, traces, layout, title) {
  const shared = {
    margin: { l: 10, r: 10, t: title ? 34 : 10, b: 10 },
    title: { text: plain(title ?? ""), font: { size: 13 } },
    font: { family: "system-ui, sans-serif", size: 12 },
    hovermode: "closest",
    showlegend: false,
  };
  const tools = { displaylogo: false, showSendToCloud: false, responsive: true };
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
