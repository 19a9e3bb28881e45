"""How often `check --env` names a bug that was written without sight of it, and errs elsewhere.

Give "bugs" or "others", or some names, to run only those.
"""

import os
import re
import sys
import tempfile
import time

from benchmarks.causes import findings_of
from benchmarks.zoo.blind.env_bugs import ENV_BUGS

# What a finding must say to count as naming the bug.
CAUSES = {
    "paid_for_unclipped_action": r"is paid for an action that changes nothing",
    "action_not_centred": r"\[action_without_effect",
    "integer_observation": r"\[constant_observation|integer",
    "cost_as_reward": r"\bsign\b",
    "machines_numbered_from_one": r"\[action_without_effect",
    "observation_sorted": r"sorted",
    "initial_state_mutated": r"\[state_leaks",
    "zero_over_zero": r"\[not_finite",
    "orders_never_arrive": r"\[action_without_effect|\[constant_observation",
    "continuous_action_truncated": r"\[action_without_effect",
    "goal_missing_from_observation": r"always equal",
    "one_sided_shaping": r"going in circles",
    "rewards_crossed": r"\[agents_contract",
    "one_observation_for_all": r"same observation",
    "last_reward_dropped": r"\[agents_contract",
}
MUJOCO = "Reacher Pusher InvertedPendulum HalfCheetah Hopper Swimmer Walker2d Ant Humanoid"
OTHERS = [
    *("CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1", "Acrobot-v1"),
    *("Blackjack-v1", "FrozenLake-v1", "CliffWalking-v1", "Taxi-v3"),
    *("LunarLander-v3", "BipedalWalker-v3"),
    *(f"{name}-v5" for name in MUJOCO.split()),
    *(f"minigrid:MiniGrid-{name}-v0" for name in ("Empty-5x5", "DoorKey-5x5", "LavaGapS5")),
    *(f"highway_env:{name}-v0" for name in ("highway-fast", "parking")),
    *(f"mpe2.{name}:parallel_env" for name in ("simple_spread_v4", "simple_speaker_listener_v4")),
    *(f"pettingzoo.classic.{name}:env" for name in ("tictactoe_v3", "connect_four_v3", "rps_v2")),
]


def checked(name, env):
    started = time.monotonic()
    findings = findings_of(None, env=env)
    seconds = time.monotonic() - started
    listed = [(re.search(r" \[([a-z_]+)[],]", each)[1], each[0] == "p") for each in findings]
    shown = ", ".join(check.upper() if is_problem else check for check, is_problem in listed)
    print(f"  {name:46} {seconds:5.1f} s  {shown}", flush=True)
    return findings, seconds


def problems_in(findings):
    return [each for each in findings if each.startswith("problem")]


def score_bugs(bugs):
    missed, alarms, notes, times = [], 0, 0, []
    for bug in bugs:
        findings, seconds = checked(bug.name, bug.faulty)
        times.append(seconds)
        if not any(re.search(CAUSES[bug.name], each) for each in findings[:3]):
            missed.append(bug.name)
        findings, _ = checked(f"{bug.name}-twin", bug.twin)
        alarms, notes = alarms + bool(problems_in(findings)), notes + len(findings)
    print(f"Named: {len(bugs) - len(missed)} of {len(bugs)}. Missed: {', '.join(missed)}")
    print(f"Under 10 s: {sum(each < 10 for each in times)}. The slowest took {max(times):.1f} s")
    print(f"Twins with a problem: {alarms}. Findings in all twins: {notes}")


def main(only=()):
    bugs = [each for each in ENV_BUGS if not only or {"bugs", each.name} & set(only)]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if bugs:
            score_bugs(bugs)
        for name in (each for each in OTHERS if not only or {"others", each} & set(only)):
            for problem in problems_in(checked(name, name)[0]):
                print(f"    {problem}")


if __name__ == "__main__":
    main(sys.argv[1:])
