// The step axis: the steps in sight, and the one cursor. A pinned cursor is in the address.

import { get, getRange, set } from "viewer/address.js";
import { ticks, widthOf } from "viewer/canvas.js";
import { byId, el, fill } from "viewer/dom.js";
import { onKeys, onPointer } from "viewer/pointer.js";
import { Cell, watch } from "viewer/signals.js";

/**
 * Of the open episodes: their `last` step, the step at which the cursor is at `rest`, and `marks`
 * with the `step` and `colour` of each one on top that parts from the open one.
 */
export const course = new Cell({ last: 0, rest: 0, marks: [] });

const hovered = new Cell(null);

export const lastStep = () => course.get().last;

/** The steps in sight. An address may name steps that these episodes do not have. */
export function range() {
  const [first, last] = getRange("zoom")?.map(Math.round) ?? [0, lastStep()];
  if (first >= lastStep() || last < 0) return [0, lastStep()];
  return [Math.max(first, 0), Math.min(last, lastStep())];
}

export const pinned = () =>
  /^\d+$/.test(get("step")) ? Math.min(Number(get("step")), lastStep()) : null;

export const step = () => pinned() ?? Math.min(hovered.get() ?? course.get().rest, lastStep());

/** The steps in sight follow it: just far enough, or with `centre` to have it in their middle. */
export function pin(wanted, { centre = false } = {}) {
  const to = Math.min(Math.max(wanted, 0), lastStep());
  const [first, last] = range();
  const shift = Math.min(to - first, 0) + Math.max(to - last, 0);
  const zoom = centre ? around(to, last - first) : [first + shift, last + shift];
  set({ step: to, ...((centre || shift !== 0) && { zoom }) }, { replace: true });
}

export function startCursor() {
  const stack = byId("stack");
  const width = widthOf(stack);
  const stepAt = (x) => {
    const [first, last] = range();
    return Math.min(last, first + Math.floor((x / stack.clientWidth) * (last - first + 1)));
  };
  const by = (sign) => (event) => pin(step() + sign * (event.shiftKey ? 10 : 1));
  const unpin = () => set({ step: null }, { replace: true });
  const unzoom = () => set({ zoom: null });
  onPointer(stack, {
    hover: (x) => hovered.set(stepAt(x)),
    leave: () => hovered.set(null),
    click: (x) => pin(stepAt(x)),
    zoom: (from, to) => set({ zoom: [stepAt(from), stepAt(to)] }),
    unzoom,
  });
  onKeys(stack, {
    ArrowLeft: by(-1),
    ArrowRight: by(1),
    Home: () => pin(0),
    End: () => pin(lastStep()),
    "+": () => zoomBy(1 / 2),
    "=": () => zoomBy(1 / 2),
    "-": () => zoomBy(2),
    0: unzoom,
    Escape: unpin,
    " ": () => byId("play").click(),
  });
  byId("step").onchange = ({ target }) => {
    if (target.value) pin(Math.round(target.value), { centre: true });
    target.value = step();
  };
  byId("unpin").onclick = unpin;
  byId("unzoom").onclick = unzoom;
  watch(() => drawAxis(width()));
  watch(() => {
    place(byId("cursor"), step());
    byId("step").value = step();
    stack.setAttribute("aria-valuenow", step());
    byId("unpin").disabled = pinned() === null;
  });
}

/** The range of this span with a step in its middle, or null if that is all steps. */
function around(middle, span) {
  const from = Math.max(0, Math.min(Math.round(middle - span / 2), lastStep() - span));
  return span >= lastStep() ? null : [from, from + span];
}

function zoomBy(factor) {
  const [first, last] = range();
  set({ zoom: around(step(), Math.max(2, Math.round((last - first) * factor))) });
}

function drawAxis(width) {
  const label = (at) => place(el("span", {}, at), at);
  fill(byId("axis"), ticks(range(), width / 90, 1).map(label));
  const line = ({ step, colour }) => {
    const mark = place(el("div", { className: "mark" }), step);
    mark.style.setProperty("--colour", colour);
    return mark;
  };
  fill(byId("marks"), course.get().marks.map(line));
  byId("stack").setAttribute("aria-valuemax", lastStep());
  byId("unzoom").disabled = !getRange("zoom");
}

function place(element, at) {
  const [first, last] = range();
  element.hidden = at < first || at > last;
  const share = (at - first + 0.5) / (last - first + 1);
  element.style.left = `${100 * share}%`;
  // Or the edge would cut off a number's last digits.
  element.classList.toggle("leftward", (1 - share) * byId("stack").clientWidth < 45);
  return element;
}
