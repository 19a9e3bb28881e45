"""Builds an env and plays it, within a budget, and says where it is in case it never returns."""

import contextlib
import faulthandler
import math
import os
import signal
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rllib_tools.analysis.probes import randomness
from rllib_tools.analysis.replay.envs import Recipe
from rllib_tools.episodes import normalisation
from rllib_tools.episodes.codec.fingerprint import env_digest, fingerprint
from rllib_tools.episodes.episode import Episode, with_fields
from rllib_tools.episodes.incidents import error_of, has_nan, is_finite_reward
from rllib_tools.episodes.recording import (
    EVERYTHING,
    MultiAgentRecording,
    Recording,
    StepResult,
    weight,
)
from rllib_tools.episodes.snapshot import snapshot
from rllib_tools.episodes.spaces import describe_space
from rllib_tools.support import envs, masks
from rllib_tools.support.forms import misfit
from rllib_tools.support.policies import RANDOM, Actor, Baseline, Space

# As `evaluate` has it, so that scores can be set side by side.
FIRST_SEED = 1_000_000
MAX_STEPS = 10_000
# Experiments that compare two episodes look only at so many steps.
COMPARED_STEPS = 300
SECONDS_TO_BUILD, SECONDS_TO_ANSWER = 120, 10
_MAX_BYTES = 2**24
_OF_RESET = ("observation", "info")
# It gets the step, an agent, the policy's action and the mask, and returns the action to take.
Change = Callable[[int, Any, Any, list[np.ndarray] | None], Any]


class OutOfTimeError(Exception):
    """An experiment has used up its share of the time."""


class OneInstanceError(Exception):
    """The env could not be built a second time. The text is its error."""


class ForbiddenError(Exception):
    """The mask forbids the action of a constant policy."""


class MisfitError(Exception):
    """The env returned what RLlib cannot take. `episode` has the steps before that, if any."""

    episode: Episode | None = None


@dataclass
class Play:
    """One episode to play. `answers` gets what the env returned, as it returned it."""

    seed: int | None
    policy: str = RANDOM
    max_steps: int = COMPARED_STEPS
    action_seed: int | None = None  # by default `seed`
    pin: int | None = 0  # seeds all other generators in reach, unless it is None
    change: Change | None = None
    after_step: Callable[[], object] = lambda: None
    answers: list[Any] = field(default_factory=list)


