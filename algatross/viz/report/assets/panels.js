// Draws the archives, cross-play, the make-up, the topology, the learning curves and a study's summary.
const BELOW = { orientation: "h", yref: "container", y: 0, yanchor: "bottom" };

function drawArchives({ epoch: { archives } }) {
  byId("archive-section").hidden = !archives.length;
  drawEach(byId("archives"), archives, (place, archive) => {
    const [x, y] = archive.axes;
    const colorbar = { title: { text: "fitness", side: "right" }, thickness: 10 };
    const members = {
      x,
      y: y ?? archive.fitness,
      mode: "markers",
      marker: { size: 11, color: archive.fitness, colorscale: "Viridis", colorbar },
      text: archive.ids.map((id, n) => `member ${id}<br>fitness ${archive.fitness[n]}`),
      hoverinfo: "text",
    };
    const layout = { xaxis: axis("descriptor 0"), yaxis: axis(y ? "descriptor 1" : "fitness") };
    drawLater(place, [members], layout, archive.name);
  });
}

function drawCrossPlay({ entry: { run, mainland } }) {
  const tables = run.crossPlay.filter((each) => each.mainland === mainland.name);
  byId("cross-play-section").hidden = !tables.length;
  drawEach(byId("cross-play"), tables, (place, { rival, objective, epochs, scores }) => {
    const [y, x] = epochs.map((each) => each.map(String));
    const cells = {
      type: "heatmap", x, y, z: scores,
      colorscale: "Viridis",
      reversescale: objective.goal === "min",
      colorbar: { thickness: 10 },
      hovertemplate: "epoch %{y} against epoch %{x}: %{z}<extra></extra>",
    };
    const [xaxis, yaxis] = [rival, mainland.name].map((side) => axis(`epoch of ${side}`, { type: "category", nticks: 12 }));
    drawLater(place, [cells], { xaxis, yaxis }, labelOf(objective));
  });
}

function drawMakeUp({ entry: { run, mainland }, front, epoch }) {
  byId("make-up-section").hidden = !front.counts;
  if (!front.counts) return;
  const countsIn = (each) => each.fronts.find(([name]) => name === mainland.name)[1].counts;
  const mean = (values) => values.reduce((sum, x) => sum + x, 0) / values.length;
  const bars = (x, heights) => front.counts.map(([type], n) => (
    { type: "bar", name: plain(type), x, y: heights(n), marker: { color: colourAt(n) } }
  ));
  const stacked = (x, y) => ({ xaxis: x, yaxis: axis(y), barmode: "stack", showlegend: true, legend: BELOW });
  const overTime = bars(run.epochs.map((x) => x.epoch), (n) => run.epochs.map((x) => mean(countsIn(x)[n][1])));
  drawLater(byId("make-up-history"), overTime, stacked(epochAxis(run), "mean members"), `Make-up of ${mainland.name}`);
  const byTeam = bars(front.ids.map(String), (n) => front.counts[n][1]);
  const teams = axis("team", { type: "category" });
  drawLater(byId("make-up-teams"), byTeam, stacked(teams, "members"), `Its teams at epoch ${epoch.epoch}`);
}

function drawTopology({ entry: { run, mainland }, epoch }) {
  byId("topology-section").hidden = !epoch.links.length;
  if (!epoch.links.length) return;
  const [mainlands, islands] = [0, 1].map((n) => [...new Set(epoch.links.map((link) => link[n]))]);
  const node = {
    label: [...islands, ...mainlands].map(plain),
    color: [...islands.map((_, n) => colourAt(n)), ...mainlands.map(() => "#55626f")],
    thickness: 14,
  };
  const link = {
    source: epoch.links.map((each) => islands.indexOf(each[1])),
    target: epoch.links.map((each) => islands.length + mainlands.indexOf(each[0])),
    value: epoch.links.map((each) => each[2]),
    color: epoch.links.map((each) => `${colourAt(islands.indexOf(each[1]))}66`),
  };
  const flows = { type: "sankey", arrangement: "fixed", node, link, valueformat: ".0%" };
  drawLater(byId("links"), [flows], {}, `Islands to mainlands at epoch ${epoch.epoch}`);

  const sourceIslands = epoch.links.filter((each) => each[0] === mainland.name).map((each) => each[1]);
  const overTime = (column, type) => sourceIslands.map((island) => ({
    type,
    name: plain(island),
    x: run.epochs.map((each) => each.epoch),
    y: run.epochs.map((x) => x.links.find(([to, from]) => to === mainland.name && from === island)?.[column]),
    marker: { color: colourAt(islands.indexOf(island)) },
  }));
  const now = { type: "line", x0: epoch.epoch, x1: epoch.epoch, yref: "paper", y0: 0, y1: 1 };
  const shared = { xaxis: epochAxis(run), showlegend: true, legend: BELOW, shapes: [{ ...now, line: { width: 1, dash: "dot", color: themed("faint") } }] };
  const chance = axis("probability", { range: [0, 1.05] });
  drawLater(byId("shares"), overTime(2, "scatter"), { ...shared, yaxis: chance }, `Where ${mainland.name} draws`);
  const stacked = { ...shared, xaxis: epochAxis(run), yaxis: axis("migrants"), barmode: "stack" };
  drawLater(byId("migrants"), overTime(3, "bar"), stacked, `Migrants to ${mainland.name}`);
}

const MOST_CURVES = 12;
const seriesOf = (run, key) => run.curves.series.find(([name]) => name === key)?.[1];

function offerMetrics(run) {
  const before = byId("metric").value;
  const keys = ["", ...run.curves.series.map(([key]) => key).filter((key) => key.includes("/"))];
  byId("metric").replaceChildren(...keys.map((key) => new Option(key, key, false, key === before)));
}

function drawCurves({ entry: { run: chosen } }) {
  const [against, extra] = [byId("axis").selectedOptions[0], byId("metric").value];
  const keys = [...new Set([extra, ...chosen.curves.main.slice(0, MOST_CURVES)])].filter(Boolean);
  const alike = DATA.runs.filter((run) => run.env === chosen.env && keys.some((key) => seriesOf(run, key)));
  byId("curve-legend").hidden = alike.length < 2;
  byId("curve-legend").replaceChildren(...alike.map((run) => legendEntry(run, run.name)));
  const longest = alike.reduce((best, run) => (run.lastEpoch > best.lastEpoch ? run : best), chosen);
  drawEach(byId("curves"), keys, (place, key) => {
    const runs = alike.filter((run) => seriesOf(run, key));
    const traces = runs.map((run) => ({
      x: seriesOf(run, against.value),
      y: seriesOf(run, key),
      mode: seriesOf(run, key).length < 30 && runs.length < 5 ? "lines+markers" : "lines",
      connectgaps: true,
      opacity: run === chosen ? 1 : 0.75,
      line: { color: colourOf(run), width: run === chosen ? 2.5 : 1.2 },
      text: plain(run.name),
      hoverinfo: "x+y+text",
    }));
    drawLater(place, traces, { xaxis: against.value === "epoch" ? epochAxis(longest) : axis(against.text), yaxis: axis("") }, key);
  });
}

function drawSummaries() {
  byId("summary-section").hidden = !DATA.summaries.length;
  const shown = (cell) => (cell === "" ? "too few seeds" : /^-?\d+\.\d+(e[-+]?\d+)?$/.test(cell) ? rounded(Number(cell)) : cell);
  const tables = DATA.summaries.filter((rows) => rows.length).map((rows) => rows.map((row) => row.map(shown)));
  byId("summaries").append(...tables.map((rows) => fillTable(element("table"), rows)));
}
