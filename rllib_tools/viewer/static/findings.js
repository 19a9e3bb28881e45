// The section "Findings": what `check` says, each with a link to its evidence.

import { set } from "viewer/address.js";
import { byId, disclosure, el, fill, link, paragraphs, revealAnswer } from "viewer/dom.js";
import { counted, listing } from "viewer/format.js";
import { answer } from "viewer/loading.js";
import { openEpisode } from "viewer/opening.js";
import { overview } from "viewer/run.js";
import { chosenNames } from "viewer/scope.js";
import { watch } from "viewer/signals.js";
import { ask } from "viewer/source.js";
import { showFigure } from "viewer/training.js";

export function startFindings() {
  const found = answer(
    byId("findings"),
    () => ({ trials: chosenNames() }),
    (asked) => ask("findings", asked),
  );
  watch(() => {
    const { summary, findings = [], remarks = [], not_checked = [] } = found.get() ?? {};
    fill(byId("verdict"), summary);
    fill(
      byId("found"),
      findings.map(item),
      paragraphs(remarks, "notes"),
      not_checked.length > 0 &&
        disclosure("not checked", "Some checks could not be made", paragraphs(not_checked, "hint")),
    );
  });
}

function item(finding) {
  const { check, level, text, measured, advice, module, trials } = finding;
  const id = JSON.stringify([check, level, text, module]);
  const about = module === null ? check : `${check}, module ${module}`;
  const lines = [measured, advice];
  if (trials.length > 1) {
    const where = `In ${counted(trials.length, "trial")}: ${listing(trials, 5)}.`;
    lines.unshift(`${where} The figures are of ${finding.trial}.`);
  } else if (String(overview.get().trials.map(({ name }) => name)) !== trials[0]) {
    lines.unshift(`In ${trials[0]}.`);
  }
  const summary = [
    el("b", { className: level }, level),
    ` ${text} `,
    el("span", { className: "hint" }, `[${about}]`),
  ];
  return el(
    "div",
    { className: "finding" },
    disclosure(id, summary, paragraphs(lines), level === "problem"),
    evidence(finding, `evidence ${id}`),
  );
}

/** A link to what shows a finding, or where the page lacks that, the command that does. */
function evidence(finding, id) {
  const { trial, iteration, episode, over, step, series, figure, command } = finding;
  const own = overview.get().trials.find(({ name }) => name === trial);
  if (episode) {
    const text = ["Show", series ?? "the episode", step !== null && `at step ${step}`];
    if (finding.is_before_raising) text.push("(the last before it raised)");
    const found = { episode, over, step, series: series ? [series] : [] };
    return link(text.filter(Boolean).join(" "), id, () => openEpisode(found));
  }
  if (own && figure) {
    const show = () => showFigure(figure, { at: [trial, String(iteration)], span: null });
    return link(`Show ${figure.split("/").at(-1)} in the chart`, id, show);
  }
  if (own?.iterations.includes(iteration)) {
    const cleared = { kind: null, ending: null, search: null, where: null, page: null };
    return link(`Show the episodes of iteration ${iteration}`, id, () => {
      set({ of: trial, iteration: String(iteration), ...cleared });
      revealAnswer(() => byId("episodes"));
    });
  }
  return command && el("code", {}, command);
}
