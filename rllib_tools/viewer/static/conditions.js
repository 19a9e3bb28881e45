// Judges a condition on summaries, for the offline file. A test holds it to analysis/query/where.

import { toNumber } from "viewer/format.js";

const TOKEN =
  /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\.?\d(?:[eE][-+]|[\w.])*|`[^`]+`|[\w*?][\w*?/.%[\]-]*|[<>=!]=|\S/gs;
const WORDS = new Map(Object.entries({ true: 1, false: 0, nan: Number.NaN, inf: Infinity }));
// From here on every float32 is a whole number.
const FLOAT32_IS_WHOLE = 2 ** 23;

// With these two, a big integer and a double compare exactly. NaN equals NaN.
const isEqual = (a, b) => (a <= b && a >= b) || (Number.isNaN(a) && Number.isNaN(b));
const SIGNS = new Map([
  ["<", (a, b) => a < b],
  ["<=", (a, b) => a <= b],
  [">", (a, b) => a > b],
  [">=", (a, b) => a >= b],
  ["==", isEqual],
  ["!=", (a, b) => !isEqual(a, b)],
]);

class NotUnderstood extends Error {}

/** A test of a row's position, or null if the text has a mistake or needs more than `columns`. */
export function conditionOf(text, columns) {
  const parser = new Parser(text.match(TOKEN) ?? [], columns);
  try {
    const holds = parser.either();
    return parser.tokens.length === 0 ? holds : null;
  } catch (error) {
    if (error instanceof NotUnderstood) return null;
    throw error;
  }
}

/** An operand has `isText`, and either a `literal` or a function `at` that reads a row. */
class Parser {
  constructor(tokens, columns) {
    Object.assign(this, { tokens, columns });
  }

  takes(word) {
    return this.tokens[0]?.toLowerCase() === word && Boolean(this.tokens.shift());
  }

  either() {
    const parts = [this.both()];
    while (this.takes("or")) parts.push(this.both());
    return (row) => parts.some((part) => part(row));
  }

  both() {
    const parts = [this.single()];
    while (this.takes("and")) parts.push(this.single());
    return (row) => parts.every((part) => part(row));
  }

  single() {
    if (this.takes("not")) return negated(this.single());
    if (!this.takes("(")) return this.comparison();
    const inner = this.either();
    demand(this.takes(")"));
    return inner;
  }

  comparison() {
    const [operands, signs] = [[this.operand()], []];
    if (this.takes("not")) return negated(this.containment(operands[0]));
    if (this.tokens[0]?.toLowerCase() === "in") return this.containment(operands[0]);
    while (SIGNS.has(this.tokens[0])) {
      signs.push(this.tokens.shift());
      operands.push(this.operand());
    }
    if (signs.length > 0) return compared(operands, signs);
    return compared([...operands, { isText: false, literal: 0 }], ["!="]);
  }

  containment(part) {
    demand(this.takes("in"));
    const whole = this.operand();
    demand(part.isText && !part.at && whole.isText && whole.at);
    return (row) => whole.at(row)?.includes(part.literal) ?? false;
  }

  operand() {
    const token = this.tokens.shift() ?? "";
    if (token === "-" || token === "+") {
      const { isText, at, literal } = this.operand();
      demand(!isText && !at);
      return { isText, literal: token === "-" ? -literal : literal };
    }
    if (/^(["']).*\1$/s.test(token)) {
      return { isText: true, literal: token.slice(1, -1).replace(/\\([\\"'])/g, "$1") };
    }
    if (WORDS.has(token.toLowerCase())) {
      return { isText: false, literal: WORDS.get(token.toLowerCase()) };
    }
    if (/^\.?\d/.test(token)) return { isText: false, literal: numberOf(token) };
    return token === "abs" ? this.size() : this.field(token.replace(/^`(.*)`$/s, "$1"));
  }

  size() {
    demand(this.takes("("));
    const { isText, at } = this.operand();
    demand(this.takes(")") && at && !isText);
    return { isText, at: (row) => (at(row) < 0 ? -at(row) : at(row)) };
  }

  field(spelt) {
    const name = spelt === "return" ? "episode_return" : spelt;
    demand(Object.hasOwn(this.columns, name));
    const { is_text: isText, choices, values } = this.columns[name];
    const read = (value) => (isText || typeof value !== "string" ? value : wideNumber(value));
    return { isText, choices, at: (row) => read(values[row]) };
  }
}

function demand(holds) {
  if (!holds) throw new NotUnderstood();
}

const negated = (holds) => (row) => !holds(row);

/** A number that came as text, since a double would lose it. */
const wideNumber = (text) => (/^-?\d+$/.test(text) ? BigInt(text) : toNumber(text));

function numberOf(token) {
  demand(/^(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?$/.test(token));
  const digits = token.replaceAll("_", "");
  demand(Number.isFinite(Number(digits)));
  return /^\d+$/.test(digits) ? BigInt(digits) : Number(digits);
}

/** It is false for a row that lacks one of the fields. */
function compared(operands, signs) {
  const field = operands.find((each) => each.at);
  demand(field && operands.every((each) => each.isText === field.isText));
  demand(operands.every((each) => each.at || (field.choices?.includes(each.literal) ?? true)));
  return (row) => {
    const values = operands.map((each) => (each.at ? each.at(row) : each.literal));
    const side = (i, j) => {
      const isTypedBesideField = !operands[i].at && operands[j].at;
      return isTypedBesideField ? asStored(values[i], values[j]) : values[i];
    };
    const holds = (sign, i) => SIGNS.get(sign)(side(i, i + 1), side(i + 1, i));
    return !values.includes(null) && signs.every(holds);
  };
}

/** Makes the 1.29 that a user wrote equal to a float32 1.29, which is 1.28999996. */
function asStored(literal, value) {
  const isNear = typeof literal === "number" && Math.fround(literal) === value;
  if (!isNear || !(Math.abs(literal) < FLOAT32_IS_WHOLE)) return literal;
  let digits = 1;
  while (Math.fround(value.toPrecision(digits)) !== value) digits++;
  return Number(value.toPrecision(digits)) === literal ? value : literal;
}
