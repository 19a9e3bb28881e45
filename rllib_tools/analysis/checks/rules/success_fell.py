"""The return rose while success fell."""

import math
from collections.abc import Iterator

import numpy as np

from rllib_tools.analysis.checks.evidence.curve import NOISE, Stage
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding, Pointer, Unknown, level_of
from rllib_tools.analysis.text import brief
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.grouping import grouped

RANK = 50
MIN_FALL = 0.2


def check(evidence: Evidence) -> Iterator[Finding]:
    """Compares the most successful stage with the last, in training or else in the evaluations."""
    curve = evidence.curve()
    stages = [stage for stage in curve.stages if math.isfinite(stage.success)]
    pointer, source = None, "training"
    if len(stages) >= 2:
        pointer = evidence.at_result(evidence.iterations.key_of("rllib/success"), stages[-1].last)
    else:
        stages, source = _evaluation_stages(evidence), "evaluation"
    if len(stages) < 2:
        raise Unknown(
            "It needs success at two times. Have the env put `is_success` into its last info, "
            "and use watch(config)."
        )
    last = stages[-1]
    earlier = [stage for stage in stages if last.is_above(stage) and _has_fallen(stage, last)]
    if not earlier:
        return
    before = max(earlier, key=lambda stage: stage.success)
    gaps = _failures_earn_more(evidence)
    if gaps and min(gaps) <= 0:  # then the task has become harder, or the dip is passing
        return
    reason = (
        f" An episode that fails earns {brief(gaps[-1])} more than one that succeeds."
        if gaps
        else ""
    )
    yield Finding(
        level=level_of(gaps),
        text="The return rose while success fell"
        + (", since the reward pays more for failing." if gaps else "."),
        measured=f"From iteration {before.first} to {last.last}, the {source} return went from "
        f"{brief(before.mean)} to {brief(last.mean)}, and success from {before.success:.0%} to "
        f"{last.success:.0%}.{reason}",
        advice="Unless the task has changed, have an episode that succeeds earn more than one that "
        "fails.",
        figures={
            "return_before": before.mean,
            "return_after": last.mean,
            "success_before": before.success,
            "success_after": last.success,
        },
        evidence=pointer or Pointer(trial=evidence.trial, iteration=last.last),
        command=evidence.command("ls", "--episodes", "--best", "-n", "5"),
    )


def _failures_earn_more(evidence: Evidence) -> list[float]:
    """By how much, in each of the last three iterations that had both. A curriculum cancels out."""
    known = evidence.iterations
    gaps = known["episodes/failure_return_mean"] - known["episodes/success_return_mean"]
    found: list[float] = gaps[np.isfinite(gaps)].tolist()
    if not found and evidence.evaluated is not None and evidence.entries:
        success = evidence.evaluated.index.quick_success(evidence.entries)
        for own in evidence.evaluations if success else ():
            assert success is not None
            by_flag = grouped(own, success.values.get)
            if 0 in by_flag and 1 in by_flag:
                failed, succeeded = (
                    np.mean([e.episode_return for e in by_flag[f]]) for f in (0, 1)
                )
                found.append(float(failed - succeeded))
    return found[-3:]


def _evaluation_stages(evidence: Evidence) -> list[Stage]:
    """A checkpoint has none, since its two evaluations are of one time."""
    if evidence.checkpoint is not None or evidence.evaluated is None or not evidence.entries:
        return []
    success = evidence.evaluated.index.quick_success(evidence.entries)
    if success is None:
        return []
    return [_stage(own, success.of(own)) for own in evidence.evaluations if success.of(own)]


def _stage(entries: list[Entry], successes: list[float]) -> Stage:
    returns = np.array([entry.episode_return for entry in entries])
    iteration = entries[0].iteration or 0
    success = float(np.mean(successes))
    spread, highest = float(returns.std()), float(returns.max())
    count, mean = len(entries), float(returns.mean())
    return Stage(iteration, iteration, count, count, mean, spread, highest, success)


def _has_fallen(before: Stage, after: Stage) -> bool:
    sizes = [before.num_episodes, after.num_episodes]
    pooled = np.average([before.success, after.success], weights=sizes)
    error = np.sqrt(abs(pooled * (1 - pooled)) * (1 / sizes[0] + 1 / sizes[1]))
    return bool(before.success - after.success > max(MIN_FALL, NOISE * error))
