// Loads for a part of the page, and shows there what went wrong.

import { el, fill } from "viewer/dom.js";

/** What the offline file lacks. `command` gets it. */
export class LeftOut extends Error {
  constructor(message, command) {
    super(message);
    this.command = command;
  }
}

export const explanation = (error) => [
  error.message,
  error.command && [" ", el("code", {}, error.command)],
];

/**
 * Returns a function that loads, and then draws unless it has been called again meanwhile.
 * After a failure `draw` gets null, so that nothing stays under a heading that it is not of.
 */
export function loader(section, load, draw) {
  const status = section.querySelector(":scope > .status");
  let latest = 0;
  return async () => {
    const own = ++latest;
    section.setAttribute("aria-busy", "true");
    const [outcome] = await Promise.allSettled([load()]);
    if (own !== latest) return;
    fill(status, outcome.reason && explanation(outcome.reason));
    draw(outcome.value ?? null);
    section.setAttribute("aria-busy", "false");
  };
}
