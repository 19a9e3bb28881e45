// What can go wrong with a question, and how the page says so.

import { el } from "viewer/dom.js";

/** What the offline file lacks. `command` gets it, and `story` is what the file does know. */
export class LeftOut extends Error {
  constructor(message, command, story) {
    super(message);
    Object.assign(this, { command, story });
  }
}

/** No answer has come, so the question is worth asking again. */
export class Unreachable extends Error {
  constructor() {
    super("The server does not answer. Is `rllib-tools view` still running?");
  }
}

/** An error as a value for a cell. */
export const plain = ({ message, command, story }) => ({ message, command, story });

export const explanation = ({ message, command, story }) => [
  message,
  command && [" ", el("code", {}, command)],
  story && el("pre", {}, story),
];
