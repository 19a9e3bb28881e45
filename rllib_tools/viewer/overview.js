// All episodes: as dots over iterations, and as a table.

const PAGE = 100;
const COLUMNS = {
  Trial: (episode) => report.trials[episode.trial],
  Iteration: (episode) => episode.iteration,
  Seed: (episode) => episode.seed,
  Return: (episode) => episode.total,
  Length: (episode) => episode.length,
  Ending: (episode) => episode.ending,
};
const listing = { hidden: new Set(), column: "Iteration", direction: -1, count: PAGE };

function trialTraces(own, trial) {
  const byIteration = [...groupBy(own, (episode) => episode.iteration)];
  const mean = (group) => (group.every((e) => isNumber(e.total)) ? group.reduce((sum, e) => sum + e.total, 0) / group.length : null);
  const dots = own.filter((episode) => isNumber(episode.total));
  return [
    { x: byIteration.map(([iteration]) => iteration), y: byIteration.map(([, group]) => mean(group)), mode: "lines", line: { color: colour(trial), width: 2 }, hoverinfo: "skip" },
    {
      x: dots.map((episode) => episode.iteration), y: dots.map((episode) => episode.total), mode: "markers",
      customdata: dots.map((episode) => episode.position),
      text: dots.map((episode) => `seed ${episode.seed ?? "none"}, ${episode.ending}`),
      hovertemplate: "iteration %{x}: return %{y:.5~g}<br>%{text}<extra></extra>",
      marker: { color: colour(trial), size: episodes.length > 2000 ? 5 : 8, opacity: dots.map((episode) => (episode.steps ? 0.6 : 0.15)) },
    },
  ];
}

function drawOverview() {
  byId("trials").replaceChildren(...report.trials.map((name, trial) =>
    chip(name, !listing.hidden.has(trial), colour(trial), () => {
      if (!listing.hidden.delete(trial)) listing.hidden.add(trial);
      drawOverview();
    })));
  const traces = [...groupBy(visibleEpisodes(), (episode) => episode.trial)].flatMap(([trial, own]) => trialTraces(own, trial));
  const layout = {
    margin: { l: 52, r: 10, t: 8, b: 38 }, showlegend: false, hovermode: "closest",
    xaxis: { ...AXIS, zeroline: false, title: { text: "iteration", font: { size: 12 } } },
    yaxis: { ...AXIS, title: { text: "return", font: { size: 12 } } },
  };
  Plotly.newPlot("overview", traces, layout, CHART_CONFIG).then((chart) => {
    chart.on("plotly_click", ({ points }) => openEpisode(episodes[points[0].customdata]));
  });
  markOpenEpisode();
}

function visibleEpisodes() {
  return episodes.filter((episode) => !listing.hidden.has(episode.trial));
}

function markOpenEpisode() {
  drawTable();
  const [open] = view.shown, chart = byId("overview");
  if (!open || !chart.layout) return;
  const ring = { type: "circle", xsizemode: "pixel", ysizemode: "pixel", xanchor: open.iteration, yanchor: open.total, x0: -8, x1: 8, y0: -8, y1: 8, line: { width: 2 } };
  Plotly.relayout(chart, { shapes: isNumber(open.total) ? [ring] : [] });
}

function sortKey(episode) {
  const value = COLUMNS[listing.column](episode);
  if (listing.column === "Return" && !isNumber(value)) return value === "inf" ? Infinity : -Infinity;
  return listing.column === "Seed" ? Number(value) : value;
}

function drawTable() {
  byId("columns").replaceChildren(...Object.keys(COLUMNS).map((name) => {
    const header = element("th", name, {
      onclick() {
        listing.direction = name === listing.column ? -listing.direction : 1;
        listing.column = name;
        drawTable();
      },
    });
    if (name === listing.column) header.setAttribute("aria-sort", listing.direction > 0 ? "ascending" : "descending");
    return header;
  }));
  const sorted = visibleEpisodes().sort((a, b) => listing.direction * ((sortKey(a) > sortKey(b)) - (sortKey(a) < sortKey(b))));
  byId("rows").replaceChildren(...sorted.slice(0, listing.count).map((episode) => {
    const className = `${episode === view.shown[0] ? "open" : ""} ${episode.steps ? "" : "pale"}`;
    const row = element("tr", "", { className, onclick: () => openEpisode(episode) });
    row.append(...Object.values(COLUMNS).map((read) => element("td", format(read(episode)))));
    return row;
  }));
  Object.assign(byId("more"), { hidden: sorted.length <= listing.count, textContent: `Show more (${listing.count} of ${sorted.length})` });
}

byId("more").onclick = () => {
  listing.count *= 2;
  drawTable();
};

episodes.forEach((episode, position) => { episode.position = position; });
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
byId("source").textContent = `${report.source}: ${counted(episodes.length, "episode")}, ${counted(report.trials.length, "trial")}`;
showNotes("notes", report.notes);
drawOverview();
// The worst episode of the latest iteration is the likeliest question.
const withSteps = episodes.filter((episode) => episode.steps);
openEpisode(withSteps.sort((a, b) => b.iteration - a.iteration || a.total - b.total)[0] ?? episodes[0]);
