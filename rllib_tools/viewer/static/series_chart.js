// Draws one series of several episodes. Each step has a cell of the same width.

import { cross, scale, strokeLine, surface } from "viewer/canvas.js";

// In pixels for each. With less, risers or dots would hide the values.
const ROOM_FOR_RISERS = 3;
const ROOM_FOR_DOTS = 8;

/** Takes a `series` and a `colour` for each episode. Returns the lowest and highest in sight. */
export function drawSeries(canvas, layers, range) {
  const { context, width, height, ink } = surface(canvas);
  const x = scale([range[0] - 0.5, range[1] + 0.5], 0, width);
  const cell = width / (range[1] - range[0] + 1);
  const [numeric, textual] = ["numbers", "texts"].map((kind) =>
    layers
      .filter(({ series }) => series[kind])
      .map(({ series, colour }) => ({
        ...series[kind],
        colour,
        points: series[kind].within(range),
      })),
  );
  const floor = textual.length === 0 ? height : numeric.length === 0 ? 0 : height * 0.6;
  const ends = extremes(numeric.flatMap((layer) => layer.points));
  const y = scale(ends?.map((end) => end.number) ?? [0, 0], floor - 5, 9);
  for (const { colour, points, discrete } of numeric.toReversed()) {
    context.strokeStyle = context.fillStyle = colour;
    context.lineWidth = 1.3;
    for (const stretch of unbroken(points.filter((point) => Number.isFinite(point.number)))) {
      const placed = stretch.map((point) => [x(point.step), y(point.number)]);
      (discrete ? drawSteps : drawLine)(context, placed, cell);
    }
    for (const point of points) {
      if (!Number.isFinite(point.number)) cross(context, x(point.step), 4);
    }
  }
  const lane = (height - floor) / textual.length;
  const shades = new Map();
  textual.forEach(({ colour, points }, i) => {
    drawBands(context, points, { x, cell, top: floor + i * lane, lane, colour, ink, shades });
  });
  return ends?.map((end) => end.value);
}

function extremes(points) {
  const finite = points.filter((point) => Number.isFinite(point.number));
  const pick = (sign) => finite.reduce((a, b) => (sign * b.number > sign * a.number ? b : a));
  return finite.length > 0 ? [pick(-1), pick(1)] : null;
}

/** Splits at each absent step, and wherever `joins` says no. */
function unbroken(points, joins = () => true) {
  const stretches = [];
  points.forEach((point, i) => {
    const before = points[i - 1];
    if (before?.step !== point.step - 1 || !joins(before, point)) stretches.push([]);
    stretches.at(-1).push(point);
  });
  return stretches;
}

function drawLine(context, points, cell) {
  strokeLine(context, cell < 0.25 ? reduced(points) : points);
  if (points.length * cell < 2 || cell >= ROOM_FOR_DOTS) {
    for (const [x, y] of points) context.fillRect(x - 1.5, y - 1.5, 3, 3);
  }
}

/** Of each column of pixels its first, lowest, highest and last point, which draw the same. */
function reduced(points) {
  const columns = Map.groupBy(points, ([x]) => Math.floor(x * devicePixelRatio));
  return [...columns.values()].flatMap((own) => {
    const pick = (sign) => own.reduce((a, b) => (sign * b[1] > sign * a[1] ? b : a));
    return [own[0], pick(-1), pick(1), own.at(-1)];
  });
}

/** Every value gets a mark at its own height, however many share a pixel. */
function drawSteps(context, points, cell) {
  const width = Math.max(cell, 1.5);
  const risers = points.filter(([, y], i) => i > 0 && y !== points[i - 1][1]).length;
  context.globalAlpha = risers * ROOM_FOR_RISERS <= points.length * cell ? 0.8 : 0.2;
  strokeLine(
    context,
    points.flatMap(([x, y]) => [
      [x - cell / 2, y],
      [x + cell / 2, y],
    ]),
  );
  context.globalAlpha = 1;
  for (const [x, y] of points) context.fillRect(x - width / 2, y - 1, width, 2);
}

/** A text has one shade. It is written in its band if it fits whole; the readout always has it. */
function drawBands(context, points, { x, cell, top, lane, colour, ink, shades }) {
  for (const band of unbroken(points, (a, b) => a.value === b.value)) {
    const [{ step, value }] = band;
    const [left, width] = [x(step) - cell / 2, Math.max(band.length * cell, 1.5)];
    if (!shades.has(value)) shades.set(value, [0.2, 0.55, 0.35, 0.7][shades.size % 4]);
    context.fillStyle = colour;
    context.globalAlpha = shades.get(value);
    context.fillRect(left, top + 1, width > 4 ? width - 1 : width, lane - 2);
    context.globalAlpha = 1;
    context.fillStyle = ink;
    if (width > 12 && lane > 11 && context.measureText(value).width < width - 6) {
      context.fillText(value, left + 3, top + lane / 2);
    }
  }
}
