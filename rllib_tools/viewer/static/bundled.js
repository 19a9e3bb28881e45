// Looks up in the offline file what the server would work out.

import { quoted } from "viewer/format.js";
import { LeftOut } from "viewer/loading.js";
import { matches } from "viewer/patterns.js";

export function bundled(data) {
  const path = data.overview.quoted_path;
  const view = `rllib-tools view ${path}`;
  const rows = unpack(data.rows);
  const partings = unpack(data.partings);
  const unpacked = new Map();

  async function held(key) {
    if (!unpacked.has(key)) {
      if (!Object.hasOwn(data.episodes, key)) throw await leftOut(key);
      unpacked.set(key, unpack(data.episodes[key]));
    }
    return unpacked.get(key);
  }

  async function leftOut(key) {
    const row = (await rows).find((each) => each.key === key);
    const command = row ? `rllib-tools report ${path} ${row.options}` : view;
    return new LeftOut("This episode's steps are not in this file. To get them:", command);
  }

  const answers = {
    overview: () => data.overview,
    statistics: () => Object.keys(data.curves),
    curve({ statistic }) {
      if (Object.hasOwn(data.curves, statistic)) return unpack(data.curves[statistic]);
      throw new LeftOut("This file has only the statistics in the list. For any other:", view);
    },
    async rows({ incidents, trial, where }) {
      if (where) throw new LeftOut("A condition needs all the steps. To search them:", view);
      return (await rows)
        .filter((row) => Boolean(row.incident) === incidents && ["", row.trial].includes(trial))
        .map((row) => ({ ...row, left_out: !Object.hasOwn(data.episodes, row.key) }));
    },
    async same_seed({ key }) {
      const { seed } = await held(key);
      const own = (await rows).filter((row) => seed !== null && row.seed === seed);
      return own.filter((row) => Object.hasOwn(data.episodes, row.key));
    },
    compare({ a, b }) {
      const wanted = JSON.stringify([a, b]);
      const dip = Object.values(data.dips).find((e) => JSON.stringify([e.a, e.b]) === wanted);
      if (dip) return dip;
      const options = [a, b].map(([name, at]) => `--trial ${quoted(name)} --iteration ${at}`);
      const command = `rllib-tools compare ${path} ${options.join(" ")}`;
      throw new LeftOut("This file has only each trial's largest dip. For these two:", command);
    },
    dip: ({ trial }) => data.dips[trial],
    async episode({ key, patterns }) {
      const episode = await held(key);
      const fits = (name, own = patterns) =>
        own.some((pattern) => matches(pattern, name, episode.agents.length > 0));
      if (patterns.length === 0) return episode;
      const known = [...episode.names, ...episode.wide.map((each) => each.name)];
      const idle = patterns.filter((pattern) => !known.some((name) => fits(name, [pattern])));
      return {
        ...episode,
        names: episode.names.filter((name) => fits(name)),
        notes: [...episode.notes, ...idle.map((each) => `No series here matches ${each}.`)],
      };
    },
    async series({ key, name }) {
      const { series, options } = await held(key);
      if (Object.hasOwn(series, name)) return series[name];
      const command = `rllib-tools report ${path} ${options} --keys ${quoted(name)}`;
      throw new LeftOut("This series is not in this file. To get it:", command);
    },
    async parting({ key, other }) {
      const { keys, table } = await partings;
      const positions = [keys.indexOf(key), keys.indexOf(other)];
      return table[Math.max(...positions)][Math.min(...positions)];
    },
    frame({ key, name, step }) {
      const picture = data.pictures[key]?.[name];
      if (!picture) throw new LeftOut("These frames are not in this file. To see them:", view);
      return { caption: picture.caption, png: picture.frames[step] };
    },
  };
  return async (question, given) => answers[question](given);
}

function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}
