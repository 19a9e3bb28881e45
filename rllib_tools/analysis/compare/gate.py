"""Decides whether B is worse than A, for `compare --fail-if-worse`."""

import bisect
import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from rllib_tools.analysis import text
from rllib_tools.analysis.compare.result import Comparison, ComparisonByCondition, Verdict
from rllib_tools.analysis.query.metrics import RETURN, SUCCESS, Metric
from rllib_tools.analysis.statistics import LEVEL, TwoSamples
from rllib_tools.support.arguments import listing

# The gravest first.
OUTCOMES = ("worse", "cannot tell", "not worse")
# With fewer, the spread of skewed returns is too uncertain to go by.
MIN_COUNT = 10
# With fewer, a policy that fails in one episode of ten passes too often: none was sampled.
MIN_TO_PASS = 30
MIN_TO_PASS_STRICT = 50
# A fall is large from this many of A's standard deviations, which is Cohen's large effect.
LARGE_IN_DEVIATIONS = 0.8
# Where A hardly varies, it is large from this part of A's mean, or for a share from ten points.
LARGE_PART_OF_MEAN = 0.01
LARGE_SHARE = 0.1
# The numbers with two significant digits, up to a million.
_ROUND_COUNTS = [digits * 10**power for power in range(5) for digits in range(10, 100)]
# With any of these, a difference or its interval says nothing about the weights.
_UNFAIR = ("env", "explore", "cut", "missing", "metric")
_ONE_CONFIG = "To play both on one config, give `evaluate` --env-config."
_ONE_EPISODE = (
    "All seeds give one episode, which is no sample. If the env is meant to be so, gate on that "
    "episode with `evaluate --require`."
)


@dataclass(frozen=True)
class Gate:
    """The rule that turns a comparison into a verdict. B passes only if a fall is ruled out."""

    # By how much B may be worse, in the metric's unit. With None, any clear fall is worse, and B
    # passes if a large fall is ruled out.
    margin: float | None = None
    strict: bool = False  # takes more episodes to pass, and makes the margin 0 unless one is given
    judges_success: bool = False  # where the env reports it, and as with no margin

    def judge(self, result: Comparison) -> Comparison:
        return dataclasses.replace(result, verdict=self._verdict(result))

    def judge_each(self, result: ComparisonByCondition) -> ComparisonByCondition:
        judged = {name: self.judge(each) for name, each in result.conditions.items()}
        verdicts = {name: each.verdict for name, each in judged.items() if each.verdict}
        outcome = min((each.outcome for each in verdicts.values()), key=OUTCOMES.index)
        names = [name for name, verdict in verdicts.items() if verdict.outcome == outcome]
        if outcome != "not worse":
            reason = f"Under {text.cell(names[0])}: {verdicts[names[0]].reason}"
            if names[1:]:
                reason += f" The verdict is the same under {_names(names[1:])}."
        elif result.unmatched:
            outcome = "cannot tell"
            reason = f"The other side was not played as {_names(list(result.unmatched))} was."
        else:
            reason = " ".join(f"Under {text.cell(n)}: {verdicts[n].reason}" for n in names[:3])
            if names[3:]:
                reason += f" B also passes under {_names(names[3:])}."
        return dataclasses.replace(result, conditions=judged, verdict=Verdict(outcome, reason))

    def outcome(self, samples: TwoSamples, level: float = LEVEL) -> str:
        return self._test(samples, RETURN, level, None).outcome

    def _test(
        self, samples: TwoSamples, metric: Metric, level: float, num_episodes: int | None
    ) -> "_Test":
        margin = 0.0 if self.strict and self.margin is None else self.margin
        return _Test(samples, metric, level, margin, self.strict, num_episodes)

    def _verdict(self, result: Comparison) -> Verdict:
        if (self.margin or 0) >= 1 and text.is_percentage(result.metric.text, result.is_share):
            raise ValueError(
                f"{result.metric.text} is a share of episodes, so any B would pass --margin "
                f"{self.margin:g}. For 5 points, give --margin 0.05."
            )
        obstacle = _obstacle(result)
        if obstacle is not None:
            return Verdict("cannot tell", obstacle)
        num_episodes = min(result.a.episodes, result.b.episodes) if result.over_runs else None
        tests = [self._test(result.samples, result.metric, result.level, num_episodes)]
        if self.judges_success and result.success_samples is not None:
            tests.append(Gate()._test(result.success_samples, SUCCESS, result.level, num_episodes))
        verdicts = [test.verdict() for test in tests]
        outcome = min((each.outcome for each in verdicts), key=OUTCOMES.index)
        reasons = dict.fromkeys(each.reason for each in verdicts if each.outcome == outcome)
        return Verdict(outcome, " ".join(reasons))


