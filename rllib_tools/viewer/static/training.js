// The figures of training, each of which gets a chart under the evaluations.

import { get, getAll, set } from "viewer/address.js";
import { byId, el, fill, link, revealAnswer, setOptions } from "viewer/dom.js";
import { explanation, plain, Unreachable } from "viewer/errors.js";
import { toNumber } from "viewer/format.js";
import { answer } from "viewer/loading.js";
import { overview } from "viewer/run.js";
import { chosenNames, chosenTrials } from "viewer/scope.js";
import { watch } from "viewer/signals.js";
import { ask } from "viewer/source.js";

const TRAINING_RETURN = "env_runners/episode_return_mean";
// These are metrics of episodes, though a key of training may end in one.
const FIELDS = ["return", "length", "success"];

/** Returns a function that gives the `canvas` and the `points` of each figure that is shown. */
export function startTraining() {
  const select = byId("add-figure");
  const question = (more) =>
    overview.get().kind === "runs" ? { trials: chosenNames(), ...more } : null;
  const names = answer(select, question, (asked) => ask("figures", asked));
  const figures = answer(byId("training"), () => question({ names: shownFigures() }), load);
  const canvases = new Map();
  const canvasOf = (name) => canvases.get(name) ?? canvases.set(name, el("canvas")).get(name);

  select.onchange = () => showFigure(select.value);
  watch(() => {
    // A figure of training that is typed as the metric gets its chart.
    const typed = get("statistic").trim();
    const figure = names.get()?.find((name) => name === typed || name.endsWith(`/${typed}`));
    if (figure && !FIELDS.includes(typed))
      showFigure(figure, { statistic: null }, { replace: true });
  });
  watch(() => {
    const others = (names.get() ?? []).filter((name) => !shownFigures().includes(name));
    const options = others.map((name) => [name, titleOf(name)]);
    setOptions(select, [["", "Add a figure of training…"], ...options], "");
    select.hidden = !names.get()?.length;
  });
  watch(() => {
    const shown = ({ name, error, points }) => [
      el(
        "p",
        { "data-figure": name },
        el("b", {}, titleOf(name)),
        " ",
        getAll("figure").includes(name) && link("take off", name, () => takeOff(name)),
      ),
      error && el("p", { className: "status" }, explanation(error)),
      points?.length === 0 && el("p", { className: "hint" }, "The results do not have it."),
      points?.length > 0 && canvasOf(name),
    ];
    fill(byId("figures"), figures.get()?.map(shown));
  });
  return () =>
    (figures.get() ?? [])
      .filter(({ points }) => points?.length > 0)
      .map(({ name, points }) => ({ canvas: canvasOf(name), points }));
}

/** Adds a figure to those that are shown, and brings it into sight. */
export function showFigure(name, also = {}, options = {}) {
  set({ figure: [...new Set([...getAll("figure"), name])], ...also }, options);
  const titles = () => [...byId("figures").querySelectorAll("p[data-figure]")];
  revealAnswer(() => titles().find((each) => each.dataset.figure === name)?.nextSibling);
}

/** Training's return is all that there is to chart of a trial without an evaluation. */
function shownFigures() {
  const lacksEvaluation = chosenTrials().some((each) => each.training && !each.iterations.length);
  return [...(lacksEvaluation ? [TRAINING_RETURN] : []), ...getAll("figure")];
}

const titleOf = (name) => (name === TRAINING_RETURN ? `training's return (${name})` : name);

function takeOff(name) {
  set({ figure: getAll("figure").filter((each) => each !== name), at: null });
}

function load({ names, trials }) {
  async function one(name) {
    try {
      const curves = await ask("training", { figure: name, trials });
      return { name, points: Object.entries(curves).flatMap((curve) => pointsOf(name, ...curve)) };
    } catch (error) {
      if (error instanceof Unreachable) throw error;
      return { name, error: plain(error) };
    }
  }
  return Promise.all([...new Set(names)].map(one));
}

const pointsOf = (figure, trial, { iterations, env_steps, values }) =>
  values.map((mean, i) => ({
    figure,
    trial,
    iteration: iterations[i],
    env_steps: toNumber(env_steps[i]),
    mean,
  }));
