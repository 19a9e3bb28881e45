// The one rule by which each part of the page gets its data.

import { fill } from "viewer/dom.js";
import { explanation, plain, Unreachable } from "viewer/errors.js";
import { revision } from "viewer/run.js";
import { Cell, watch } from "viewer/signals.js";

/**
 * A cell with the answer to `question`, which is asked again when it or the data changes.
 * The cell holds null if the question is null or has failed. A `.status` in `element` says why.
 */
export function answer(element, question, load) {
  const [result, failure] = [new Cell(null), new Cell(null)];
  let current = null;

  // A slow question is not overtaken by itself, or a run that trains would never get an answer.
  async function pursue(own) {
    own.isOnItsWay = true;
    element.setAttribute("aria-busy", "true");
    while (own.isDue) {
      own.isDue = false;
      const [{ value, reason }] = await Promise.allSettled([own.asked && load(own.asked)]);
      if (own !== current) return;
      // The header says that the connection is lost, and the last answer is still worth seeing.
      if (reason instanceof Unreachable && own.isAnswered) continue;
      own.isAnswered = true;
      result.set(value ?? null);
      failure.set(reason ? plain(reason) : null);
      element.classList.remove("outdated");
    }
    own.isOnItsWay = false;
    element.setAttribute("aria-busy", "false");
  }

  watch(() => {
    const asked = question();
    const [text, now] = [JSON.stringify(asked), revision.get()];
    if (text !== current?.text) {
      current = { asked, text };
      element.classList.add("outdated");
    }
    if (now === current.revision) return;
    Object.assign(current, { revision: now, isDue: true });
    if (!current.isOnItsWay) pursue(current);
  });
  const status = element.querySelector(":scope > .status");
  if (status) watch(() => fill(status, failure.get() && explanation(failure.get())));
  return result;
}
