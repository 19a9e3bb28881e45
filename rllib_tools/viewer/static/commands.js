// The commands that a report offers for what it lacks. Each carries the options that it was made with.

import { quoted } from "viewer/format.js";

/** `typed` has the path, the report's name as `stem`, and the groups of `typed_options`. */
export function commandsFor(typed) {
  const options = (...groups) => groups.map((group) => typed[group]);
  const picking = options("trials", "iterations", "filters", "extremes", "incidents", "player");
  const narrowing = options("filters", "extremes", "player", "keys", "exclude");
  const command = (verb, ...words) =>
    ["rllib-tools", verb, typed.path, ...words.flat()].filter(Boolean).join(" ");
  const judging = ({ statistic, lower }) => `${lower ? "--cost" : "--metric"} ${quoted(statistic)}`;
  const trial = (name) => `--trial ${quoted(name)}`;

  /** The file's name comes from the options, so that it is neither this one nor another's. */
  function report(...words) {
    const text = command("report", ...words);
    return `${text} -o ${quoted(`${typed.stem}-${digest(text)}.html`)}`;
  }

  return {
    view: command("view", picking, typed.metric),
    reportBy: (metric) => report(picking, judging(metric), options("keys", "exclude")),
    /** The row's own options take the place of those that pick. Incidents are not judged. */
    reportOf(row, series) {
      const isJudged = !row.is_kept || typed.incidents;
      const keys = series ? [`--keys ${quoted(series)}`] : options("keys", "exclude");
      return report(row.options, isJudged ? options("player", "metric") : [], keys);
    },
    compare({ a, b, ...metric }) {
      const sides = [a, b].flatMap(([name, at]) => [
        trial(name),
        at !== null && `--iteration ${at}`,
      ]);
      return command("compare", sides, narrowing, judging(metric));
    },
    dip: ({ trial: name, ...metric }) =>
      command("compare", "--dip", trial(name), typed.iterations, narrowing, judging(metric)),
  };
}

const digest = (text) =>
  [...text].reduce((sum, each) => (Math.imul(sum, 31) + each.codePointAt(0)) >>> 0, 0).toString(36);
