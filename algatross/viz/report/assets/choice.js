// Decides which fronts are shown together, and which team the preference and the bounds pick.

// Group the fronts that have the same agents, task and objectives, so that they can be overlaid.
// Each entry of a group is one run's mainland. A title says no more than tells the groups apart.
function groupFronts(runs) {
  const found = new Map();
  for (const run of runs) {
    for (const mainland of run.mainlands) {
      const key = JSON.stringify([run.env, mainland.agents, mainland.objectives]);
      const names = mainland.objectives.map((each) => each.name).join(", ");
      const titles = [mainland.name, `${mainland.name} on ${run.env}`, `${mainland.name} on ${run.env}: ${names}`];
      if (!found.has(key)) found.set(key, { titles, objectives: mainland.objectives, entries: [] });
      found.get(key).entries.push({ run, mainland });
    }
  }
  const groups = [...found.values()];
  for (const group of groups) {
    const isOwn = (title, n) => groups.every((other) => other === group || other.titles[n] !== title);
    group.title = group.titles.find(isOwn) ?? group.titles.at(-1);
  }
  return groups;
}

const frontOf = (entry, epoch) => epoch.fronts.find(([name]) => name === entry.mainland.name)[1];

// Return the checkpoint of `run` that goes with the epoch which was last chosen by hand: the one
// nearest to it in steps, or the run's very last if that epoch was the last of its own run.
function epochBeside(run, anchor) {
  if (run === anchor.run) return anchor.epoch;
  if (anchor.epoch === anchor.run.epochs.at(-1)) return run.epochs.at(-1);
  const gap = (each) => Math.abs(each.steps - anchor.epoch.steps);
  return run.epochs.reduce((best, each) => (gap(each) < gap(best) ? each : best));
}

const isWithin = (scores, bounds) =>
  bounds.every(([least, most], n) => scores[n] >= (least ?? -Infinity) && scores[n] <= (most ?? Infinity));

// Return the row that load_team picks, which is the one within the bounds that has the least weighted
// Chebyshev distance to the best corner. Ties are broken by the weighted sum, then the plain sum,
// then the order of the rows. If no row is within the bounds, the result is undefined.
function preferredRow(scores, objectives, weights, bounds) {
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
  return keys.map((key) => key[3]).find((row) => isWithin(scores[row], bounds));
}
