// The section "Runs": a statistic over training, and what a click on it does.

import { bind, get, getAll, getRange, set, watch } from "viewer/address.js";
import { onRepaint } from "viewer/canvas.js";
import { byId, el, fill, paragraphs } from "viewer/dom.js";
import { count, exact, interval, rounded } from "viewer/format.js";
import { loader } from "viewer/loading.js";
import { onKeys, onPointer } from "viewer/pointer.js";
import { drawRuns } from "viewer/runs_chart.js";
import { ask } from "viewer/source.js";

const REACH = 30;

/** Returns `reload`, and `highlight`, which brings a trial to the front. */
export function startRuns(run) {
  const canvas = byId("curves");
  let points = [];
  let chart;
  let pointed = null;

  function draw(trial = pointed?.trial ?? null) {
    const hidden = new Set(getAll("hide"));
    const axis = get("x") ? "env_steps" : "iteration";
    const shown = (all) =>
      all.filter((each) => !hidden.has(each.trial)).map((each) => ({ ...each, x: each[axis] }));
    const [own, incidents] = [shown(points), shown(run.overview.incidents)];
    const hasX = (each) => each.x !== null;
    chart = drawRuns(canvas, {
      points: own.filter(hasX),
      incidents: incidents.filter(hasX),
      zoom: getRange("span"),
      trial,
      chosen: (each) => each.episode === pointed?.episode || isSelected(each),
    });
    const unplaced = [...own, ...incidents].filter((each) => !hasX(each)).length;
    const note = `${count(unplaced)} points are not drawn, since their record has no ${axis}.`;
    fill(byId("notes"), paragraphs([...run.overview.notes, ...(unplaced ? [note] : [])]));
  }

  function point(target = null) {
    if (target?.episode === pointed?.episode) return;
    pointed = target;
    const tip = byId("tip");
    fill(tip, target && paragraphs(describe(target)));
    const isLeft = target?.left < canvas.clientWidth / 2;
    Object.assign(tip.style, { left: isLeft ? "" : "0", right: isLeft ? "0" : "" });
    draw();
  }

  function nearest(x, y) {
    const distance = (each) => Math.hypot(each.left - x, each.top - y);
    return closest(
      chart.placed.filter((each) => distance(each) < REACH),
      distance,
    );
  }

  function along(by) {
    const own = chart.placed.filter((each) => each.trial === (pointed ?? chart.placed[0]).trial);
    own.sort((a, b) => a.x - b.x);
    const position = own.findIndex((each) => each.episode === pointed?.episode);
    point(own[position + by] ?? own[Math.max(position, 0)]);
  }

  function across(by) {
    const trials = [...new Set(chart.placed.map((each) => each.trial))];
    const trial = trials.at((trials.indexOf(pointed?.trial) + by) % trials.length);
    const own = chart.placed.filter((each) => each.trial === trial);
    point(closest(own, (each) => Math.abs(each.x - (pointed?.x ?? 0))));
  }

  const reload = loader(
    byId("runs"),
    () => ask("curve", { statistic: get("statistic") || "return" }),
    (loaded) => {
      points = loaded ?? [];
      point(null);
      draw();
    },
  );
  onPointer(byId("chart"), {
    hover: (x, y) => point(nearest(x, y)),
    leave: () => point(null),
    click: (x, y, event) => choose(nearest(x, y), event.shiftKey),
    zoom: (from, to) => set({ span: [Math.floor(chart.xAt(from)), Math.ceil(chart.xAt(to))] }),
    unzoom: () => set({ span: null }),
  });
  onKeys(canvas, {
    ArrowLeft: () => along(-1),
    ArrowRight: () => along(1),
    ArrowUp: () => across(-1),
    ArrowDown: () => across(1),
    Enter: (event) => choose(pointed, event.shiftKey),
    0: () => set({ span: null }),
  });
  canvas.addEventListener("blur", () => point(null));
  byId("statistic").addEventListener("focus", suggestStatistics, { once: true });
  bind(byId("statistic"), "statistic");
  bind(byId("x"), "x", { also: { span: null } });
  watch(["statistic"], reload);
  watch(["x", "span", "hide", "trial", "iteration"], () => draw());
  onRepaint(canvas, () => draw());
  return { reload, highlight: draw };
}

const closest = (all, distance) =>
  all.reduce((best, each) => (best && distance(best) <= distance(each) ? best : each), null);

const isSelected = (each) =>
  !each.reasons && each.trial === get("trial") && String(each.iteration) === get("iteration");

function choose(target, asB) {
  if (!target) return;
  const [trial, iteration] = [target.trial, String(target.iteration)];
  if (asB && !target.reasons && get("trial") && get("iteration")) {
    set({ a: [get("trial"), get("iteration")], b: [trial, iteration], dip: null });
    return;
  }
  const kind = target.reasons ? "incidents" : null;
  set({ trial, iteration, kind, page: null, episode: target.episode });
}

function describe(target) {
  const steps = target.env_steps === null ? "" : `, ${count(target.env_steps)} env steps`;
  const title = `${target.trial}, iteration ${exact(target.iteration)}${steps}`;
  if (target.reasons) {
    const kinds = Object.entries(target.reasons).map(([reason, number]) => `${number} ${reason}`);
    return [title, `Incidents kept: ${kinds.join(", ")}`];
  }
  const share = target.num_values < target.num_episodes ? ` of ${target.num_episodes}` : "";
  const isLevel = target.all_equal && !target.interval;
  const spread = isLevel ? "all equal" : `95% interval ${interval(target.interval)}`;
  return [
    title,
    `mean ${rounded(target.mean)}, ${spread}`,
    `over ${target.num_values}${share} episodes`,
    ...(target.num_not_finite ? [`${target.num_not_finite} of them not finite`] : []),
  ];
}

async function suggestStatistics() {
  // A failure shows when a statistic is asked for.
  const texts = await ask("statistics").catch(() => []);
  fill(
    byId("statistics"),
    texts.map((value) => el("option", { value })),
  );
}
