// Shows the chosen team, and makes the sliders that choose one.
function drawTeam(view) {
  const { entry: { run, mainland }, front, row, epoch: { epoch } } = view;
  const id = front.ids[row];
  fillSelect(byId("team-id"), front.ids, row);
  const scores = mainland.objectives.map((x, n) => [labelOf(x), rounded(front.scores[row][n])]);
  fillTable(byId("scores"), [["Objective", "Score"], ...scores]);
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
  const sliders = objectives.map((objective) => {
    const limits = { type: "range", min: 0, max: 1, step: 0.01, value: 0.5 };
    const input = Object.assign(element("input"), limits);
    const shown = element("output", input.value);
    input.addEventListener("input", () => {
      shown.textContent = input.value;
      moved();
    });
    return element("label", element("span", labelOf(objective)), input, shown);
  });
  byId("preferences").replaceChildren(...sliders);
  byId("preferences").hidden = objectives.length === 1;
}

const weightsNow = () => [...byId("preferences").querySelectorAll("input")].map((x) => x.valueAsNumber);
