// Draws the front, as a plot of two objectives or in parallel coordinates, and finds what is clicked.
const hiddenEntries = new Set();
const ROW_HEIGHT = 64;

function drawFront(view) {
  const { objectives, entries } = view.group;
  const layers = entries.map((entry, place) => {
    const epoch = epochBeside(entry.run, view.anchor);
    return { entry, place, epoch, front: frontOf(entry, epoch) };
  });
  drawFrontLegend(view, layers);
  const parallel = objectives.length > 1 && byId("parallel").checked;
  byId("parallel-label").hidden = objectives.length === 1;
  byId("pair").hidden = parallel || objectives.length < 3;
  const pair = ["across", "up"].map((id) => byId(id).selectedIndex);
  const shown = layers.filter(({ entry }) => entry === view.entry || !hiddenEntries.has(entry));
  const { traces, layout, height, locate } = (parallel ? asLines : asPoints)(view, shown, extentsOf(view.group), pair);
  view.findTeam = (x, y) => findNearest(view, shown, (scores, place) => locate(scores, place, x, y));
  byId("front").style.height = `${height}px`;
  const uirevision = JSON.stringify([GROUPS.indexOf(view.group), parallel, pair]);
  return draw(byId("front"), traces, { ...layout, height, uirevision });
}

function drawFrontLegend(view, layers) {
  byId("front-legend").hidden = layers.length === 1;
  byId("front-legend").replaceChildren(...layers.map(({ entry, epoch }) => {
    const isChosen = entry === view.entry;
    const box = Object.assign(element("input"), { type: "checkbox", disabled: isChosen });
    box.checked = isChosen || !hiddenEntries.has(entry);
    box.addEventListener("change", () => {
      hiddenEntries[box.checked ? "delete" : "add"](entry);
      drawFront(view);
    });
    const label = legendEntry(entry.run, `${nameOf(view.group, entry)}: ${stageOf(epoch)}`);
    label.prepend(box);
    return label;
  }));
}

function nameOf(group, entry) {
  const repeatsRun = group.entries.some((other) => other !== entry && other.run === entry.run);
  return entry.run.name + (repeatsRun ? `: ${entry.mainland.name}` : "");
}

// Find each objective's range over all epochs, so that the axes stand still while the front moves.
function extentsOf(group) {
  const fronts = group.entries.flatMap((entry) => entry.run.epochs.map((x) => frontOf(entry, x)));
  group.extents ??= group.objectives.map((_, n) => {
    const values = fronts.flatMap((front) => front.scores.map((row) => row[n]));
    const [low, high] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b)));
    return low < high ? [low, high] : [low - 0.5, high + 0.5];
  });
  return group.extents;
}

// Return the team that is fewest pixels away, if any is within a fingertip. A tie goes to the chosen run.
function findNearest(view, layers, measure) {
  const teams = layers.flatMap(({ entry, front, place }) => front.ids.map((id, row) => (
    { entry, id, pixels: measure(front.scores[row], place) + (entry === view.entry ? 0 : 1e-6) }
  )));
  const nearest = teams.reduce((best, each) => (each.pixels < best.pixels ? each : best));
  return nearest.pixels < 24 ? nearest : null;
}

function toPixels(x, y) {
  const { xaxis, yaxis } = byId("front")._fullLayout;
  return [xaxis.l2p(x), yaxis.l2p(y)];
}

function tipOf(view, layer, row) {
  const scores = view.group.objectives.map((x, n) => `${x.name}: ${rounded(layer.front.scores[row][n])}`);
  const source = `${layer.entry.run.name}, ${stageOf(layer.epoch)}`;
  return [`team ${layer.front.ids[row]}`, ...scores, source].map(plain).join("<br>");
}

