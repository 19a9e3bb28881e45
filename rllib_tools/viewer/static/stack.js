// The series of the open episodes, one under another. Each is loaded when it comes into sight.

import { get } from "viewer/address.js";
import { widthOf } from "viewer/canvas.js";
import { range, step } from "viewer/cursor.js";
import { byId, el, fill, keyed } from "viewer/dom.js";
import { explanation } from "viewer/errors.js";
import { digitsFor, digitsWithin, exact, rounded } from "viewer/format.js";
import { revision } from "viewer/run.js";
import { Series } from "viewer/series.js";
import { drawSeries } from "viewer/series_chart.js";
import { watch } from "viewer/signals.js";
import { ask } from "viewer/source.js";

class Row {
  #layers = null;
  #digits;
  #asked = null;
  #ends = el("span", { className: "hint" });
  #readouts = el("span", { className: "readouts" });
  #canvas = el("canvas");
  #failures = el("div");

  constructor(name, episodes, patterns) {
    Object.assign(this, { name, episodes, patterns });
    const label = el("div", { className: "label" }, el("b", {}, name), this.#ends, this.#readouts);
    this.element = el("div", { className: "series" }, label, this.#canvas, this.#failures);
  }

  /** Draws it, and first loads it unless that is done. What failed is asked for in each revision. */
  async show(now) {
    const hasFailed = this.#layers?.some((layer) => layer.error) ?? false;
    if (this.#asked === null || (hasFailed && this.#asked !== now)) {
      this.#asked = now;
      this.element.setAttribute("aria-busy", "true");
      this.#layers = await Promise.all(this.episodes.map((episode) => this.#load(episode)));
      this.element.setAttribute("aria-busy", "false");
      const failure = ({ error, colour }) => error && keyed("p", colour, explanation(error));
      fill(this.#failures, this.#layers.map(failure));
    }
    this.draw();
  }

  async #load({ key, names, colour }) {
    const { name, patterns } = this;
    try {
      const given = names.includes(name) ? await ask("series", { key, patterns, name }) : {};
      return { colour, series: new Series(given) };
    } catch (error) {
      return { colour, series: new Series({}), error };
    }
  }

  draw() {
    if (!this.#layers) return;
    const ends = drawSeries(this.#canvas, this.#layers, range()) ?? [];
    this.#digits = digitsWithin(...ends);
    const texts = ends.map((end) => rounded(end, this.#digits));
    fill(this.#ends, [...new Set(texts)].join(" to "));
    this.read();
  }

  read() {
    if (!this.#layers) return;
    const values = this.#layers.map(({ series, error }) => (error ? "?" : series.at(step())));
    const digits = digitsFor(values, this.#digits);
    const readout = (value, i) => {
      const element = keyed("span", this.#layers[i].colour, rounded(value, digits));
      element.title = exact(value);
      return element;
    };
    fill(this.#readouts, values.map(readout));
  }
}

/** Returns a function that takes the names of the series, their episodes, and their patterns. */
export function startStack() {
  const width = widthOf(byId("stack"));
  const inSight = new Set();
  let rows = new Map();

  function look({ target, isIntersecting }) {
    const row = rows.get(target);
    if (!row) return;
    inSight[isIntersecting ? "add" : "delete"](row);
    if (isIntersecting) row.show(revision.get());
  }

  const margins = { root: byId("scroller"), rootMargin: "150px" };
  const observer = new IntersectionObserver((changes) => changes.forEach(look), margins);
  watch(() => {
    // Read here, since a row that is drawn once it has loaded is not watched.
    const [now] = [revision.get(), range(), width(), get("exact")];
    for (const row of inSight) row.show(now);
  });
  watch(() => {
    step();
    for (const row of inSight) row.read();
  });
  return (names, episodes, patterns) => {
    observer.disconnect();
    inSight.clear();
    const all = names.map((name) => new Row(name, episodes, patterns));
    rows = new Map(all.map((row) => [row.element, row]));
    fill(byId("series"), [...rows.keys()]);
    for (const element of rows.keys()) observer.observe(element);
  };
}
