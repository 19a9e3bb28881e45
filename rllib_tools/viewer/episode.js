// One episode: its series stacked on one step axis, with the same seed at other iterations on top.

const ROW = 72, BAND = 24, TOP = 18, BOTTOM = 34, LEFT = 46, RIGHT = 12, MAX_ROWS = 40;
const BAND_COLOURS = ["#bfd7fb", "#fbdcb4", "#bfe8d6", "#f1cbe8", "#d9cff7", "#f8c9c4", "#e6e2b3"];
const view = { shown: [], readers: [] };

function openEpisode(episode) {
  const others = sameSeed(episode).filter((other) => other !== episode);
  const before = others.filter((other) => other.iteration < episode.iteration);
  const neighbours = [before.at(-1), others[before.length]].filter(Boolean);
  view.shown = [episode, ...(episode.steps ? neighbours : [])];
  byId("title").textContent = `${report.trials[episode.trial]}, iteration ${episode.iteration}, seed ${episode.seed ?? "none"}`;
  byId("facts").textContent = `Return ${format(episode.total)}, ${episode.ending} after ${episode.length} steps. Id ${episode.id}`;
  drawEpisode();
  markOpenEpisode();
}

function sameSeed(episode) {
  return episodes.filter((other) => other === episode ||
    (other.steps && other.seed !== null && other.seed === episode.seed && other.trial === episode.trial));
}

function drawOverlayChips() {
  const [episode] = view.shown;
  const chips = sameSeed(episode).map((other) => {
    const position = view.shown.indexOf(other);
    const button = chip(other.iteration, position >= 0, colour(Math.max(position, 0)), () => {
      view.shown = position > 0 ? view.shown.filter((each) => each !== other) : [...view.shown, other];
      drawEpisode();
    });
    return Object.assign(button, { disabled: other === episode, title: `Return ${format(other.total)}` });
  });
  byId("overlays").replaceChildren(...(chips.length > 1 ? ["The same seed at iteration", ...chips] : []));
}

// A row is one series of all shown episodes. A part is one episode's share of it.
function matchingRows() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  return ["texts", "numbers"].flatMap((kind) => {
    const parts = view.shown.flatMap((episode, position) =>
      (episode.steps?.[kind] ?? []).map(([name, ...data]) => ({ name, data, position })));
    return [...groupBy(parts, (part) => part.name)]
      .filter(([name]) => !words.length || words.some((word) => name.toLowerCase().includes(word)))
      .map(([name, own]) => ({ name, kind, parts: own, height: kind === "texts" ? Math.max(44, BAND * own.length + 12) : ROW }));
  });
}

function curve({ data: [steps, values, unbroken], position }) {
  const x = Array.isArray(steps) ? steps : values.map((_, offset) => steps + offset);
  const y = values.map((value) => (isNumber(value) ? value : null));
  const style = { color: colour(position), width: position ? 1.2 : 2 };
  // No line is drawn across steps at which the key was absent.
  const traces = [{ x, y, mode: unbroken && x.length > 1 ? "lines" : "markers", line: style, marker: { color: style.color, size: 5 } }];
  const odd = x.filter((_, at) => y[at] === null);
  if (odd.length) {
    const level = y.find((value) => value !== null) ?? 0;
    traces.push({ x: odd, y: odd.map(() => level), mode: "text", text: values.filter((v) => !isNumber(v)), textfont: { color: "#c8372d" } });
  }
  return { traces, read: (step) => format(values[x.indexOf(step)]) };
}

function bands({ data: [stretches], position }, lane, texts) {
  const trace = {
    type: "bar", orientation: "h", width: 0.85,
    y: stretches.map(() => -lane),
    base: stretches.map(([first]) => first - 0.5),
    x: stretches.map(([first, last]) => last - first + 1),
    text: stretches.map(([, , text]) => asPlainLabel(text)),
    textposition: "inside", insidetextanchor: "middle", textangle: 0, textfont: { size: 11, color: colour(position) },
    marker: { color: stretches.map(([, , text]) => BAND_COLOURS[texts.indexOf(text) % BAND_COLOURS.length]) },
  };
  return { traces: [trace], read: (step) => stretches.find(([first, last]) => first <= step && step <= last)?.[2] ?? "" };
}

function drawEpisode() {
  drawOverlayChips();
  const matching = matchingRows(), rows = matching.slice(0, MAX_ROWS);
  const notes = [...(view.shown[0].steps?.notes ?? ["This episode's steps are not in this report. Use rllib-tools show --id, or make a report of fewer episodes."])];
  if (rows.length < matching.length) notes.push(`Showing ${rows.length} of ${matching.length} series. Use the filter for the rest.`);
  showNotes("episode-notes", notes);
  byId("stack").style.display = rows.length ? "" : "none";
  view.readers = [];
  if (!rows.length) return byId("labels").replaceChildren();

  const height = rows.reduce((sum, row) => sum + row.height, 0);
  const length = Math.max(...view.shown.map((episode) => episode.length));
  const layout = {
    height: height + TOP + BOTTOM, margin: { l: LEFT, r: RIGHT, t: TOP, b: BOTTOM, autoexpand: false },
    showlegend: false, hovermode: false, barmode: "overlay", uniformtext: { minsize: 10, mode: "hide" },
    xaxis: { ...AXIS, anchor: "free", position: 0, range: [-0.5, length + 0.5], zeroline: false, title: { text: "env step", standoff: 4, font: { size: 12 } } },
  };
  const traces = [], labels = [];
  let above = 0;
  rows.forEach((row, number) => {
    const suffix = number ? number + 1 : "", isText = row.kind === "texts";
    const domain = [1 - (above + row.height - 6) / height, 1 - (above + 6) / height];
    layout[`yaxis${suffix}`] = { ...AXIS, domain, fixedrange: true, nticks: 3, visible: !isText };
    above += row.height;
    const texts = isText ? [...new Set(row.parts.flatMap((part) => part.data[0].map((band) => band[2])))].sort() : [];
    const readout = element("span"), label = element("div", "", { className: "label" });
    row.parts.forEach((part, lane) => {
      const drawn = isText ? bands(part, lane, texts) : curve(part);
      traces.unshift(...drawn.traces.map((trace) => ({ ...trace, yaxis: `y${suffix}` })));
      const value = readout.appendChild(element("span"));
      value.style.color = colour(part.position);
      view.readers.push((step) => { value.textContent = drawn.read(step); });
    });
    label.style.height = `${row.height}px`;
    label.append(element("b", row.name), readout);
    labels.push(label);
  });
  byId("labels").style.paddingTop = `${TOP}px`;
  byId("labels").replaceChildren(...labels);
  byId("curves").style.height = `${layout.height}px`;
  byId("cursor").hidden = true;
  Plotly.newPlot("curves", traces, layout, CHART_CONFIG);
}

function moveCursor(event) {
  const chart = byId("curves"), box = chart.getBoundingClientRect();
  const [from, to] = chart.layout.xaxis.range, width = box.width - LEFT - RIGHT;
  const step = Math.round(from + ((event.clientX - box.left - LEFT) / width) * (to - from));
  const cursor = Object.assign(byId("cursor"), { hidden: step < from || step > to, textContent: `step ${step}` });
  cursor.style.left = `${chart.offsetLeft + LEFT + ((step - from) / (to - from)) * width}px`;
  view.readers.forEach((read) => read(cursor.hidden ? -1 : step));
}

byId("stack").addEventListener("mousemove", moveCursor);
byId("filter").addEventListener("input", drawEpisode);
