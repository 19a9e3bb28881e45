"""Changes the action of one step, to see when the env responds, and whom it pays."""

import copy
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rllib_tools.analysis.difference import find
from rllib_tools.analysis.probes.acting import first_response, is_repeatable
from rllib_tools.analysis.probes.bench import Bench, Change, Play
from rllib_tools.analysis.probes.reporting import Report
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.stacking import as_float
from rllib_tools.support import masks
from rllib_tools.support.policies import Space

_NUM_TRIALS, _ENOUGH, _MAX_AGENTS = 24, 6, 2
_OBSERVATION, _REWARD = 1, 2


class _Trial(NamedTuple):
    """Two episodes whose actions differ only at the step `at`."""

    at: int
    plays: tuple[Play, Play]
    episodes: list[Episode]

    def delay(self, field: int) -> int | None:
        step = first_response(*self.plays, slice(field, field + 1))
        return None if step is None else step - self.at


def change_one_step(bench: Bench, report: Report) -> None:
    if not is_repeatable(bench):
        report.say("delay", obstacle="The env does not repeat an episode, so none can be varied.")
        return
    if bench.is_multi_agent:
        for agent in list(bench.action_spaces)[:_MAX_AGENTS]:
            _follow_the_rewards(report, agent, list(_trials(bench, agent)))
        report.say("delay", obstacle="It takes an env with one agent.")
        return
    later = _trials(bench, None)
    trials = list(itertools.islice(later, _ENOUGH))
    if any(each.delay(_OBSERVATION) != 0 for each in trials):
        trials += later
    _time_the_observation(bench, report, trials)
    _look_for_free_pay(report, [*trials, *later])


def _trials(bench: Bench, agent: Any) -> Iterator[_Trial]:
    space = copy.deepcopy(bench.action_spaces[agent])
    space.seed(0)
    for seed in range(_NUM_TRIALS):
        at = 1 + seed % 6
        plays = Play(seed, max_steps=at + 3), Play(seed, max_steps=at + 3)
        plays[1].change = _once(at, agent, space)
        yield _Trial(at, plays, list(map(bench.play, plays)))


def _once(at: int, actor: Any, space: Space) -> Change:
    def change(step: int, agent: Any, action: Any, choices: Any) -> Any:
        others = (space.sample() for _ in range(20 * (step == at and agent == actor)))
        usable = (e for e in others if masks.permits(space, choices, e) and find(0, "", e, action))
        return next(usable, action)

    return change


def _time_the_observation(bench: Bench, report: Report, trials: list[_Trial]) -> None:
    answered = [each for each in trials if each.delay(_OBSERVATION) is not None]
    delay = min((each.delay(_OBSERVATION) or 0 for each in answered), default=0)
    if not delay or len(answered) < _ENOUGH:
        report.say("delay")
        return
    firsts = [each.plays[0].answers for each in answered]
    report.say(
        "delay",
        episodes=answered[0].episodes,
        step=answered[0].at,
        delay=delay,
        num_trials=len(answered),
        repeats_the_reset=not any(find(0, "", own[0][0], own[1][_OBSERVATION]) for own in firsts),
        pays_at_once=any(_pays_by_the_state(bench, at) for at in range(1, _ENOUGH)),
    )


def _pays_by_the_state(bench: Bench, at: int) -> bool:
    """Whether one change of the action pays differently by the seed. A mere cost does not."""
    gains = []
    for seed in range(_ENOUGH):
        space = copy.deepcopy(bench.action_spaces[None])
        space.seed(at)
        plays = [Play(seed, max_steps=at, action_seed=at) for _ in range(2)]
        plays[1].change = _once(at, None, space)
        if all(bench.play(each).length == at for each in plays):
            one, other = (as_float(each.answers[at][_REWARD]) for each in plays)
            gains.append(other - one)
    return not np.allclose(gains, gains[:1], rtol=1e-3, atol=1e-5)


def _look_for_free_pay(report: Report, trials: list[_Trial]) -> None:
    """A penalty for an action that cannot be carried out is usual. A gain is not."""
    if sum(each.delay(_OBSERVATION) == 0 for each in trials) < _ENOUGH:
        return
    for trial in trials:
        if trial.delay(_OBSERVATION) is None and trial.delay(_REWARD) == 0:
            rewards = [as_float(play.answers[trial.at][_REWARD]) for play in trial.plays]
            if min(rewards) >= 0:
                report.say("paid", episodes=trial.episodes, step=trial.at, rewards=rewards)
                return


def _follow_the_rewards(report: Report, agent: Any, trials: list[_Trial]) -> None:
    """Says so if an agent's action changes the reward of another, and never its own."""
    paid = [
        (trial, other)
        for trial in trials
        for one, two in zip(*(play.answers[1:] for play in trial.plays), strict=False)
        for other in one[_REWARD]
        if find(0, "", one[_REWARD][other], two[_REWARD].get(other))
    ]
    is_crossed = all(other != agent for _, other in paid)
    if is_crossed and len({id(trial) for trial, _ in paid}) >= 2 * _ENOUGH:
        trial, other = paid[0]
        if not report.has_said("agents"):
            found = {"rule": "crossed", "agent": repr(agent), "other": repr(other)}
            report.say("agents", episodes=trial.episodes, step=trial.at, **found)
