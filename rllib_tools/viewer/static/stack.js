// The series of the open episodes, one under another. Each is loaded when it comes into sight.

import { byId, el, fill, keyed } from "viewer/dom.js";
import { exact, rounded } from "viewer/format.js";
import { explanation } from "viewer/loading.js";
import { Series } from "viewer/series.js";
import { drawSeries } from "viewer/series_chart.js";
import { ask } from "viewer/source.js";

class Row {
  layers = null;
  ends = el("span", { className: "hint" });
  readouts = el("span", { className: "readouts" });
  canvas = el("canvas");

  constructor(name) {
    this.name = name;
    const label = el("div", { className: "label" }, el("b", {}, name), this.ends, this.readouts);
    this.element = el("div", { className: "series" }, label, this.canvas);
  }

  async load(episodes, patterns) {
    this.element.setAttribute("aria-busy", "true");
    const one = async ({ key, names, colour }) => {
      try {
        const has = names.includes(this.name);
        const given = has ? await ask("series", { key, patterns, name: this.name }) : {};
        return { colour, series: new Series(given) };
      } catch (error) {
        this.element.append(keyed("p", colour, explanation(error)));
        return { colour, series: new Series({}), failed: true };
      }
    };
    this.layers = await Promise.all(episodes.map(one));
    this.element.setAttribute("aria-busy", "false");
  }

  draw(range) {
    if (!this.layers) return;
    const ends = drawSeries(this.canvas, this.layers, range);
    const format = ends && rounded(ends[0]) === rounded(ends[1]) ? exact : rounded;
    fill(this.ends, ends && [...new Set(ends.map(format))].join(" to "));
  }

  read(step) {
    const text = ({ series, failed }) => (failed ? "?" : series.readout(step));
    fill(
      this.readouts,
      this.layers?.map((e) => keyed("span", e.colour, text(e))),
    );
  }
}

export class Stack {
  #inSight = new Set();
  #observer;

  /** `cursor` has the `range` of steps to draw, and the `step` to read. */
  constructor(cursor) {
    this.cursor = cursor;
  }

  show(names, episodes, patterns) {
    this.#observer?.disconnect();
    const inSight = new Set();
    const loads = new Map();
    const rows = new Map(names.map((name) => new Row(name)).map((row) => [row.element, row]));
    const look = async ({ target, isIntersecting }) => {
      const row = rows.get(target);
      inSight[isIntersecting ? "add" : "delete"](row);
      if (!isIntersecting) return;
      if (!loads.has(row)) loads.set(row, row.load(episodes, patterns));
      await loads.get(row);
      row.draw(this.cursor.range);
      row.read(this.cursor.step);
    };
    this.#inSight = inSight;
    const margins = { root: byId("scroller"), rootMargin: "150px" };
    this.#observer = new IntersectionObserver((changes) => changes.forEach(look), margins);
    fill(byId("series"), [...rows.keys()]);
    for (const element of rows.keys()) this.#observer.observe(element);
  }

  draw() {
    for (const row of this.#inSight) row.draw(this.cursor.range);
  }

  read() {
    for (const row of this.#inSight) row.read(this.cursor.step);
  }
}
