"""What a comparison finds. The text, the JSON and the page are all made from these."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from rllib_tools.analysis.query.metrics import Metric
from rllib_tools.analysis.statistics import LEVEL, Interval, TwoSamples, nan_as_lowest
from rllib_tools.analysis.text import as_json

# The last is for what only restates the return, which is in the JSON and not in the text.
Section = Literal["outcome", "behaviour", "policy", "restated"]
SECTIONS: tuple[Section, ...] = ("outcome", "behaviour", "policy", "restated")

_EXIT_STATUS = {"not worse": 0, "worse": 1, "cannot tell": 2}


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["not worse", "worse", "cannot tell"]
    reason: str

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUS[self.outcome]


@dataclass(frozen=True)
class Contrast:
    """The mean of one quantity on each side.

    Attributes:
        difference, interval: B minus A. The interval is at `level`.
        all_equal: The difference has no spread, so unless it is of shares, it has no interval.
        clear_sign: 1 if B is clearly higher, -1 if it is clearly lower, and else 0.
    """

    a: float
    b: float
    difference: float
    interval: Interval
    level: float
    all_equal: bool
    clear_sign: int

    @classmethod
    def of(cls, samples: TwoSamples, level: float = LEVEL) -> "Contrast":
        a, b = samples.means
        interval = samples.interval(level)
        return cls(a, b, b - a, interval, level, samples.all_equal, samples.clear_sign(level))


@dataclass(frozen=True)
class SideSummary:
    """One side's name and size. `episodes` counts only those that entered the figures."""

    name: str
    trial: str
    iteration: int | None
    episodes: int
    runs: int
    return_mean: float


@dataclass(frozen=True)
class SetupDifference:
    """A way in which the sides differ apart from their weights."""

    kind: str
    text: str


@dataclass(frozen=True)
class OverRuns:
    interval: Interval
    probability_b_beats_a: float
    probability_interval: Interval
    too_few: bool


@dataclass(frozen=True)
class DipFacts:
    """How the largest fall was found. `not_finite_at` lists iterations without a finite mean."""

    fall: float
    p_value: float | None
    within_noise: bool | None
    num_evaluations: int
    num_not_finite: int
    not_finite_at: tuple[int, ...]


@dataclass(frozen=True)
class Example:
    """The episode and the step that show a change best."""

    side: str
    seed: int | None
    step: int
    episode_id: str | None
    other_episode_id: str | None
    command: str


@dataclass(frozen=True)
class Change(Contrast):
    """A statistic of a series in which the sides clearly differ.

    Attributes:
        value: For a series of categories, the one that is counted.
        together_with: Other series that moved with it.
    """

    section: Section
    series: str
    statistic: str
    value: str | float | None
    together_with: tuple[str, ...]
    example: Example


@dataclass(frozen=True)
class RewardTerm(Contrast):
    """What one of the infos that add up to the reward paid in an episode."""

    series: str


@dataclass(frozen=True)
class LearnerMove:
    """A quantity of the learner that moved far more in one iteration than it usually does."""

    name: str
    module: str
    iteration: int
    before: float
    after: float


@dataclass(frozen=True)
class Pair:
    """The two episodes of one start. `a`, `b`, `difference` and `worse` are by the metric."""

    seed: int | None
    episode_id_a: str | None
    episode_id_b: str | None
    a: float
    b: float
    return_a: float
    return_b: float
    difference: float
    worse: bool
    has_actions: bool
    parts_at_step: int | None
    parts_in: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class _InWords:
    """Prints as `compare` does, also as the last line of a notebook's cell."""

    describe: Callable[[Any], str]

    def __repr__(self) -> str:
        return self.describe(self)


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(_InWords):
    """Two evaluations, or two groups of runs, side by side.

    Attributes:
        scores: The metric on each side, with an interval at `level`.
        samples, success_samples: The values behind `scores` and `success`, which the gate judges.
        is_share: Each episode's metric is 0 or 1.
        is_one_checkpoint: Both sides have the same weights, so their envs are what is compared.
        num_left_out: The episodes that have no partner.
        num_without_metric: The episodes that are left out since they have no value of the metric.
        picked_by: The option that left only some episodes of each evaluation, if one did.
        changes: In the order of `SECTIONS`. None if they were not sought.
        restores: The iterations to which training went back between the two.
        command: The command that compares these two sides by their return.
        export_command: The command that saves B's episodes of the seeds that got worse, if any did.
    """

    a: SideSummary
    b: SideSummary
    player: str | None
    metric: Metric
    scores: Contrast
    samples: TwoSamples = field(repr=False, compare=False)
    is_share: bool
    level: float
    returns: Contrast
    success: Contrast | None
    success_samples: TwoSamples | None = field(repr=False, compare=False)
    setup_differences: tuple[SetupDifference, ...]
    is_one_checkpoint: bool
    paired: bool
    num_left_out: int
    num_without_metric: int
    picked_by: str | None
    over_runs: OverRuns | None
    pairs: tuple[Pair, ...]
    command: str
    export_command: str | None
    changes: tuple[Change, ...] | None = None
    num_more_changes: int = 0
    reward_terms: tuple[RewardTerm, ...] = ()
    learner: tuple[LearnerMove, ...] = ()
    restores: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    dip: DipFacts | None = None
    verdict: Verdict | None = None

    @property
    def worse_pairs(self) -> list[Pair]:
        worse = (pair for pair in self.pairs if pair.worse)
        return sorted(worse, key=lambda pair: nan_as_lowest(self.metric.sign * pair.difference))

    @property
    def success_fell(self) -> bool:
        return self.success is not None and self.success.clear_sign < 0

    def to_dict(self) -> dict[str, Any]:
        """What `compare --json` prints."""
        own = {"samples", "success_samples", "scores", "metric", "is_share"}
        own |= {"is_one_checkpoint", "command", "describe"}
        data = {name: as_json(value) for name, value in vars(self).items() if name not in own}
        worse_seeds = [pair.seed for pair in self.pairs if pair.worse]
        return {
            **data,
            "metric": {**self.metric.to_dict(self.is_share), **as_json(self.scores)},
            "difference": self.scores.difference,
            "interval_over_episodes": None if self.over_runs else as_json(self.scores.interval),
            "worse_seeds": [seed for seed in worse_seeds if seed is not None],
        }


@dataclass(frozen=True, repr=False)
class ComparisonByCondition(_InWords):
    """Two checkpoints under each condition of `evaluate --vary`.

    Attributes:
        unmatched: The labels of the evaluations that only one side has.
    """

    a: str
    b: str
    conditions: dict[str, Comparison]
    unmatched: tuple[str, ...]
    verdict: Verdict | None = None

    def to_dict(self) -> dict[str, Any]:
        """What `compare --json` prints."""
        return {
            "conditions": [
                {"condition": name, **each.to_dict()} for name, each in self.conditions.items()
            ],
            "unmatched": list(self.unmatched),
            "verdict": as_json(self.verdict),
        }


@dataclass(frozen=True, repr=False)
class NoDip:
    """The answer of `--dip` where there is no fall to look at."""

    text: str
    verdict: None = None

    def __repr__(self) -> str:
        return self.text

    def to_dict(self) -> None:
        """`compare --json` prints null."""
