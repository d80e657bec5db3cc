// Connects each control to the parts of the page that it redraws, and keeps the view in the URL.
const GROUPS = groupFronts(DATA.runs);
// `clicked` is the id of a team that was chosen by hand, and `anchor` is the run and epoch that were.
const view = { group: null, entry: null, anchor: null, epoch: null, front: null, row: 0, clicked: null };

function chooseGroup(group) {
  view.group = group;
  byId("contest").selectedIndex = GROUPS.indexOf(group);
  fillSelect(byId("entry"), group.entries.map((entry) => nameOf(group, entry)), 0);
  byId("entry-label").hidden = group.entries.length === 1;
  const labels = group.objectives.map(labelOf);
  ["across", "up"].forEach((id, n) => fillSelect(byId(id), labels, Math.min(n, labels.length - 1)));
  byId("parallel").checked = labels.length > 2;
  makeSliders(group.objectives, () => showTeam(null));
}

function showEntry(entry, clicked) {
  const { run } = entry;
  const epoch = epochBeside(run, view.anchor);
  Object.assign(view, { entry, clicked });
  byId("entry").selectedIndex = view.group.entries.indexOf(entry);
  byId("about").textContent = `${run.name}: ${run.algorithm} on ${run.env}, ${run.status}`;
  byId("config").textContent = run.config;
  byId("epoch").max = run.epochs.length - 1;
  byId("epoch").value = run.epochs.indexOf(epoch);
  const hasChoice = view.group.objectives.length > 1 && run.epochs.some((x) => frontOf(entry, x).ids.length > 1);
  byId("preferences").hidden = byId("how-to-choose").hidden = !hasChoice;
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
  const { front, group: { objectives } } = view;
  const [{ weights, bounds }, byHand] = [readSliders(), front.ids.indexOf(clicked)];
  const weighed = weights.some(Boolean);
  const pick = (within) => preferredRow(front.scores, objectives, weighed ? weights : weights.map(() => 1), within);
  const [allowed, preferred] = [front.scores.filter((x) => isWithin(x, bounds)).length, pick(bounds) ?? pick([])];
  Object.assign(view, { clicked, bounds, row: byHand < 0 ? preferred : byHand });
  byId("preference-note").textContent = [
    front.infeasible && `No team keeps within the constraints at this epoch. ${front.infeasible}`,
    clicked !== null && byHand < 0 && `Team ${clicked} is not on the front at epoch ${view.epoch.epoch}, so team ${front.ids[preferred]} is shown.`,
    !weighed && "A preference needs a weight above 0. Until it has one, they count as equal.",
    !allowed && "No team is within these bounds, so they are not applied. Widen them.",
    allowed && allowed < front.ids.length && `${allowed} of ${front.ids.length} teams are within these bounds.`,
    view.row !== preferred && `These weights pick team ${front.ids[preferred]}.`,
  ].filter(Boolean).join(" ");
  drawTeam(view);
  return drawFront(view);
}

function clickedOn(event) {
  if (!event.target.matches(".nsewdrag")) return;
  const { left, top } = event.target.getBoundingClientRect();
  const found = view.findTeam(event.clientX - left, event.clientY - top);
  if (!found) return;
  if (found.entry === view.entry) showTeam(found.id);
  else showEntry(found.entry, found.id);
  saveView();
}

const listValues = (type) => fieldsOf(type).map((x) => x.value).join(",");

function saveView() {
  const saved = {
    front: GROUPS.indexOf(view.group),
    run: nameOf(view.group, view.entry),
    epoch: view.epoch.epoch,
    team: view.clicked ?? "",
    weights: listValues("range"),
    bounds: listValues("number").replace(/,+$/, ""),
    plot: [Number(byId("parallel").checked), byId("across").selectedIndex, byId("up").selectedIndex],
    axis: byId("axis").value,
    metric: byId("metric").value,
  };
  const query = new URLSearchParams(Object.entries(saved).filter(([, value]) => value !== ""));
  history.replaceState(null, "", `#${query.toString().replaceAll("%2C", ",")}`);
}

// Show what the URL names. Whatever it lacks, or this page does not have, takes its default.
function loadView() {
  const saved = new URLSearchParams(location.hash.slice(1));
  const listed = (name) => saved.get(name)?.split(",") ?? [];
  chooseGroup(GROUPS[Number(saved.get("front"))] ?? GROUPS[0]);
  const entry = view.group.entries.find((x) => nameOf(view.group, x) === saved.get("run")) ?? view.group.entries[0];
  const { run } = entry;
  view.anchor = { run, epoch: run.epochs.find((x) => String(x.epoch) === saved.get("epoch")) ?? run.epochs.at(-1) };
  for (const [name, type] of [["weights", "range"], ["bounds", "number"]]) {
    fieldsOf(type).forEach((input, n) => (input.value = listed(name)[n] ?? input.value));
  }
  const [parallel, ...pair] = listed("plot").map(Number);
  if (parallel !== undefined) byId("parallel").checked = Boolean(parallel);
  ["across", "up"].forEach((id, n) => byId(id).options[pair[n]] && (byId(id).selectedIndex = pair[n]));
  offerMetrics(run);
  for (const id of ["axis", "metric"]) {
    byId(id).selectedIndex = Math.max([...byId(id).options].findIndex((x) => x.value === saved.get(id)), 0);
  }
  return showEntry(entry, /^\d+$/.test(saved.get("team")) ? Number(saved.get("team")) : null);
}

const on = (id, event, work) => byId(id).addEventListener(event, () => work(byId(id)));
const redraw = () => showEntry(view.entry, view.clicked);
on("contest", "change", (x) => {
  chooseGroup(GROUPS[x.selectedIndex]);
  showEntry(view.group.entries.find((each) => each.run === view.entry.run) ?? view.group.entries[0], null);
});
on("entry", "change", (x) => showEntry(view.group.entries[x.selectedIndex], null));
on("epoch", "input", (x) => {
  view.anchor = { run: view.entry.run, epoch: view.entry.run.epochs[x.valueAsNumber] };
  showEpoch(view.anchor.epoch);
});
on("team-id", "change", (x) => showTeam(view.front.ids[x.selectedIndex]));
for (const id of ["parallel", "across", "up"]) on(id, "change", () => drawFront(view));
for (const id of ["axis", "metric"]) on(id, "change", () => drawCurves(view));
byId("front").addEventListener("click", clickedOn);
document.addEventListener("change", saveView);
addEventListener("hashchange", loadView);
DARK.addEventListener("change", redraw);

byId("notes").hidden = !DATA.notes.length;
byId("notes").open = DATA.notes.length <= 3;
byId("notes").firstElementChild.textContent = `Notes (${DATA.notes.length})`;
byId("notes").lastElementChild.append(...DATA.notes.map((note) => element("li", note)));
fillSelect(byId("contest"), GROUPS.map((group) => group.title), 0);
drawSummaries();
loadView().then(() => (document.body.dataset.ready = "true"));
