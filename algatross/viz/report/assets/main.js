// Connects each control to the parts of the page that it redraws.
const GROUPS = groupFronts(DATA.runs);
// `clicked` is the id of a team that was chosen by hand. It is followed while it is on the front.
const view = { group: null, entry: null, epoch: null, front: null, row: 0, clicked: null };

function showGroup(group) {
  view.group = group;
  const repeatsRun = new Set(group.entries.map((entry) => entry.run)).size < group.entries.length;
  const labels = group.entries.map((x) => x.run.name + (repeatsRun ? `: ${x.mainland.name}` : ""));
  fillSelect(byId("entry"), labels, 0);
  byId("entry-label").hidden = labels.length === 1;
  makeSliders(group.objectives, () => showTeam(null));
  return showEntry(group.entries.find((x) => x.run === view.entry?.run) ?? group.entries[0], null);
}

function showEntry(entry, clicked) {
  const { run } = entry;
  const epoch = (view.entry && epochBeside(run, view)) ?? run.epochs.at(view.entry ? 0 : -1);
  Object.assign(view, { entry, clicked });
  byId("entry").selectedIndex = view.group.entries.indexOf(entry);
  byId("about").textContent = `${run.name}: ${run.algorithm} on ${run.env}, ${run.status}`;
  byId("config").textContent = run.config;
  byId("epoch").max = run.epochs.length - 1;
  byId("epoch").value = run.epochs.indexOf(epoch);
  offerMetrics(run);
  drawCurves(view);
  drawCrossPlay(view);
  return showEpoch(epoch);
}

function showEpoch(epoch) {
  Object.assign(view, { epoch, front: frontOf(view.entry, epoch) });
  byId("epoch-text").textContent = `${epoch.epoch}, after ${epoch.steps.toLocaleString("en")} steps`;
  const halls = view.front.against?.map(([rival, drawn]) => `${rival} as it was at epoch ${drawn}`);
  byId("against").textContent = halls ? `These scores are against the hall of fame of ${halls.join(" and ")}.` : "";
  drawMakeUp(view);
  drawArchives(view);
  drawTopology(view);
  return showTeam(view.clicked);
}

function showTeam(clicked) {
  const [weights, byHand] = [weightsNow(), view.front.ids.indexOf(clicked)];
  const weighed = weights.some(Boolean);
  const preferred = preferredRow(view.front.scores, view.group.objectives, weighed ? weights : weights.map(() => 1));
  Object.assign(view, { clicked, row: byHand < 0 ? preferred : byHand });
  byId("preference-note").textContent =
    !weighed ? "A preference needs a weight above 0. Until it has one, they count as equal."
    : view.row === preferred ? "" : `These weights pick team ${view.front.ids[preferred]}.`;
  drawTeam(view);
  return drawFront(view);
}

function clickedOn({ points: [point] }) {
  if (!point?.customdata) return;
  const [entry, id] = [view.group.entries[point.customdata[0]], point.customdata[1]];
  // A 3D chart reports the click again at each redraw while the button is down.
  if (entry === view.entry && id === view.clicked) return;
  setTimeout(() => (entry === view.entry ? showTeam(id) : showEntry(entry, id)));
}

const on = (id, event, work) => byId(id).addEventListener(event, () => work(byId(id)));
on("contest", "change", (x) => showGroup(GROUPS[x.selectedIndex]));
on("entry", "change", (x) => showEntry(view.group.entries[x.selectedIndex], null));
on("epoch", "input", (x) => showEpoch(view.entry.run.epochs[x.valueAsNumber]));
on("team-id", "change", (x) => showTeam(view.front.ids[x.selectedIndex]));
on("parallel", "change", () => drawFront(view));
on("axis", "change", () => drawCurves(view));
on("metric", "change", () => drawCurves(view));

byId("notes").hidden = !DATA.notes.length;
byId("notes").open = DATA.notes.length <= 3;
byId("notes").firstElementChild.textContent = `Notes (${DATA.notes.length})`;
byId("notes").lastElementChild.append(...DATA.notes.map((note) => element("li", note)));
fillSelect(byId("contest"), GROUPS.map((group) => group.title), 0);
drawSummaries();
showGroup(GROUPS[0]).then((chart) => {
  chart.on("plotly_click", clickedOn);
  document.body.dataset.ready = "true";
});
