// Numbers as text. Those that a double cannot hold arrive as text, and stay as they are.

import { get } from "viewer/address.js";
import { el } from "viewer/dom.js";

export const ABSENT = "–";

const DIGITS = 4;
const MOST_DIGITS = 17;

export const exact = (value) => (Object.is(value, -0) ? "-0" : String(value ?? ABSENT));

/** For the eye, unless exact values are asked for. It never drops a digit before the point. */
export function rounded(value, digits = DIGITS) {
  if (get("exact") || !Number.isFinite(value)) return exact(value);
  if (Math.abs(value) < 10 ** digits) return String(Number(value.toPrecision(digits)));
  const whole = Math.round(value);
  return Number.isSafeInteger(whole) ? String(whole) : value.toExponential(digits - 1);
}

/** How many digits show these numbers as different where they are. */
export function digitsFor(values, least = DIGITS) {
  const numbers = [...new Set(values.filter(Number.isFinite))];
  const numShown = (digits) => new Set(numbers.map((each) => rounded(each, digits))).size;
  let digits = least;
  while (digits < MOST_DIGITS && numShown(digits) < numbers.length) digits++;
  return digits;
}

/** How many digits show a value move within a range, also if that lies far from 0. */
export function digitsWithin(low, high) {
  if (!(high > low)) return DIGITS;
  const offset = Math.max(Math.abs(low), Math.abs(high)) / (high - low);
  return Math.min(MOST_DIGITS, DIGITS + Math.max(0, Math.floor(Math.log10(offset))));
}

/** A rounded number that shows its exact value under the pointer. */
export const number = (value) => el("span", { title: exact(value) }, rounded(value));

/** Values that are all equal have no interval. */
export function interval(bounds, allEqual = false) {
  if (bounds) return `[${bounds.map((each) => rounded(each, digitsFor(bounds))).join(", ")}]`;
  return allEqual ? "all equal" : ABSENT;
}

export const percent = (share) => `${Number((100 * share).toPrecision(3))}%`;

/** How a metric's mean and interval are shown. A share is a percentage, as in the commands. */
export function figuresOf(isPercentage) {
  const asShare = (value) => isPercentage && Number.isFinite(value) && !get("exact");
  const value = (each) => (asShare(each) ? percent(each) : rounded(each));
  return {
    value,
    number: (each) => el("span", { title: exact(each) }, value(each)),
    bounds: (ends, allEqual) =>
      asShare(ends?.[0]) ? `[${ends.map(percent).join(", ")}]` : interval(ends, allEqual),
  };
}

export const count = (amount) => amount.toLocaleString("en");

export const counted = (amount, one, several = `${one}s`) =>
  `${count(amount)} ${amount === 1 ? one : several}`;

/** The first few names, and how many more there are. */
export function listing(names, most = 3) {
  const rest = names.length > most ? ` and ${count(names.length - most)} more` : "";
  return names.slice(0, most).join(", ") + rest;
}

export const toNumber = (value) =>
  typeof value === "string" ? Number(value.replace("inf", "Infinity")) : value;

/** For a POSIX shell. */
export const quoted = (text) =>
  /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`;

export const evaluationName = ({ trial, iteration }) =>
  iteration === null ? trial : `${trial}, iteration ${iteration}`;

export function episodeName(episode) {
  const seed = episode.seed === null ? `id ${episode.key.slice(0, 8)}` : `seed ${episode.seed}`;
  const name = `${evaluationName(episode)}, ${seed}`;
  return episode.incident ? `${name} (incident: ${episode.incident})` : name;
}
