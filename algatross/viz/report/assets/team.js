// Shows the chosen team, and makes the sliders and the bounds that choose one.
function drawTeam(view) {
  const { entry: { run, mainland }, front, row, epoch: { epoch } } = view;
  const id = front.ids[row];
  fillSelect(byId("team-id"), front.ids, row);
  const scores = mainland.objectives.map((x, n) => [labelOf(x), rounded(front.scores[row][n])]);
  const bounded = (front.constraints ?? []).map(([name, means]) => [`${name} (constraint)`, rounded(means[row])]);
  fillTable(byId("scores"), [["Objective", "Score"], ...scores, ...bounded]);
  const members = mainland.agents.map((agent, n) => [agent, mainland.homes[front.homes[row][n]]])
    .filter((_, n) => front.present?.[row][n] ?? true);
  fillTable(byId("members"), [["Agent", run.algorithm === "moaim" ? "Home island" : "Policy"], ...members]);

  const video = DATA.films[front.films[row]];
  byId("film").hidden = !video;
  byId("no-film").hidden = Boolean(video);
  if (video && byId("film").src !== video) byId("film").src = video;

  byId("python").textContent =
    `team = algatross.load_team(${run.python}, mainland=${mainland.python}, epoch=${epoch}, team=${id})`;
  const flags = `${run.shell} --mainland ${mainland.shell} --epoch ${epoch} --team ${id}`;
  byId("shell").textContent = `algatross render ${flags}\nalgatross export ${flags}`;
}

function makeSliders(objectives, moved) {
  const field = (objective, what, more) => {
    const input = Object.assign(element("input"), { autocomplete: "off", ariaLabel: `${what} ${objective.name}` }, more);
    input.addEventListener("input", moved);
    return input;
  };
  const rows = objectives.map((objective) => {
    const weight = field(objective, "Weight of", { type: "range", min: 0, max: 1, step: 0.01, value: 0.5 });
    const bounds = ["at least", "at most"].map((end) => field(objective, end, { type: "number", step: "any", placeholder: end }));
    return element("div", breakable("span", labelOf(objective)), weight, element("output"), ...bounds);
  });
  byId("preferences").replaceChildren(...rows);
}

const fieldsOf = (type) => [...byId("preferences").querySelectorAll(`input[type=${type}]`)];

function readSliders() {
  const weights = fieldsOf("range").map((x) => x.valueAsNumber);
  byId("preferences").querySelectorAll("output").forEach((shown, n) => (shown.textContent = weights[n]));
  const ends = fieldsOf("number").map((x) => (x.value === "" ? null : Number(x.value)));
  return { weights, bounds: weights.map((_, n) => ends.slice(2 * n, 2 * n + 2)) };
}