function asPoints(view, layers, extents, [across, up]) {
  const { objectives, entries } = view.group;
  const isFlat = objectives.length === 1;
  const placed = (scores, place) => [scores[across], isFlat ? place : scores[up]];
  const traces = layers.map((layer) => {
    const { front, place, entry } = layer;
    const rows = [...front.ids.keys()].sort((a, b) => front.scores[a][across] - front.scores[b][across]);
    const [x, y] = [0, 1].map((n) => rows.map((row) => placed(front.scores[row], place)[n]));
    const opacity = rows.map((row) => (isWithin(front.scores[row], view.bounds) ? 1 : 0.2));
    // Steps bound what the teams attain. A slope would claim points that no team has.
    const shape = objectives[across].goal === "max" ? "vh" : "hv";
    return {
      x, y,
      mode: objectives.length === 2 ? "lines+markers" : "markers",
      opacity: entry === view.entry ? 1 : 0.6,
      marker: { size: 9, color: colourOf(entry.run), opacity },
      line: { width: 1, shape, color: colourOf(entry.run) },
      customdata: rows.map((row) => [place, front.ids[row]]),
      text: rows.map((row) => tipOf(view, layer, row)),
      hoverinfo: "text",
    };
  });
  const [x, y] = placed(view.front.scores[view.row], entries.indexOf(view.entry));
  const ring = { size: 19, symbol: "circle-open", color: themed("chosen"), line: { width: 3 } };
  traces.push({ x: [x], y: [y], mode: "markers", marker: ring, hoverinfo: "skip" });
  const axisOf = (n) => {
    const [low, high] = extents[n];
    return axis(labelOf(objectives[n]), { range: [low - (high - low) / 15, high + (high - low) / 15] });
  };
  const ticktext = entries.map((entry) => (entries.length > 1 ? wrapped(entry.run.name, 130) : ""));
  const rows = axis("", { tickvals: [...entries.keys()], ticktext, range: [-0.6, entries.length - 0.4] });
  return {
    traces,
    layout: { xaxis: axisOf(across), yaxis: isFlat ? rows : axisOf(up) },
    height: isFlat ? 90 + 40 * entries.length : 420,
    locate(scores, place, ...click) {
      const point = toPixels(...placed(scores, place));
      return Math.hypot(point[0] - click[0], point[1] - click[1]);
    },
  };
}

// Lay the front out in parallel coordinates. Each objective has a row, with its best end on the
// right, so that any number of them have room for their names on any screen.
function asLines(view, layers, extents) {
  const { objectives } = view.group;
  const ends = extents.map((range, n) => (objectives[n].goal === "max" ? range : [range[1], range[0]]));
  const shares = (scores) => scores.map((x, n) => (x - ends[n][0]) / (ends[n][1] - ends[n][0]));
  const down = [...objectives.keys()];
  const traces = [false, true].flatMap((isAllowed) => layers.map((layer) => {
    const { front, place, entry } = layer;
    const rows = [...front.ids.keys()].filter((row) => isWithin(front.scores[row], view.bounds) === isAllowed);
    // One trace holds many lines, with a gap after each.
    const each = (value) => rows.flatMap((row) => [...down.map((n) => value(n, row)), null]);
    return {
      x: each((n, row) => shares(front.scores[row])[n]),
      y: each((n) => n),
      customdata: each((n, row) => [place, front.ids[row]]),
      text: each((n, row) => tipOf(view, layer, row)),
      mode: "lines+markers",
      opacity: !isAllowed ? 0.1 : entry === view.entry ? 0.75 : 0.4,
      line: { width: 1, color: colourOf(entry.run) },
      marker: { size: 5 },
      hoverinfo: "text",
    };
  }));
  const chosen = shares(view.front.scores[view.row]);
  traces.push({ x: chosen, y: down, line: { width: 3, color: themed("chosen") }, hoverinfo: "skip" });
  const note = (x, y, text, more) => ({ x, y, text, showarrow: false, bgcolor: themed("veil"), borderpad: 0, ...more });
  const annotations = objectives.flatMap((objective, y) => [
    note(0, y, `<b>${wrapped(labelOf(objective), byId("front").clientWidth - 70)}</b>`, { xanchor: "left", yanchor: "bottom", yshift: 5, align: "left" }),
    ...ends[y].map((value, x) => note(x, y, rounded(value), { xanchor: x ? "right" : "left", yanchor: "top", yshift: -4 })),
  ]);
  const fixed = { fixedrange: true, showgrid: false };
  const xaxis = axis("", { ...fixed, tickvals: [0.04, 0.96], ticktext: ["worst", "best"], range: [-0.02, 1.02] });
  const yaxis = axis("", { ...fixed, showticklabels: false, range: [down.length - 0.6, -0.7] });
  const shapes = down.map((y) => ({ type: "line", x0: 0, x1: 1, y0: y, y1: y, layer: "below", line: { width: 1, color: themed("faint") } }));
  return {
    traces,
    layout: { xaxis, yaxis, annotations, shapes },
    height: 70 + Math.max(ROW_HEIGHT * down.length, 280),
    locate(scores, place, x, y) {
      const points = shares(scores).map((share, n) => toPixels(share, n));
      return Math.min(...points.slice(1).map(([x1, y1], n) => {
        const [x0, y0] = points[n];
        const along = ((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / ((x1 - x0) ** 2 + (y1 - y0) ** 2);
        const share = Math.min(Math.max(along, 0), 1);
        return Math.hypot(x0 + share * (x1 - x0) - x, y0 + share * (y1 - y0) - y);
      }));
    },
  };
}
