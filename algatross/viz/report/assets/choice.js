// Which fronts are shown together, and which team a preference picks.

// Fronts of the same agents, task and objectives compete. Each entry is one run's mainland.
function contestsOf(runs) {
  const contests = new Map();
  for (const run of runs) {
    for (const mainland of run.mainlands) {
      const key = JSON.stringify([run.env, mainland.agents, mainland.objectives]);
      const names = mainland.objectives.map((each) => each.name).join(", ");
      const title = `${mainland.name} on ${run.env}: ${names}`;
      if (!contests.has(key)) contests.set(key, { title, objectives: mainland.objectives, entries: [] });
      contests.get(key).entries.push({ run, mainland });
    }
  }
  return [...contests.values()];
}

const frontOf = (entry, epoch) => epoch.fronts.find(([name]) => name === entry.mainland.name)[1];

// Another run's last checkpoint within the same steps, or its last if this is the chosen run's.
function epochBeside(run, view) {
  if (run === view.entry.run) return view.epoch;
  if (view.epoch === view.entry.run.epochs.at(-1)) return run.epochs.at(-1);
  return run.epochs.findLast((each) => each.steps <= view.epoch.steps);
}

// The row that load_team picks: the least weighted Chebyshev distance to the best corner, with
// ties broken by the weighted sum, then the plain sum, then the order of the rows.
function preferredRow(scores, objectives, weights) {
  const gains = scores.map((row) => row.map((x, n) => (objectives[n].goal === "max" ? x : -x)));
  const columns = objectives.map((_, n) => gains.map((row) => row[n]));
  const best = columns.map((column) => Math.max(...column));
  const spans = columns.map((column, n) => best[n] - Math.min(...column) || 1);
  const sum = (numbers) => numbers.reduce((total, x) => total + x, 0);
  const keys = gains.map((row, place) => {
    const shortfall = row.map((x, n) => (best[n] - x) / spans[n]);
    const weighted = shortfall.map((x, n) => x * weights[n]);
    return [Math.max(...weighted), sum(weighted), sum(shortfall), place];
  });
  keys.sort((a, b) => a[0] - b[0] || a[1] - b[1] || a[2] - b[2] || a[3] - b[3]);
  return keys[0][3];
}
