// The step axis: the steps in sight, and the one cursor. A pinned cursor is in the address.

import { get, getRange, set, watch } from "viewer/address.js";
import { ticks } from "viewer/canvas.js";
import { byId, el, fill } from "viewer/dom.js";
import { onKeys, onPointer } from "viewer/pointer.js";

/** Sends "move" when `step` has changed, and "zoom" when `range` has. */
export class Cursor extends EventTarget {
  last = 0;
  #hovered = 0;
  #marks = [];

  get range() {
    return getRange("zoom")?.map(Math.round) ?? [0, this.last];
  }

  get pinned() {
    return /^\d+$/.test(get("step")) ? Number(get("step")) : null;
  }

  get step() {
    return this.pinned ?? Math.min(this.#hovered, this.last);
  }

  start() {
    const stack = byId("stack");
    const stepAt = (x) => {
      const [first, last] = this.range;
      return Math.min(last, first + Math.floor((x / stack.clientWidth) * (last - first + 1)));
    };
    const hover = (step) => {
      this.#hovered = step;
      if (this.pinned === null) this.#moved();
    };
    const by = (sign) => (event) => this.pin(this.step + sign * (event.shiftKey ? 10 : 1));
    const unpin = () => set({ step: null }, { replace: true });
    const unzoom = () => set({ zoom: null });
    onPointer(stack, {
      hover: (x) => hover(stepAt(x)),
      click: (x) => this.pin(stepAt(x)),
      zoom: (from, to) => set({ zoom: [stepAt(from), stepAt(to)] }),
      unzoom,
    });
    onKeys(stack, {
      ArrowLeft: by(-1),
      ArrowRight: by(1),
      Home: () => this.pin(0),
      End: () => this.pin(this.last),
      "+": () => this.#zoom(1 / 2),
      "=": () => this.#zoom(1 / 2),
      "-": () => this.#zoom(2),
      0: unzoom,
      Escape: unpin,
      " ": () => byId("play").click(),
    });
    byId("step").oninput = ({ target }) => target.value && this.pin(Math.round(target.value));
    byId("unpin").onclick = unpin;
    byId("unzoom").onclick = unzoom;
    watch(["step"], () => this.#moved());
    watch(["zoom"], () => this.redraw());
  }

  /** `marks` have the `step` and `colour` of each episode on top that parts from the open one. */
  setEpisodes(last, marks) {
    this.last = last;
    this.#marks = marks;
    byId("stack").setAttribute("aria-valuemax", last);
    this.redraw();
  }

  /** The steps in sight follow it. */
  pin(wanted) {
    const step = Math.min(Math.max(wanted, 0), this.last);
    const [first, last] = this.range;
    const shift = Math.min(step - first, 0) + Math.max(step - last, 0);
    set({ step, ...(shift ? { zoom: [first + shift, last + shift] } : {}) }, { replace: true });
  }

  redraw() {
    const steps = ticks(this.range, byId("stack").clientWidth / 90, 1);
    fill(
      byId("axis"),
      steps.map((step) => this.#place(el("span", {}, step), step)),
    );
    const line = ({ step, colour }) => {
      const mark = this.#place(el("div", { className: "mark" }), step);
      mark.style.setProperty("--colour", colour);
      return mark;
    };
    fill(byId("marks"), this.#marks.map(line));
    byId("unzoom").disabled = !getRange("zoom");
    this.dispatchEvent(new Event("zoom"));
    this.#moved();
  }

  #zoom(factor) {
    const [first, last] = this.range;
    const span = Math.max(2, Math.round((last - first) * factor));
    const from = Math.max(0, Math.min(Math.round(this.step - span / 2), this.last - span));
    set({ zoom: span >= this.last ? null : [from, from + span] });
  }

  #place(element, step) {
    const [first, last] = this.range;
    element.hidden = step < first || step > last;
    const share = (step - first + 0.5) / (last - first + 1);
    element.style.left = `${100 * share}%`;
    // Or the edge would cut off a number's last digits.
    element.classList.toggle("leftward", (1 - share) * byId("stack").clientWidth < 45);
    return element;
  }

  #moved() {
    this.#place(byId("cursor"), this.step);
    byId("step").value = this.step;
    byId("stack").setAttribute("aria-valuenow", this.step);
    byId("unpin").disabled = this.pinned === null;
    this.dispatchEvent(new Event("move"));
  }
}
