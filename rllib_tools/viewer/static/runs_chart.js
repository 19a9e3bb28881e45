// Draws each trial's points in charts that share one axis, and says where each of them went.

import { cross, extent, scale, strokeLine, surface, ticks } from "viewer/canvas.js";
import { percent } from "viewer/format.js";
import { applyStyle, drawMarker } from "viewer/styles.js";

const MARGIN = { top: 22, right: 22, bottom: 34 };
const Y_TICKS = 5;
// With more curves, only the one in front has its intervals drawn.
const MAX_WITH_INTERVALS = 3;

/** Each chart has a `canvas`, and `points` and `marks` with an `x`. `front` is a trial's name. */
export function drawCharts(charts, axis, { front, isRinged }) {
  const every = charts.flatMap((chart) => [...chart.points, ...chart.marks]);
  const xRange = axis.range ?? extent(every.map((each) => each.x));
  const inSight = (each) => each.x >= xRange[0] && each.x <= xRange[1];
  const frames = charts.map((chart) => {
    const own = surface(chart.canvas);
    const values = chart.points.filter(inSight).flatMap((p) => [p.mean, ...(p.interval ?? [])]);
    const yRange = extent([...values, ...chart.levels.map((level) => level.mean)]);
    const label = (tick) => (chart.isPercentage ? percent(tick) : tick);
    return { ...chart, ...own, yRange, yTicks: ticks(yRange, Y_TICKS), label };
  });
  const [{ context, width }] = frames;
  const widths = frames.flatMap((f) =>
    f.yTicks.map((tick) => context.measureText(f.label(tick)).width),
  );
  const [left, right] = [16 + Math.max(10, ...widths), width - MARGIN.right];
  const x = scale(xRange, left, right);
  const xTicks = axis.labels
    ? fittingLabels(context, axis.labels, (right - left) / axis.labels.length)
    : ticks(xRange, width / 90, 1).map((tick) => [tick, tick]);
  const isThere = every.some((each) => each.trial === front);
  const placed = frames.flatMap((frame) => {
    const floor = frame.height - MARGIN.bottom;
    const plot = { ...frame, left, right, floor, x, y: scale(frame.yRange, floor, MARGIN.top) };
    drawGrid(plot, xTicks);
    drawLevels(plot);
    const own = drawTrials(plot, isThere ? front : null).filter(inSight);
    drawRings(plot, own.filter(isRinged));
    const chartTop = frame.canvas.offsetTop;
    return own.map((each) => ({ ...each, top: each.top + chartTop, chartTop }));
  });
  return { placed, xAt: scale([left, right], ...xRange) };
}

/** Pairs of position and label. Where they would overlap, only every few are kept. */
function fittingLabels(context, labels, room) {
  const widest = Math.max(...labels.map((label) => context.measureText(label).width));
  const stride = Math.max(1, Math.ceil((widest + 8) / room));
  return [...labels.entries()].filter(([position]) => position % stride === 0);
}

function drawGrid({ context, ink, width, height, left, right, x, y, yTicks, label }, xTicks) {
  context.fillStyle = context.strokeStyle = ink;
  context.textAlign = "right";
  for (const tick of yTicks) {
    context.globalAlpha = 1;
    context.fillText(label(tick), left - 10, y(tick));
    context.globalAlpha = 0.2;
    strokeLine(context, [
      [left - 6, y(tick)],
      [right, y(tick)],
    ]);
  }
  context.globalAlpha = 1;
  context.textAlign = "center";
  for (const [position, text] of xTicks) context.fillText(text, x(position), height - 8);
  context.beginPath();
  context.rect(left - 8, 0, width, height);
  context.clip();
}

function drawLevels({ context, levels, left, right, y }) {
  const finite = levels.filter((level) => Number.isFinite(level.mean));
  // Each name stands to the left of the one before, so that lines which are close stay readable.
  let end = right;
  for (const { trial, mean } of finite.toSorted((a, b) => a.mean - b.mean)) {
    const width = context.measureText(trial).width + 12;
    if (end - width < left) end = right;
    applyStyle(context, trial);
    context.setLineDash([4, 4]);
    strokeLine(context, [
      [left, y(mean)],
      [right, y(mean)],
    ]);
    context.textAlign = "right";
    context.fillText(trial, end, y(mean) - 8);
    end -= width;
  }
  context.textAlign = "center";
}

/** Returns the points and marks, each with the `left` and `top` at which it is. */
function drawTrials({ context, points, marks, floor, x, y }, front) {
  const place = (each, top) => ({ ...each, left: x(each.x), top });
  const placed = points.map((p) => place(p, Number.isFinite(p.mean) ? y(p.mean) : floor + 12));
  const placedMarks = [...Map.groupBy(marks, (each) => each.x).values()].flatMap((own) =>
    own.map((each, i) => place(each, 6 + 8 * (i % 4))),
  );
  const curves = Map.groupBy(placed, (point) => point.trial);
  const areApart = new Set(placed.map((point) => point.x)).size === placed.length;
  const hasIntervals = (name) => name === front || areApart || curves.size <= MAX_WITH_INTERVALS;
  const fade = (name) => (front === null || name === front ? 1 : 0.25);
  for (const [name, own] of curves) {
    applyStyle(context, name);
    context.globalAlpha = fade(name);
    context.lineWidth = name === front ? 2.5 : 1.5;
    drawCurve(context, own, hasIntervals(name) ? y : null);
  }
  for (const mark of placedMarks) {
    applyStyle(context, mark.trial);
    context.globalAlpha = fade(mark.trial);
    context.fillText("▼", mark.left, mark.top);
  }
  return [...placed, ...placedMarks];
}

function drawRings({ context, ink }, points) {
  context.globalAlpha = 1;
  context.lineWidth = 1.5;
  context.strokeStyle = ink;
  context.setLineDash([]);
  for (const each of points) {
    context.beginPath();
    context.arc(each.left, each.top, 7, 0, 2 * Math.PI);
    context.stroke();
  }
}

/** With `y`, also the intervals. An evaluation without a finite mean breaks the line. */
function drawCurve(context, points, y) {
  const hasMean = (point) => point && Number.isFinite(point.mean);
  context.beginPath();
  points.forEach((point, i) => {
    if (!hasMean(point)) return;
    context[hasMean(points[i - 1]) ? "lineTo" : "moveTo"](point.left, point.top);
  });
  context.stroke();
  context.setLineDash([]);
  const spacing = (points.at(-1).left - points[0].left) / points.length;
  const radius = points.length === 1 ? 4 : spacing < 8 ? 1.2 : 3;
  for (const point of points) {
    if (hasMean(point)) drawMarker(context, point.trial, point.left, point.top, radius);
    else if (point.mean !== null) cross(context, point.left, point.top);
  }
  context.globalAlpha *= points.length === 1 ? 0.8 : 0.4;
  for (const point of y ? points.filter((each) => each.interval) : []) {
    strokeLine(
      context,
      point.interval.map((bound) => [point.left, y(bound)]),
    );
  }
}
