"""Repeats episodes, to see what they depend on beside the seed and the actions."""

import contextlib
from dataclasses import replace
from typing import Any

from rllib_tools.analysis.difference import Difference, parting
from rllib_tools.analysis.probes import randomness
from rllib_tools.analysis.probes.bench import (
    FIRST_SEED,
    MAX_STEPS,
    SECONDS_TO_BUILD,
    Bench,
    Play,
    in_a_fork,
)
from rllib_tools.analysis.probes.reporting import Report
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.episode import Episode, with_fields
from rllib_tools.support.policies import RANDOM, Actor, Baseline

_NUM_SEEDS = 8
_NUM_EARLIER = 3


def difference(one: Episode, other: Episode) -> Difference | None:
    """Infos are left out, since they may hold clocks. So are the steps after a cut."""
    found = parting(with_fields(one, infos=None), with_fields(other, infos=None))
    is_cut = any(each.ending == "cut" and not each.incident for each in (one, other))
    return None if found is not None and found.field == "length" and is_cut else found


def _course(episode: Episode) -> str:
    return fingerprint([episode.observations, episode.rewards])


def _reference() -> Play:
    return Play(FIRST_SEED)


def follow_earlier_episodes(bench: Bench, report: Report) -> None:
    """Plays one seed on a new env, and again after other episodes, with all generators pinned."""
    worn, num_steps = bench.play(_reference()), bench.num_steps
    with bench.new_env() as env:
        first = bench.play(_reference(), env)
        for number in range(_NUM_EARLIER):
            earlier = Play(number, max_steps=MAX_STEPS // 4 if number else 7)
            bench.play(earlier, env)
            again = bench.play(_reference(), env)
            if found := difference(first, again):
                break
        else:
            # A store may take many episodes to run out, and the first instance has played those.
            if found := difference(first, worn):
                shown = {"cause": "worn", "num_steps": num_steps, **vars(found)}
                report.say("repeats", episodes=[first, worn], **shown)
            report.say("repeats")
            return
    # The same number of resets, and no steps. A curriculum or a cycle of data goes by those.
    with bench.new_env() as env:
        fresh = bench.play(_reference(), env)
    with bench.new_env() as env:
        for seed in [FIRST_SEED, 0] * (number + 1):
            bench.play(Play(seed, max_steps=0), env)
        counted = bench.play(_reference(), env)
    cause = "resets" if difference(again, counted) is None else "steps"
    if difference(first, fresh):
        cause = "shared" if _is_the_same_in_another_process(bench) else "unknown"
    report.say("repeats", episodes=[first, again], cause=cause, **vars(found))


def _is_the_same_in_another_process(bench: Bench) -> bool:
    """Two copies of this process have one state, so only noise can part their episodes."""

    def course() -> str:
        with bench.new_env() as env:
            return _course(bench.play(_reference(), env))

    def in_the_copy() -> str:
        # The timer's thread is not in a forked process, and setting it would wait for that.
        vars(bench).update(allow=lambda seconds: None)
        return course()

    bench.allow(2 * SECONDS_TO_BUILD)
    return in_a_fork(in_the_copy) == course()


def play_side_by_side(bench: Bench, report: Report) -> None:
    """Plays one seed alone, and again while another instance takes steps in between."""
    with bench.new_env() as env:
        alone = bench.play(_reference(), env)
    with bench.new_env() as env:
        if difference(alone, bench.play(_reference(), env)):
            return  # `follow_earlier_episodes` has told of that
    with bench.new_env() as env, bench.new_env() as other:
        actor = Actor(Baseline.of(RANDOM), bench.action_spaces)
        actor.reset(0)

        def step_other() -> None:
            with randomness.globals_kept(), contextlib.suppress(Exception):
                observation, info = other.reset(seed=1)
                actions = actor.act(1, bench.by_agent(observation), {}, bench.by_agent(info))
                other.step(actions if bench.is_multi_agent else actions[None])

        beside = bench.play(replace(_reference(), max_steps=20, after_step=step_other), env)
    if found := difference(alone, beside):
        report.say("repeats", episodes=[alone, beside], cause="beside", **vars(found))


def vary_the_seed(bench: Bench, report: Report) -> None:
    """Leaves the generators alone, as training does, and keeps the actions the same."""

    def play(seed: int | None, env: Any = None, pin: int | None = None) -> Episode:
        return bench.play(Play(seed, max_steps=30, action_seed=0, pin=pin), env)

    seeded = [play(seed) for seed in range(_NUM_SEEDS)]
    num_courses = len(set(map(_course, seeded)))
    if num_courses == 1:
        report.say("seeds", episodes=seeded[:2], cause="constant", reseeded=_reseeded(bench))
        return
    unseeded = [play(None) for _ in range(_NUM_SEEDS)]
    if num_courses >= _NUM_SEEDS - 2 and len(set(map(_course, unseeded))) == 1:
        report.say("seeds", episodes=unseeded[:2], cause="unseeded")
        return
    twice = [(one, play(one.seed)) for one in seeded[:4]]
    pair = next((each for each in twice if difference(*each)), None)
    if pair is None or difference(*(play(pair[0].seed, pin=0) for _ in range(2))):
        report.say("seeds")  # the seed decides, or state does
        return
    before = randomness.states_of(bench.env)
    play(0)
    after = randomness.states_of(bench.env)
    drawn = [name for name in before if before[name] != after.get(name)]
    with bench.new_env(runner=1) as one, bench.new_env(runner=2) as other:
        firsts = [
            [play(seed, env) for seed in seeds] for env, seeds in ((one, [1, 1]), (other, [2, 2]))
        ]
    if [*map(_course, firsts[0])] == [*map(_course, firsts[1])] and difference(*firsts[0]):
        report.say("seeds", episodes=[own[0] for own in firsts], cause="own seed", drawn=drawn)
    else:
        report.say("seeds", episodes=list(pair), cause="ignored", drawn=drawn)


def _reseeded(bench: Bench) -> list[str]:
    """The generators that `reset` puts into one state, whatever they had and whatever the seed."""
    states = []
    for seed in (1, 2):
        bench.play(Play(seed, max_steps=0, pin=seed))
        states.append(randomness.states_of(bench.env))
    return [name for name, state in states[0].items() if states[1].get(name) == state]
