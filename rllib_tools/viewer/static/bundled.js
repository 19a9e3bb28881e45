// Looks up in the offline file what the server would work out.

import { commandsFor } from "viewer/commands.js";
import { conditionOf } from "viewer/conditions.js";
import { LeftOut } from "viewer/errors.js";
import { matches } from "viewer/patterns.js";

export function bundled(data) {
  const commands = commandsFor(data.typed);
  const unpacked = new Map();
  const opened = (text) => unpacked.get(text) ?? unpacked.set(text, unpack(text)).get(text);
  const isHeld = (key) => Object.hasOwn(data.episodes, key);
  const rowOf = async (key) => (await opened(data.rows)).find((row) => row.key === key);
  const isOwn = ({ statistic, lower }) =>
    statistic === data.overview.metric.statistic && lower === data.overview.metric.lower;
  const standingsBy = (statistic) =>
    Object.hasOwn(data.standings, statistic) ? opened(data.standings[statistic]) : null;

  async function held(key) {
    if (isHeld(key)) return opened(data.episodes[key]);
    const [row, errors] = [await rowOf(key), await opened(data.errors)];
    if (!row) throw new Error(`There is no episode ${key} here. Pick one from the table.`);
    const message = "This episode's steps are not in this file. To get them:";
    throw new LeftOut(message, commands.reportOf(row), errors[key]);
  }

  async function meets(where) {
    const holds = where ? conditionOf(where, await opened(data.summaries)) : () => true;
    if (holds) return holds;
    const message =
      "This file can judge only conditions on its episodes' summaries, such as return < 0. " +
      "This one needs more, or has a mistake. To search all steps:";
    throw new LeftOut(message, commands.view);
  }

  const answers = {
    overview: () => data.overview,
    statistics: () => Object.keys(data.standings),
    findings({ trials }) {
      if (trials.length === 0) return data.findings;
      const { findings, summary } = data.findings;
      return {
        ...data.findings,
        summary: `${summary} Only those of the chosen trials are listed.`,
        findings: findings.filter((each) => each.trials.some((name) => trials.includes(name))),
      };
    },
    async standings(metric) {
      const { values, ...found } = (await standingsBy(metric.statistic)) ?? {};
      if (found.lower === metric.lower) return found;
      const lack = values ? "judges this metric only the other way round" : "lacks this metric";
      throw new LeftOut(`This file ${lack}. To get it:`, commands.reportBy(metric));
    },
    figures: () => Object.keys(data.training),
    async training({ figure, trials }) {
      if (!Object.hasOwn(data.training, figure)) return {};
      if (data.training[figure] === null) {
        throw new LeftOut("This figure is not in this file. To see it:", commands.view);
      }
      const curves = Object.entries(await opened(data.training[figure]));
      return Object.fromEntries(curves.filter(([trial]) => isAmong(trials, trial)));
    },
    async rows({ filters: { incidents, trials, iterations, endings, where }, statistic, limit }) {
      const { values = [], series = [] } = (await standingsBy(statistic)) ?? {};
      const holds = await meets(where);
      const rows = (await opened(data.rows))
        .map((row, i) => ({ ...row, metric: values[i], left_out: !isHeld(row.key) }))
        .filter((row, i) => row.is_kept === incidents && holds(i))
        .filter((row) => isAmong(trials, row.trial) && isAmong(iterations, row.iteration))
        .filter((row) => isAmong(endings, row.ending));
      const shown = rows.slice(0, limit ?? rows.length);
      return { rows: shown, total: rows.length, series: incidents ? [] : series };
    },
    async same_seed({ key }) {
      const { seed } = await held(key);
      const own = (await opened(data.rows)).filter((row) => seed !== null && row.seed === seed);
      return own
        .filter((row) => !row.is_kept)
        .map((row) => ({ ...row, left_out: !isHeld(row.key) }));
    },
    compare(asked) {
      const sides = ({ a, b }) => JSON.stringify([a, b]);
      if (String(asked.a) === String(asked.b)) {
        throw new Error("A and B are the same evaluation. Pick another for one of them.");
      }
      const dip = Object.values(data.dips).find((each) => sides(each) === sides(asked));
      if (dip && isOwn(asked)) return dip;
      const message = "This file has only each trial's largest dip. For these two:";
      throw new LeftOut(message, commands.compare(asked));
    },
    dip(asked) {
      if (!Object.hasOwn(data.dips, asked.trial)) {
        throw new Error(`${asked.trial} has no evaluations.`);
      }
      if (isOwn(asked)) return data.dips[asked.trial];
      const message = `This file has only the dips of ${data.overview.metric.statistic}. For this:`;
      throw new LeftOut(message, commands.dip(asked));
    },
    async episode({ key, patterns }) {
      const [{ series, ...episode }, row] = [await held(key), await rowOf(key)];
      const wide = episode.wide.map((e) => ({ ...e, command: commands.reportOf(row, e.name) }));
      if (patterns.length === 0) return { ...episode, wide };
      const fits = (name, own = patterns) =>
        own.some((pattern) => matches(pattern, name, episode.agents.length > 0));
      const known = [...episode.names, ...wide.map((each) => each.name)];
      const idle = patterns.filter((pattern) => !known.some((name) => fits(name, [pattern])));
      return {
        ...episode,
        wide,
        names: episode.names.filter((name) => fits(name)),
        notes: [...episode.notes, ...idle.map((each) => `No series here matches ${each}.`)],
      };
    },
    async series({ key, name }) {
      const { series } = await held(key);
      if (Object.hasOwn(series, name)) return series[name];
      const command = commands.reportOf(await rowOf(key), name);
      throw new LeftOut("This series is not in this file. To get it:", command);
    },
    async parting({ key, other }) {
      const { keys, table } = await opened(data.partings);
      const positions = [keys.indexOf(key), keys.indexOf(other)];
      return table[Math.max(...positions)][Math.min(...positions)];
    },
    frame({ key, name, step }) {
      const picture = data.pictures[key]?.[name];
      if (picture) return { caption: picture.caption, png: picture.frames[step] };
      throw new LeftOut("These frames are not in this file. To see them:", commands.view);
    },
  };
  return async (question, given) => answers[question](given);
}

/** An empty list takes all. */
const isAmong = (list, value) => list.length === 0 || list.includes(value);

function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}
