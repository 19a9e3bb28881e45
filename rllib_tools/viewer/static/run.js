// The runs as the page last saw them. It follows those that are still training.

import { Cell } from "viewer/signals.js";
import { ask, numLost } from "viewer/source.js";

const POLL_MILLISECONDS = 2000;

export const overview = new Cell(null);
/** Counts up whenever an answer may have become another, so that every question is asked again. */
export const revision = new Cell(0);
/** Why the page may be behind, or null. */
export const trouble = new Cell(null);

let seen = null;
let numAsked = 0;

/** Has the server look for new files, and then asks every question again. */
export const askAgain = () => reporting(() => load(true));

export async function follow() {
  if (!document.hidden) await reporting(catchUp);
  setTimeout(follow, POLL_MILLISECONDS);
}

async function catchUp() {
  const version = await ask("version");
  if (version !== seen?.version || numLost !== seen.numLost) await load(false);
}

async function load(fresh) {
  const own = ++numAsked;
  document.body.setAttribute("aria-busy", "true");
  try {
    const { version, ...loaded } = await ask("overview", { fresh });
    if (own !== numAsked) return;
    seen = { version, numLost };
    overview.set(loaded);
    revision.set(own);
  } finally {
    if (own === numAsked) document.body.setAttribute("aria-busy", "false");
  }
}

async function reporting(work) {
  try {
    await work();
    trouble.set(null);
  } catch (error) {
    trouble.set(error.message);
  }
}