class Bench:
    """One env under test, in a process of its own, which ends if a call does not return."""

    def __init__(self, name: str, recipe: Recipe, place: Any, trace: Any) -> None:
        """`place` is an array on disk for the seed and the step, and `trace` an open file."""
        self.name, self.recipe, self._place, self._trace = name, recipe, place, trace
        self.deadline, self.num_steps, self.seconds_in_steps = math.inf, 0, 0.0
        self.announce: Callable[[Play], object] = lambda play: None
        self._slowest, self._armed_at = 0.0, -math.inf
        self._agents: dict[Any, Any] | None = None
        self.env = self._build()
        agents = envs.agents_of(self.env)
        inner = self.env.unwrapped
        self.action_spaces: dict[Any, Space] = {None: self.env.action_space}
        self.observation_spaces: dict[Any, Space] = {None: self.env.observation_space}
        if agents is not None:
            self._agents = {}
            self.action_spaces = {agent: inner.get_action_space(agent) for agent in agents}
            self.observation_spaces = {a: inner.get_observation_space(a) for a in agents}
        self._shared = {
            "env_id": name,
            "env_digest": env_digest(name, recipe.env_config),
            "runner": 1,
            "normalisation": normalisation.hold(self.env),
            "spaces": {
                "observation": self._described(self.observation_spaces),
                "action": self._described(self.action_spaces),
            },
        }

    @property
    def is_multi_agent(self) -> bool:
        return self._agents is not None

    def by_agent(self, value: Any) -> Mapping[Any, Any]:
        """What the env gave, by agent. A single agent's id is None."""
        return value if self.is_multi_agent else {None: value}

    @contextlib.contextmanager
    def new_env(self, runner: int = 1) -> Iterator[Any]:
        """Another instance, which has played nothing."""
        try:
            env = self._build(runner)
        except ValueError as error:
            raise OneInstanceError(repr(error.__cause__ or error)) from None
        normalisation.hold(env)
        try:
            yield env
        finally:
            with contextlib.suppress(Exception):
                env.close()

    def play(self, play: Play, env: Any = None) -> Episode:
        """The episode as a record. An exception or a NaN ends it, as an incident."""
        if time.monotonic() > self.deadline:
            raise OutOfTimeError
        env = self.env if env is None else env
        if play.pin is not None:
            randomness.pin(env, play.pin)
        self.announce(play)
        recording, fields = self._steps(env, play)
        wrong: MisfitError | None = fields.pop("misfit", None)
        if recording is None:
            episode = Episode(seed=play.seed, actions=[], rewards=[], agents=self._agents)
        else:
            episode = recording.finish()
        for agent, own in (episode.agents or {}).items():
            own["module"] = self._module_of(agent)
        fields |= {"episode_id": str(uuid.uuid4()), "explore": play.policy == RANDOM}
        episode = with_fields(episode, baseline=play.policy, **self._shared, **fields)
        if wrong is not None:
            wrong.episode = episode if recording else None
            raise wrong
        return episode

    def _steps(self, env: Any, play: Play) -> tuple[Recording | None, dict[str, Any]]:
        actor = Actor(Baseline.of(play.policy), self.action_spaces)
        actor.reset((play.seed or 0) if play.action_seed is None else play.action_seed)
        recording, taken = None, None
        try:
            self._before_call(0)
            observation, info = self._checked(env.reset(seed=play.seed), _OF_RESET)
            kind = MultiAgentRecording if self.is_multi_agent else Recording
            recording = kind(EVERYTHING, play.seed, observation, info, capped=False)
            play.answers.append(snapshot((observation, info)))
            start = {"start_digest": f"start-{fingerprint(snapshot(observation))}"}
            limit = min(play.max_steps, max(50, _MAX_BYTES // weight(snapshot(observation))))
            left: set[Any] = set()
            for step in range(1, limit + 1):
                seen = {a: o for a, o in self.by_agent(observation).items() if a not in left}
                actions = self._choose(play, step, actor, seen, self.by_agent(info))
                action = actions if self.is_multi_agent else actions[None]
                taken = snapshot(action)
                result = self._step(env, step, action)
                recording.act(taken)
                play.answers.append(snapshot((taken, *result)))
                has_ended = recording.add(result)
                play.after_step()
                observation, info = result.observation, result.info
                if has_nan(observation) or not is_finite_reward(result.reward):
                    return recording, {**start, "incident": "non_finite"}
                if has_ended or time.monotonic() > self.deadline:
                    break
                for flags in (result.terminated, result.truncated):
                    left.update(agent for agent, flag in self.by_agent(flags).items() if flag)
        except ForbiddenError:
            raise
        except MisfitError as error:
            return recording, {"misfit": error}
        except (Exception, SystemExit) as error:
            method = "reset" if recording is None else "step"
            described = error_of(error, method) | ({"action": taken} if recording else {})
            return recording, {"incident": "exception", "error": described}
        return recording, start

    def _choose(
        self, play: Play, step: int, actor: Actor, seen: dict[Any, Any], infos: Any
    ) -> dict[Any, Any]:
        seen = {agent: each for agent, each in seen.items() if agent in self.action_spaces}
        actions = actor.act(step, seen, {}, infos)
        for agent in seen if play.change or play.policy != RANDOM else ():
            space = self.action_spaces[agent]
            choices = masks.allowed(space, seen[agent], infos.get(agent))
            if not masks.permits(space, choices, actions[agent]):
                raise ForbiddenError
            if play.change is not None:
                actions[agent] = play.change(step, agent, actions[agent], choices)
        return actions

    def _step(self, env: Any, step: int, action: Any) -> StepResult:
        started = self._before_call(step)
        answer = env.step(action)
        took = time.monotonic() - started
        self._slowest = max(self._slowest, took)
        self.num_steps, self.seconds_in_steps = self.num_steps + 1, self.seconds_in_steps + took
        result = StepResult(*self._checked(answer, StepResult._fields))
        for reward in self.by_agent(result.reward).values():
            if np.size(reward) != 1:
                raise MisfitError(f"The reward must be one number, not {reward!r:.80}")
        return result

    def _checked(self, answer: Any, names: tuple[str, ...]) -> Any:
        """Raises unless `reset` or `step` returned these values, with observations that fit."""
        if not isinstance(answer, tuple | list) or len(answer) != len(names):
            raise MisfitError(f"It must return ({', '.join(names)}), not {answer!r:.80}")
        if self.is_multi_agent and not all(isinstance(each, Mapping) for each in answer):
            raise MisfitError(f"It must return dicts by agent, not {answer!r:.80}")
        for agent, own in self.by_agent(answer[0]).items():
            name = "The observation" if agent is None else f"The observation of {agent!r}"
            if wrong := misfit(self.observation_spaces.get(agent), own, name):
                raise MisfitError(wrong)
        return answer

    def _before_call(self, step: int) -> float:
        self._place[:] = step, self.num_steps
        now = time.monotonic()
        if not self.num_steps:  # the first calls may load or compile something
            self.allow(60)
            self._armed_at = -math.inf
        elif now - self._armed_at > 0.5:
            self.allow(max(SECONDS_TO_ANSWER, 100 * self._slowest))
        return now

    def allow(self, seconds: float) -> None:
        """Ends the process after this long, unless it is called again. That needs no GIL."""
        faulthandler.dump_traceback_later(seconds, exit=True, file=self._trace)
        self._armed_at = time.monotonic()

    def _build(self, runner: int = 1) -> Any:
        self._place[0] = -1
        self.allow(SECONDS_TO_BUILD)
        env = self.recipe.build(
            Episode(length=0, runner=runner, source="train", agents=self._agents)
        )
        self._armed_at = -math.inf
        return env

    def _module_of(self, agent: Any) -> str:
        """Agents with the same spaces are judged together, under the first one's name."""
        spaces = self.observation_spaces, self.action_spaces
        alike = (a for a in spaces[0] if all(own[a] == own.get(agent) for own in spaces))
        return str(next(alike, agent))

    def _described(self, spaces: dict[Any, Space]) -> dict[str, Any]:
        if self.is_multi_agent:
            return {str(agent): describe_space(space) for agent, space in spaces.items()}
        return describe_space(spaces[None])


def in_a_fork(work: Callable[[], str]) -> str:
    """The result of some work in a copy of this process. It is empty if that failed."""
    if not hasattr(os, "fork"):
        return ""
    reading, writing = os.pipe()
    if not os.fork():
        try:
            signal.alarm(SECONDS_TO_BUILD)
            os.write(writing, work().encode())
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        return pipe.read()
