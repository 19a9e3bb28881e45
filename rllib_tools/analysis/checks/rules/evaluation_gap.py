"""Evaluation is far below training, and how the two differ."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rllib_tools.analysis import statistics
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding, Pointer, Unknown
from rllib_tools.analysis.text import brief
from rllib_tools.episodes.codec.record import SUMMARY
from rllib_tools.episodes.reading.entry import Entry

RANK = 160

_GREEDY = "takes greedy actions"


class _Score(NamedTuple):
    """A mean return, with its standard error if that is known and else 0."""

    mean: float
    error: float
    pointer: Pointer


def check(evidence: Evidence) -> Iterator[Finding]:
    """Sets the latest evaluation beside training at that time, or beside the sampling policy."""
    has_two_scales = _has_unscaled_rewards(evidence)
    if evidence.checkpoint is not None:
        training_return = None if has_two_scales else evidence.checkpoint.training_return
        yield from _of_checkpoint(evidence, training_return)
        return
    if has_two_scales:
        raise Unknown("NormalizeReward scales training's returns, and not the evaluation's.")
    for module, curve in evidence.curves().items():
        score = _latest(evidence, module)
        iteration = score.pointer.iteration or 0
        stage = next((each for each in curve.stages if each.last >= iteration), curve.stages[-1])
        training = _Score(stage.mean, stage.error, score.pointer)
        # Without its episodes, the evaluation is taken to scatter as ten of training's do.
        score = score._replace(error=score.error if evidence.entries else stage.spread / 10**0.5)
        if _is_far_below(score, training):
            yield _finding(evidence, score, training, "training", _differences(evidence), module)


def _has_unscaled_rewards(evidence: Evidence) -> bool:
    if evidence.evaluated is None or not evidence.entries:
        return False
    latest = evidence.evaluated.index.load_one(evidence.entries[-1], SUMMARY)
    return "unscaled_rewards" in (latest.normalisation or {})


def _of_checkpoint(evidence: Evidence, training_return: float | None) -> Iterator[Finding]:
    by_explore = {bool(own[0].explore): _score(evidence, own) for own in evidence.evaluations}
    greedy, sampled = by_explore[False], by_explore[True]
    if _is_far_below(greedy, sampled):
        yield _finding(evidence, greedy, sampled, "sampled actions", [_GREEDY], None)
    elif training_return is not None:
        training = _Score(training_return, sampled.error, sampled.pointer)
        if _is_far_below(sampled, training):
            differences = [each for each in _differences(evidence) if each != _GREEDY]
            yield _finding(evidence, sampled, training, "training", differences, None)


def _is_far_below(score: _Score, other: _Score) -> bool:
    error = math.hypot(score.error, other.error)
    return score.mean < other.mean and statistics.is_far_from(score.mean, other.mean, error)


def _latest(evidence: Evidence, module: str | None) -> _Score:
    if evidence.entries:
        return _score(evidence, evidence.evaluations[-1], module)
    _, at, values = column = evidence.iterations.column(f"evaluation/{evidence.curve(module).name}")
    if not len(values):
        raise Unknown("The run has not evaluated. Set evaluation_interval, or use watch(config).")
    # RLlib repeats an evaluation in the results until the next one.
    interval = evidence.settings.get("evaluation_interval")
    iteration = int(at[-1])
    if isinstance(interval, int) and interval > 0:
        iteration -= iteration % interval
    return _Score(float(values[-1]), 0, evidence.at_result(column.key, iteration))


def _score(evidence: Evidence, entries: list[Entry], module: str | None = None) -> _Score:
    returns = np.array([_return_of(entry, module) for entry in entries])
    error = float(returns.std()) / len(returns) ** 0.5
    worst = entries[int(returns.argmin())]
    return _Score(statistics.mean(returns), error, evidence.at_episode(worst))


def _return_of(entry: Entry, module: str | None) -> float:
    if module is None:
        return float(entry.episode_return)
    return sum(agent.episode_return for agent in entry.agents or () if agent.module == module)


def _differences(evidence: Evidence) -> list[str]:
    """What `evaluation_config` changes of the env or the actions. Its values may be secrets."""
    settings, found = evidence.settings, []
    for name, value in settings.parameters.items():
        key = name.removeprefix("evaluation_config/")
        is_of_env = key == "env" or key.startswith("env_config/")
        if key != name and is_of_env and value != settings.get(key):
            found.append(f"has another {key}")
    explores = settings.get("evaluation_config/explore")
    if evidence.entries:
        explores = evidence.entries[-1].explore
    if explores is False and settings.get("explore") is not False:
        found.append(_GREEDY)
    return found


def _finding(
    evidence: Evidence,
    score: _Score,
    other: _Score,
    others_name: str,
    differences: list[str],
    module: str | None,
) -> Finding:
    how = "No difference of its config is known."
    advice = "Check that the env and its wrappers are built alike for both."
    if differences:
        how = f"The evaluation {' and '.join(differences)}."
    if _GREEDY in differences:
        advice = (
            'Try evaluation_config={"explore": True}. A policy that has learnt little needs its '
            "randomness, and so do some that have learnt. If the gap stays, look for a callback "
            "or a global variable that changes only training's envs."
        )
    if any(each != _GREEDY for each in differences):
        advice = "Evaluate once with training's env. If the gap closes, train on both."
    return Finding(
        level="note",
        subject=others_name,
        text=f"Evaluation scores far less than {others_name}.",
        measured=f"Iteration {score.pointer.iteration}: a return of {brief(score.mean)} against "
        f"{brief(other.mean)}. {how}",
        advice=advice,
        figures={"evaluation": score.mean, "against": other.mean, "differences": differences},
        evidence=score.pointer,
        module=module,
    )
