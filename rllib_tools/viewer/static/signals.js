// Values that the page draws from. Whatever has read one is drawn again when it changes.

let reading = null;

/** Holds anything that JSON can. An equal value is no change. */
export class Cell {
  #value;
  #text;
  #readers = new Set();

  constructor(value) {
    this.set(value);
  }

  get() {
    if (reading) this.#readers.add(reading);
    return this.#value;
  }

  set(value) {
    const text = JSON.stringify(value);
    if (text === this.#text) return;
    [this.#value, this.#text] = [value, text];
    for (const reader of this.#readers) reader();
    this.#readers.clear();
  }
}

/** Calls `draw` soon, and again whenever a cell that it has read changes. */
export function watch(draw) {
  let isDue = false;

  function run() {
    isDue = false;
    reading = schedule;
    try {
      draw();
    } finally {
      reading = null;
    }
  }

  function schedule() {
    if (!isDue) queueMicrotask(run);
    isDue = true;
  }

  schedule();
}
