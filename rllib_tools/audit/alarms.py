"""Runs the checks on a run while it trains, and logs each problem once."""

from typing import Any

from rllib_tools.analysis.checks.checking import check_runs, checks_without
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.compat.types import Result
from rllib_tools.runs.iterations import Iterations
from rllib_tools.runs.settings import Measurement, Settings
from rllib_tools.runtime.feature import Feature, Report, Stage
from rllib_tools.runtime.run import LiveRun
from rllib_tools.runtime.settings import class_names, stored_parameters
from rllib_tools.support.log import logger

RESULT_KEY = "check"
# Checking takes longer as the run grows, so it is repeated only after growth by this factor.
_GROWTH = 1.05


class Alarms(Feature):
    """Checks what this Algorithm has recorded of training. It reads nothing from storage."""

    stage = Stage.CHECK

    def __init__(self, run: LiveRun) -> None:
        self._run = run
        self._iterations = Iterations()
        self._rows: list[dict[str, Any]] = []
        self._measurements: list[Measurement] = []
        self._said: set[object] = set()
        self._settings: Settings | None = None
        self._num_problems = 0

    def after_restore(self) -> None:
        self._measurements, self._settings = [], None

    def before_iteration(self) -> None:
        if self._settings is None:  # a setting that does nothing need not wait for a result
            self._check()

    def add_to_result(self, source: str, result: Result) -> None:
        if source == "train":
            result[RESULT_KEY] = {"num_problems": self._num_problems}

    def react(self, report: Report) -> None:
        row = self._run.latest_row
        if not report.ends_iteration or row is None:
            return
        audit = row.pop("audit", [])
        self._measurements += [{**each, "iteration": row["iteration"]} for each in audit]
        if row.pop("settings", None):
            self._settings = None
        self._rows.append(row)
        has_news = any(
            (name.startswith("incidents/") and name.endswith(("exception", "finite")) and value)
            or (name.endswith("/loss") and value - value != 0)
            for name, value in row.items()
        )
        is_due = len(self._iterations) + len(self._rows) >= _GROWTH * len(self._iterations)
        if audit or is_due or (has_news and not self._num_problems):
            self._check()
            self.add_to_result("train", report.result)

    def _check(self) -> None:
        run, rows, self._rows = self._run, self._rows, []
        with run.guarded("alarms", "Checking the run"):
            if rows:
                self._iterations = Iterations.joined([self._iterations, Iterations.of(rows, {})])
                columns = self._iterations.columns
                columns["episodes/num_averaged"] = self._iterations["episodes/count"]
            if self._settings is None:
                self._settings = Settings()
                parameters = stored_parameters(run, has_output_dir=False)
                self._settings = Settings(parameters, **class_names(run))
            evidence = Evidence(
                trial=run.trial,
                settings=self._settings,
                iterations=self._iterations,
                measurements=self._measurements,
                is_live=True,
            )
            result = check_runs([evidence], checks_without(()), run.trial)
            self._num_problems = len(result.problems)
            for each in result.problems:
                if (key := (each.check, each.subject, each.module)) not in self._said:
                    self._said.add(key)
                    logger.warning("%s", result.describe(each))
