// The tables of trials and of their groups. The first is also the chart's legend.

import { getAll, set, watch } from "viewer/address.js";
import { byId, el, fill, link, paragraphs, row, table } from "viewer/dom.js";
import { exact, interval, rounded } from "viewer/format.js";
import { swatch } from "viewer/styles.js";

export function startTrials(run, highlight) {
  return watch(["hide"], () => {
    const { trials, groups, interval_note } = run.overview;
    const hidden = getAll("hide");
    const params = [...new Set(trials.flatMap((trial) => Object.keys(trial.params)))];

    /** Shows only these trials, or all again if that is so already. */
    function only(text, id, names) {
      const others = trials.map((trial) => trial.name).filter((name) => !names.includes(name));
      const hide = String(others) === String(hidden) ? null : others;
      return link(text, id, () => set({ hide }), { title: "Show only this, or all again" });
    }

    function trialRow({ name, ...trial }) {
      const checked = !hidden.includes(name);
      const hide = checked ? [...hidden, name] : hidden.filter((each) => each !== name);
      const box = {
        type: "checkbox",
        checked,
        "aria-label": `Show ${name}`,
        "data-id": `?${name}`,
      };
      const cells = [
        [el("input", { ...box, onchange: () => set({ hide }) }), swatch(name)],
        only(name, `!${name}`, [name]),
        ...params.map((param) => trial.params[param]),
        exact(trial.iterations.at(-1)),
        rounded(trial.mean),
        interval(trial.interval, trial.all_equal),
        trial.incidents,
      ];
      return row(cells, {
        onpointerenter: () => highlight(name),
        onpointerleave: () => highlight(),
      });
    }

    const groupRow = (group) =>
      row([
        group.rank,
        only(group.group, group.group, group.trials),
        group.trials.length,
        rounded(group.mean),
        interval(group.interval, group.all_equal),
        rounded(group.iqm),
        interval(group.iqm_interval),
      ]);

    const headers = ["", "trial", ...params, "iteration", "return", "95% interval", "incidents"];
    fill(byId("trials"), table(headers, trials.map(trialRow)), paragraphs([interval_note], "hint"));
    const figures = ["last return", "95% interval", "IQM", "95% interval"];
    fill(
      byId("groups"),
      groups && [
        table(["rank", "setting", "runs", ...figures], groups.rows.map(groupRow)),
        paragraphs(groups.notes, "hint"),
      ],
    );
  });
}
