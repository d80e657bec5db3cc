// Decides which fronts are shown together, and which team a preference picks.

// Group the fronts that have the same agents, task and objectives, so that they can be overlaid.
// Each entry of a group is one run's mainland.
function groupFronts(runs) {
  const groups = new Map();
  for (const run of runs) {
    for (const mainland of run.mainlands) {
      const key = JSON.stringify([run.env, mainland.agents, mainland.objectives]);
      const names = mainland.objectives.map((each) => each.name).join(", ");
      const title = `${mainland.name} on ${run.env}: ${names}`;
      if (!groups.has(key)) groups.set(key, { title, objectives: mainland.objectives, entries: [] });
      groups.get(key).entries.push({ run, mainland });
    }
  }
  return [...groups.values()];
}

const frontOf = (entry, epoch) => epoch.fronts.find(([name]) => name === entry.mainland.name)[1];

// Return the checkpoint of `run` to show beside the chosen epoch: its last within the same number
// of steps, or its very last if the chosen run is at its own last.
function epochBeside(run, view) {
  if (run === view.entry.run) return view.epoch;
  if (view.epoch === view.entry.run.epochs.at(-1)) return run.epochs.at(-1);
  return run.epochs.findLast((each) => each.steps <= view.epoch.steps);
}

// Return the row that load_team picks, which has the least weighted Chebyshev distance to the best
// corner. Ties are broken by the weighted sum, then the plain sum, then the order of the rows.
function preferredRow(scores, objectives, weights) {
  const maximised = scores.map((row) => row.map((x, n) => (objectives[n].goal === "max" ? x : -x)));
  const columns = objectives.map((_, n) => maximised.map((row) => row[n]));
  const best = columns.map((column) => Math.max(...column));
  const spans = columns.map((column, n) => best[n] - Math.min(...column) || 1);
  const sum = (numbers) => numbers.reduce((total, x) => total + x, 0);
  const keys = maximised.map((row, place) => {
    const distance = row.map((x, n) => (best[n] - x) / spans[n]);
    const weighted = distance.map((x, n) => x * weights[n]);
    return [Math.max(...weighted), sum(weighted), sum(distance), place];
  });
  keys.sort((a, b) => a[0] - b[0] || a[1] - b[1] || a[2] - b[2] || a[3] - b[3]);
  return keys[0][3];
}
