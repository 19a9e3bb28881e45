// What the two kinds of chart share.

import { get } from "viewer/address.js";
import { Cell } from "viewer/signals.js";

const darkness = matchMedia("(prefers-color-scheme: dark)");
const isDark = new Cell(darkness.matches);
darkness.addEventListener("change", () => isDark.set(darkness.matches));

/** Clears the canvas, at the screen's resolution. */
export function surface(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "11px system-ui, sans-serif";
  context.lineJoin = "round";
  context.textBaseline = "middle";
  return { context, width, height, ink: getComputedStyle(canvas).color };
}

/** Halves keep the largest doubles from overflowing. A single value goes in the middle. */
export const scale =
  ([low, high], from, to) =>
  (value) =>
    from + (to - from) * (high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5);

/** The lowest and highest of those that are finite. */
export function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return [low, high];
}

/** About `count` round numbers within a range, at least `least` apart. */
export function ticks([low, high], count, least = 0) {
  if (!(high > low)) return low === high ? [low] : [];
  const rough = Math.max((high - low) / count, least);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const gap = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const first = Math.ceil(low / gap);
  const length = Math.min(Math.floor(high / gap) - first + 1, Math.ceil(2 * count));
  return Array.from({ length }, (_, i) => Number(((first + i) * gap).toPrecision(14)));
}

export function strokeLine(context, points) {
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  context.stroke();
}

/** Stands for a value that is not finite. */
export function cross(context, x, y) {
  for (const slope of [-3, 3]) {
    strokeLine(context, [
      [x - 3, y - slope],
      [x + 3, y + slope],
    ]);
  }
}

/** Returns a function that gives the element's width. What calls it follows the theme too. */
export function widthOf(element) {
  const width = new Cell(element.clientWidth);
  new ResizeObserver(() => width.set(element.clientWidth)).observe(element);
  return () => {
    isDark.get();
    get("theme");
    return width.get();
  };
}
