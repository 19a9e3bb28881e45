"""Decides whether B is worse than A, for `compare --fail-if-worse`."""

import bisect
import dataclasses
import math
from dataclasses import dataclass

from rllib_tools.analysis import text
from rllib_tools.analysis.compare import wording
from rllib_tools.analysis.compare.result import Comparison, ComparisonByCondition, Verdict
from rllib_tools.analysis.query.metrics import RETURN, Metric
from rllib_tools.analysis.statistics import LEVEL, TwoSamples
from rllib_tools.support.checks import listing

# With fewer, the spread of skewed returns is too uncertain to go by.
MIN_COUNT = 10
# With fewer, a policy that fails in one episode of ten passes too often: none was sampled.
MIN_STRICT_EPISODES = 50
# The numbers with two digits that count, up to a million.
_ROUND_COUNTS = [digits * 10**power for power in range(5) for digits in range(10, 100)]
# With any of these, a difference or its interval says nothing about the weights.
_UNFAIR = ("env", "explore", "cut", "missing", "copies", "metric")
_ONE_CONFIG = "To play both on one config, give `evaluate` --env-config."


@dataclass(frozen=True)
class Gate:
    """The rule that turns a comparison into a verdict.

    Attributes:
        margin: By how much B may be worse, in the metric's unit.
        strict: B passes only if it is shown not to be worse. Otherwise it passes unless it is
            shown to be worse.
    """

    margin: float = 0
    strict: bool = False

    def judge(self, result: Comparison) -> Comparison:
        """Returns the comparison with its verdict."""
        verdict = self._verdict(result)
        if result.metric.is_return and result.success_fell and verdict.outcome != "worse":
            warning = f"{wording.summary(result)} {self._gate_on_success(result.command)}"
            verdict = Verdict(verdict.outcome, f"{verdict.reason} {warning}")
        return dataclasses.replace(result, verdict=verdict)

    def judge_each(self, result: ComparisonByCondition) -> ComparisonByCondition:
        """Returns the comparisons with their verdicts, and with one for all of them together."""
        judged = {name: self.judge(each) for name, each in result.conditions.items()}
        verdicts = {name: self._verdict(each) for name, each in result.conditions.items()}
        worse = [name for name, verdict in verdicts.items() if verdict.outcome == "worse"]
        unclear = [name for name, verdict in verdicts.items() if verdict.outcome == "cannot tell"]
        if worse:
            verdict = Verdict("worse", f"B is clearly worse under {_names(worse)}.")
        elif unclear:
            reason = f"Under {text.cell(unclear[0])}: {verdicts[unclear[0]].reason}"
            verdict = Verdict("cannot tell", reason)
        elif result.unmatched:
            reason = f"The other side was not played as {_names(list(result.unmatched))} was."
            verdict = Verdict("cannot tell", reason)
        elif self.strict:
            verdict = Verdict("not worse", "B is within the margin under every condition.")
        else:
            verdict = Verdict("not worse", "B is not clearly worse under any condition.")
        fell = [
            name for name, each in judged.items() if each.metric.is_return and each.success_fell
        ]
        if fell and not worse:
            warning = (
                f"But success fell under {_names(fell)}. {self._gate_on_success(result.command)}"
            )
            verdict = Verdict(verdict.outcome, f"{verdict.reason} {warning}")
        return dataclasses.replace(result, conditions=judged, verdict=verdict)

    def decide(
        self,
        samples: TwoSamples,
        metric: Metric = RETURN,
        level: float = LEVEL,
        num_episodes: int | None = None,
    ) -> Verdict:
        """Judges two fair samples.

        Args:
            num_episodes: If each value is of a whole run, the episodes of the side with fewer.
        """
        count = min(len(samples.a), len(samples.b))
        units, fix = "episodes", "Evaluate more."
        if num_episodes is not None:
            units, fix = "runs", "Train more."
        bounds = _gains(samples, metric, level)
        if count < MIN_COUNT:
            needed = MIN_STRICT_EPISODES if self.strict and num_episodes is None else MIN_COUNT
            reason = f"It takes {needed} {units} a side, and there are {count}. {fix}"
            return Verdict("cannot tell", reason)
        if bounds is None:
            what = "returns" if metric.is_return else f"values of {text.cell(metric.text)}"
            return Verdict("cannot tell", f"Some {what} are not finite.")

        low, high = bounds
        limit = text.cell(0.0 - metric.sign * self.margin)
        bad, good = ("above", "below") if metric.lower_is_better else ("below", "above")
        subject = "The whole interval of B - A"
        if samples.interval(level) is None:
            subject = f"B - A is the same for all {units}, and"
        if high < -self.margin:
            return Verdict("worse", f"{subject} lies {bad} {limit}.")
        if not self.strict:
            reason = f"B - A is not clearly {bad} {limit}."
            if low < -self.margin:
                worst = text.rounded(metric.sign * low)
                reason += f" It could be as {'high' if bad == 'above' else 'low'} as {worst}."
            return Verdict("not worse", reason)
        if low <= -self.margin:
            estimate = self._what_would_decide(samples, metric, level, units)
            return Verdict("cannot tell", f"The interval of B - A includes {limit}. {estimate}")
        num_episodes = num_episodes or count
        if num_episodes < MIN_STRICT_EPISODES:
            return Verdict(
                "cannot tell",
                f"--strict takes {MIN_STRICT_EPISODES} episodes a side, so that a rare failure "
                f"can show, and there are {num_episodes}. Evaluate more.",
            )
        return Verdict("not worse", f"{subject} lies {good} {limit}.")

    def _verdict(self, result: Comparison) -> Verdict:
        if self.margin >= 1 and text.is_percentage(result.metric.text, result.is_share):
            raise ValueError(
                f"{result.metric.text} is a share of episodes, so any B would pass --margin "
                f"{self.margin:g}. For 5 points, give --margin 0.05."
            )
        if result.picked_by is not None:
            return Verdict(
                "cannot tell",
                f"The episodes picked by {text.cell(result.picked_by)} are no sample of either "
                "policy. To gate on a condition, give it as --metric or --cost.",
            )
        for difference in result.setup_differences:
            if difference.kind in _UNFAIR:
                return Verdict("cannot tell", text.cell(difference.text))
        if result.num_without_metric:
            return Verdict(
                "cannot tell",
                f"{result.num_without_metric} episodes have no {text.cell(result.metric.text)}. "
                "Gate on something that each has, such as a condition.",
            )
        num_episodes = min(result.a.episodes, result.b.episodes) if result.over_runs else None
        verdict = self.decide(result.samples, result.metric, result.level, num_episodes)
        return self._allowing_for_configs(verdict, result)

    def _allowing_for_configs(self, verdict: Verdict, result: Comparison) -> Verdict:
        """Another config may be an easier env, or only another folder for its logs."""
        configs = [each.text for each in result.setup_differences if each.kind == "env_digest"]
        if not configs or result.is_one_checkpoint or verdict.outcome == "cannot tell":
            return verdict
        if self.strict:
            return Verdict("cannot tell", f"{text.cell(configs[0])} {_ONE_CONFIG}")
        doubt = "But the envs' configs differ, so this may not be due to the weights."
        return Verdict(verdict.outcome, f"{verdict.reason} {doubt} {_ONE_CONFIG}")

    def _what_would_decide(
        self, samples: TwoSamples, metric: Metric, level: float, units: str
    ) -> str:
        """Says how many values would leave the limit outside the interval, if they were alike."""
        count = min(len(samples.a), len(samples.b))

        def decides(wanted: int) -> bool:
            low, high = _gains(samples, metric, level, wanted / count) or (-math.inf, math.inf)
            return low > -self.margin or high < -self.margin

        least = max(count, MIN_STRICT_EPISODES) if units == "episodes" else count
        choices = [each for each in _ROUND_COUNTS if each >= least]
        position = bisect.bisect_left(choices, True, key=decides)
        if position < len(choices):
            return f"About {choices[position]:,} {units} a side would decide."
        return f"B - A is so close to that limit that more {units} will not decide. Raise --margin."

    def _gate_on_success(self, command: str) -> str:
        return f"To gate on that: {text.cell(command)} --fail-if-worse --metric success"


def _gains(
    samples: TwoSamples, metric: Metric, level: float, scale: float = 1
) -> tuple[float, float] | None:
    """The least and the most by which B may be better."""
    bounds = samples.bounds(level, scale)
    if bounds is None:
        return None
    low, high = sorted(metric.sign * bound for bound in bounds)
    return low, high


def _names(names: list[str]) -> str:
    return listing(map(text.cell, names), 5)
