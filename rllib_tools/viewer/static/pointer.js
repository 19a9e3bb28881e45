// Tells a hover, a click and a drag apart. Places are in pixels from the element's corner.

import { remember } from "viewer/address.js";
import { el } from "viewer/dom.js";

const LEAST_DRAG = 6;

export function onPointer(element, { hover, leave, click, zoom, unzoom }) {
  const band = el("div", { className: "dragged" });
  let start = null;
  let undoClicks = null;

  function place(event) {
    const box = element.getBoundingClientRect();
    return [Math.min(Math.max(event.clientX - box.left, 0), box.width), event.clientY - box.top];
  }

  function endDrag() {
    start = null;
    band.remove();
  }

  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || event.target.closest("code, button")) return;
    [start] = place(event);
    element.setPointerCapture(event.pointerId);
  });
  element.addEventListener("pointermove", (event) => {
    const [x, y] = place(event);
    hover(x, y);
    if (start !== null && Math.abs(x - start) >= LEAST_DRAG) {
      band.style.left = `${Math.min(x, start)}px`;
      band.style.width = `${Math.abs(x - start)}px`;
      element.append(band);
    }
  });
  element.addEventListener("pointerup", (event) => {
    if (start === null) return;
    const [x, y] = place(event);
    if (Math.abs(x - start) < LEAST_DRAG) click(x, y, event);
    else zoom(Math.min(x, start), Math.max(x, start));
    endDrag();
  });
  element.addEventListener("pointercancel", endDrag);
  element.addEventListener("pointerleave", leave);
  element.addEventListener("mousedown", (event) => {
    if (event.detail === 1) undoClicks = remember();
  });
  element.addEventListener("dblclick", () => {
    undoClicks?.();
    unzoom();
  });
}

/** Takes an action for each key's name. The browser keeps its own shortcuts. */
export function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
    if (event.target !== element || isShortcut || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key](event);
  });
}
