// One series of one episode: its numbers and its texts, each at the steps that had one.

import { toNumber } from "viewer/format.js";

class Track {
  constructor({ start, steps, values, discrete }) {
    this.steps = steps ?? values.map((_, i) => start + i);
    this.values = values;
    this.discrete = discrete;
  }

  /** The position of the first value at or after this step. */
  position(step) {
    let [low, high] = [0, this.steps.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.steps[middle] < step) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  at(step) {
    const position = this.position(step);
    return this.steps[position] === step ? this.values[position] : undefined;
  }

  /** The steps within a range, each with the file's `value` and that as a `number`. */
  within([first, last]) {
    const from = this.position(first);
    return this.values
      .slice(from, this.position(last + 1))
      .map((value, i) => ({ step: this.steps[from + i], value, number: toNumber(value) }));
  }
}

export class Series {
  constructor({ numbers, texts }) {
    this.numbers = numbers && new Track(numbers);
    this.texts = texts && new Track(texts);
  }

  at(step) {
    return this.numbers?.at(step) ?? this.texts?.at(step);
  }
}