@dataclass(frozen=True)
class _Test:
    """The test of one metric, with the options of `Gate`."""

    samples: TwoSamples
    metric: Metric
    level: float
    margin: float | None
    strict: bool
    num_episodes: int | None  # if each value is of a whole run, the episodes of the side with fewer

    @property
    def outcome(self) -> str:
        return self._outcome(self._count) or "cannot tell"

    def verdict(self) -> Verdict:
        if not np.isfinite([*self.samples.a, *self.samples.b]).all():
            what = "returns" if self.metric.is_return else f"values of {self._name}"
            return Verdict("cannot tell", f"Some {what} are not finite.")
        outcome = self.outcome
        if outcome == "worse":
            verb = "rose" if self.metric.lower_is_better else "fell"
            subjects = {"return": "The return", "success": "Success"}
            subject = subjects.get(self.metric.text, self._name)
            move = f"{subject} {verb} by {self._amount(abs(self.samples.difference))}"
            limit = f"the margin of {self._amount(self.margin)}" if self.margin else "noise"
            return Verdict("worse", f"{move}, which is clearly more than {limit}.")
        if outcome == "not worse":
            return Verdict("not worse", f"The {self._units} rule out {self._limit}.")
        return Verdict("cannot tell", f"{self._doubt()} {self._what_would_decide()}".strip())

    def _outcome(self, count: int) -> str | None:
        """What this many values a side would show, if they were like those at hand."""
        if count < MIN_COUNT:
            return None
        scale = count / self._count
        least_gain, most_gain = gains = self._gains(scale)
        if most_gain < -(self.margin or 0):
            return "worse"
        needed = MIN_COUNT if least_gain > 0 else MIN_TO_PASS
        if self.strict:
            needed = MIN_TO_PASS_STRICT
        num_episodes = count if self.num_episodes is None else self.num_episodes * scale
        return "not worse" if self._is_within(gains) and num_episodes >= needed else None

    def _gains(self, scale: float) -> tuple[float, float]:
        """The least and the most by which B may be better, given `scale` times as many values."""
        bounds = self.samples.bounds(self.level, scale) or (-math.inf, math.inf)
        least, most = sorted(self.metric.sign * bound for bound in bounds)
        return least, most

    def _is_within(self, gains: tuple[float, float]) -> bool:
        is_unchanged = gains == (0, 0) and not self.strict
        return gains[0] > -self._large or is_unchanged

    def _doubt(self) -> str:
        if self._count < MIN_COUNT:
            return f"It takes {MIN_COUNT} {self._units} a side, and one has {self._count}."
        if self._is_within(self._gains(1)):
            return f"{self._count} {self._units} a side are too few for a rare failure to show."
        return f"The {self._units} do not rule out {self._limit}."

    def _what_would_decide(self) -> str:
        if self._count < 2:
            return ""
        choices = [each for each in _ROUND_COUNTS if each > self._count]
        position = bisect.bisect_left(choices, True, key=lambda n: self._outcome(n) is not None)
        if position < len(choices):
            return f"About {choices[position]:,} {self._units} a side would decide."
        return f"B - A is so close to the limit that more {self._units} will not decide."

    @property
    def _large(self) -> float:
        """The smallest fall that B must be shown not to have."""
        if self.margin is not None:
            return self.margin
        # Not B's spread: a B that crashes now and then would widen its own margin.
        a = self.samples.a
        is_share = self.samples.is_share or self.samples.is_rate or self.metric == SUCCESS
        least = LARGE_SHARE if is_share else LARGE_PART_OF_MEAN * abs(float(a.mean()))
        return max(least, LARGE_IN_DEVIATIONS * float(a.std(ddof=1)))

    @property
    def _limit(self) -> str:
        move = "rise" if self.metric.lower_is_better else "fall"
        if not self._large:
            return f"any {move} of {self._name}"
        limit = f"a {move} of {self._name} by {self._amount(self._large)}"
        return limit if self.margin is not None else f"{limit}, which counts as large here"

    @property
    def _count(self) -> int:
        return min(len(self.samples.a), len(self.samples.b))

    @property
    def _units(self) -> str:
        return "episodes" if self.num_episodes is None else "runs"

    @property
    def _name(self) -> str:
        return "the return" if self.metric.text == "return" else text.cell(self.metric.text)

    def _amount(self, number: float) -> str:
        if text.is_percentage(self.metric.text, self.samples.is_share):
            return f"{text.rounded(100 * number)} points"
        return text.rounded(number)


def _obstacle(result: Comparison) -> str | None:
    """Why the sides are no fair samples of two policies, if they are not."""
    if result.picked_by is not None:
        return (
            f"The episodes picked by {text.cell(result.picked_by)} are no sample of either "
            "policy. To gate on a condition, give it as --metric or --cost."
        )
    differences = {each.kind: text.cell(each.text) for each in reversed(result.setup_differences)}
    for kind in _UNFAIR:
        if kind in differences:
            return differences[kind]
    # With one checkpoint on both sides, the two configs are what is compared.
    if "env_digest" in differences and not result.is_one_checkpoint:
        return f"{differences['env_digest']} {_ONE_CONFIG}"
    if "copies" in differences and result.a.episodes == result.b.episodes == 1:
        return _ONE_EPISODE
    if result.num_without_metric:
        return (
            f"{text.episodes_that(result.num_without_metric, 'has', 'have')} no "
            f"{text.cell(result.metric.text)}. "
            "Gate on something that each has, such as a condition."
        )
    return None


def _names(names: list[str]) -> str:
    return listing(map(text.cell, names), 5)
