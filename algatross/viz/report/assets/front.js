// Draws the front. A point's customdata holds its entry's index in the group, and its team's id.
let webGL;  // Testing for WebGL is slow, so it is put off until a front needs it.
const has3D = () => (webGL ??= Boolean(document.createElement("canvas").getContext("webgl")));
const CHOSEN = "#c1121f";
const labelOf = (objective) => `${objective.name} (${objective.goal})`;

function drawFront(view) {
  const { objectives, entries } = view.group;
  const layers = entries.flatMap((entry, place) => {
    const epoch = epochBeside(entry.run, view);
    return epoch ? [{ entry, place, epoch, front: frontOf(entry, epoch) }] : [];
  });
  const count = objectives.length;
  const either = count === 2 || (count === 3 && has3D());
  const parallel = either ? byId("parallel").checked : count > 1;
  byId("parallel-label").hidden = !either;
  const { traces, layout } = (parallel ? asLines : asPoints)(view, layers, extentsOf(view.group));
  const listed = new Set();
  for (const trace of traces) {
    trace.showlegend = Boolean(trace.name) && !listed.has(trace.name);
    trace.legendgroup = trace.name;
    listed.add(trace.name);
  }
  const legend = { orientation: "h", y: 1, yanchor: "bottom" };
  const uirevision = `${view.group.title} ${parallel}`;
  return draw(byId("front"), traces, { ...layout, legend, uirevision, showlegend: entries.length > 1 });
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

function tipOf(view, layer, row) {
  const scores = view.group.objectives.map((x, n) => `${x.name}: ${rounded(layer.front.scores[row][n])}`);
  const source = `${layer.entry.run.name}, epoch ${layer.epoch.epoch}`;
  return [`team ${layer.front.ids[row]}`, ...scores, source].map(plain).join("<br>");
}

function asPoints(view, layers, extents) {
  const { objectives, entries } = view.group;
  const solid = objectives.length === 3;
  const placed = (rows, place) => ({
    type: solid ? "scatter3d" : "scatter",
    x: rows.map((row) => row[0]),
    y: rows.map((row) => row[1] ?? place),
    ...(solid && { z: rows.map((row) => row[2]) }),
  });
  const traces = layers.map((layer) => {
    const { front, place, entry } = layer;
    const rows = [...front.ids.keys()].sort((a, b) => front.scores[a][0] - front.scores[b][0]);
    return {
      ...placed(rows.map((row) => front.scores[row]), place),
      name: plain(entry.run.family),
      mode: objectives.length === 2 ? "lines+markers" : "markers",
      opacity: entry === view.entry ? 1 : 0.55,
      marker: { size: solid ? 5 : 9, color: colourOf(entry.run) },
      line: { width: 1, dash: "dot", color: colourOf(entry.run) },
      customdata: rows.map((row) => [place, front.ids[row]]),
      text: rows.map((row) => tipOf(view, layer, row)),
      hoverinfo: "text",
    };
  });
  traces.push({
    ...placed([view.front.scores[view.row]], entries.indexOf(view.entry)),
    mode: "markers",
    marker: { size: solid ? 10 : 19, symbol: "circle-open", color: CHOSEN, line: { width: 3 } },
    hoverinfo: "skip",
  });
  const [xaxis, yaxis, zaxis] = objectives.map((objective, n) => {
    const [low, high] = extents[n];
    return axis(labelOf(objective), { range: [low - (high - low) / 15, high + (high - low) / 15] });
  });
  const names = entries.map((entry) => plain(entry.run.name));
  const rows = axis("", { tickvals: [...entries.keys()], ticktext: names });
  const scene = { xaxis, yaxis, zaxis, aspectmode: "cube", camera: { eye: { x: 1.6, y: 1.6, z: 0.9 } } };
  return { traces, layout: solid ? { scene } : { xaxis, yaxis: yaxis ?? rows } };
}

// Lay the front out in parallel coordinates, with each objective's best end at the top.
function asLines(view, layers, extents) {
  const { objectives } = view.group;
  const ends = extents.map((range, n) => (objectives[n].goal === "max" ? range : [range[1], range[0]]));
  const heights = (row) => row.map((x, n) => (x - ends[n][0]) / (ends[n][1] - ends[n][0]));
  const across = [...objectives.keys()];
  const traces = layers.map((layer) => {
    const { front, place, entry } = layer;
    // One trace holds all of a front's lines, with a gap after each.
    const each = (value) => front.ids.flatMap((id, row) => [...across.map((n) => value(n, row, id)), null]);
    return {
      x: each((n) => n),
      y: each((n, row) => heights(front.scores[row])[n]),
      customdata: each((n, row, id) => [place, id]),
      text: each((n, row) => tipOf(view, layer, row)),
      name: plain(entry.run.family),
      mode: "lines+markers",
      opacity: entry === view.entry ? 0.8 : 0.4,
      line: { width: 1, color: colourOf(entry.run) },
      hoverinfo: "text",
    };
  });
  const chosen = heights(view.front.scores[view.row]);
  traces.push({ x: across, y: chosen, line: { width: 3, color: CHOSEN }, hoverinfo: "skip" });
  const annotations = ends.flatMap((range, x) =>
    range.map((value, y) => ({ x, y, text: rounded(value), showarrow: false, yshift: y ? 14 : -14 })));
  const ticktext = objectives.map((objective) => plain(labelOf(objective)));
  const xaxis = axis("", { tickvals: across, ticktext, gridcolor: "#888", range: [-0.3, across.length - 0.7] });
  const yaxis = axis("", { tickvals: [0, 1], ticktext: ["worst", "best"], range: [-0.12, 1.12] });
  return { traces, layout: { xaxis, yaxis, annotations } };
}
