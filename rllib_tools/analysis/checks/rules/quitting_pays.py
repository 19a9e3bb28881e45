"""Episodes that end early in failure earn more than those that go on."""

from collections.abc import Iterator

import numpy as np

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.evidence.sample import Trajectory
from rllib_tools.analysis.checks.result import Finding, Unknown, level_of
from rllib_tools.analysis.statistics import TwoSamples
from rllib_tools.analysis.text import brief
from rllib_tools.support.policies import RANDOM

RANK = 48
MIN_EPISODES = 3
# Simple policies reach a goal more rarely than this.
COMMON = 0.25


def check(evidence: Evidence) -> Iterator[Finding]:
    """Goes by the baselines' episodes. It is a problem only if the env says which have failed."""
    evidence.require_probe("speed")
    if any(entry.agents for entry in evidence.entries):
        raise Unknown("It takes an env with one agent.")
    episodes = [each for each in evidence.sample if len(each.rewards)]
    yield from _dawdling(evidence, episodes)
    succeeded = [each for each in episodes if each.entry.success]
    longest = max((each.entry.length for each in episodes), default=0)
    ended = [e for e in episodes if e.entry.ending == "terminated" and not e.entry.success]
    early = [each for each in ended if each.entry.length <= longest / 2]
    is_flagged = any(each.entry.success is not None for each in episodes)
    others = succeeded if len(succeeded) >= MIN_EPISODES else []
    if not others:
        others = [e for e in episodes if e.entry.length > longest / 2 and not e.entry.success]
        # Without a flag, an end that pays, or that is rare, is taken for the goal.
        early = [each for each in early if is_flagged or each.rewards[-1] <= 0]
    if len(early) < max(MIN_EPISODES, 0 if is_flagged else COMMON * len(episodes)):
        return
    if others and not others[0].entry.success and succeeded:
        others += succeeded
    quitting, going_on = (
        np.array([e.entry.episode_return for e in own]) for own in (early, others)
    )
    # Where some that go on earn more, there is a way to do better than to quit.
    if len(others) < MIN_EPISODES or np.median(quitting) <= going_on.max():
        return
    have_succeeded = all(each.entry.success for each in others)
    rivals = "succeed" if have_succeeded else "go on"
    best = early[int(quitting.argmax())].entry
    yield Finding(
        level=level_of(have_succeeded),
        text=f"Episodes that {'fail' if is_flagged else 'end'} early earn more than those that "
        f"{rivals}, so the agent is paid to give up.",
        measured=f"{len(early)} that ended by step {longest // 2} earn {brief(quitting.mean())}, "
        f"and {len(others)} that {rivals} earn {brief(going_on.mean())}.",
        advice=("Charge" if is_flagged else "Unless that end is the goal, charge")
        + " more for failing than all the steps that it saves would cost.",
        figures={"quitting": float(quitting.mean()), "going_on": float(going_on.mean())},
        evidence=evidence.at_episode(best, "reward/step", best.length),
    )


def _dawdling(evidence: Evidence, episodes: list[Trajectory]) -> Iterator[Finding]:
    """The opposite: episodes that run out of time earn more than those that reach the goal.

    Without a flag, the goal is an end that pays more than any step before it.
    """
    is_flagged = any(each.entry.success is not None for each in episodes)
    usual = max((each.rewards[:-1].max(initial=0) for each in episodes), default=0)
    ended = [each for each in episodes if each.entry.ending == "terminated"]
    arrived = [e for e in ended if (e.entry.success if is_flagged else e.rewards[-1] > usual)]
    late = [e for e in episodes if e.entry.ending == "truncated" and not e.entry.success]
    late = [each for each in late if each.entry.baseline == RANDOM]
    returns = [np.array([e.entry.episode_return for e in own]) for own in (arrived, late)]
    if (
        min(map(len, returns)) >= MIN_EPISODES
        and TwoSamples(returns[0], returns[1], False).clear_sign(0.99) > 0
    ):
        yield Finding(
            level=level_of(is_flagged),
            subject="dawdling",
            text="Episodes that never reach the goal earn more than those that do, so the agent is "
            "paid for going in circles.",
            measured=f"{len(late)} that ran out of time earn {brief(returns[1].mean())}, and "
            f"{len(arrived)} that reached it earn {brief(returns[0].mean())}.",
            advice="Charge for a step back what a step forward pays, or pay more for the goal.",
            figures={"dawdling": float(returns[1].mean()), "arriving": float(returns[0].mean())},
            evidence=evidence.at_episode(late[0].entry, "reward/step"),
        )
