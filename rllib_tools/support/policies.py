"""Policies that are no checkpoint: a random one, a constant one, or the user's own."""

import copy
import inspect
import json
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_tools.support import imports, masks

Space = spaces.Space[Any]
RANDOM, CONSTANT = "random", "constant:"
_FORMS = (
    "Give random, constant:ACTION, a function of the observation, or a class or object with "
    "reset() and act(observation)."
)


def is_policy_name(text: object) -> bool:
    """Whether this is one of the forms that `--policy` takes."""
    return text == RANDOM or str(text).startswith(CONSTANT) or imports.is_import_path(text)


@dataclass(frozen=True)
class Baseline:
    """A policy by its name, and the side that it plays. With neither side it plays all agents.

    `given` is RANDOM, the text of a constant, or the user's function, class or object.
    """

    name: str
    given: Any
    agent: str | None = None
    module: str | None = None

    @classmethod
    def of(cls, policy: Any, agent: object = None, module: str | None = None) -> "Baseline":
        """Imports a `module:name`. Raises ValueError for anything that is no policy."""
        side = None if agent is None else str(agent), module
        if isinstance(policy, str) and policy.startswith(CONSTANT):
            _constant_in(policy)
        if isinstance(policy, str) and not is_policy_name(policy):
            raise ValueError(f"{policy!r} is no policy. Give random, constant:0 or module:name.")
        if isinstance(policy, str) and (policy == RANDOM or policy.startswith(CONSTANT)):
            return cls(policy, policy, *side)
        given = imports.load(policy) if isinstance(policy, str) else policy
        if not hasattr(given, "act") and (isinstance(given, type) or not callable(given)):
            raise ValueError(f"{policy!r:.80} is no policy. {_FORMS}")
        name = getattr(given, "__name__", type(given).__name__).strip("<>")
        return cls(policy if isinstance(policy, str) else name, given, *side)

    @property
    def label(self) -> str:
        """Names the side too, since the other side's score is the checkpoint's."""
        side = self.agent or self.module
        return self.name if side is None else f"{self.name} as {side}"

    def plays(self, agent: Hashable, module: str | None) -> bool:
        return self.agent in (None, str(agent)) and self.module in (None, module)


def _constant_in(text: str) -> Any:
    try:
        return json.loads(text.removeprefix(CONSTANT))
    except ValueError:
        raise ValueError(
            f"Write the action of {text!r} as JSON, as in constant:0 or 'constant:[0.5,1]'."
        ) from None


class Actor:
    """Asks a baseline for its actions. All is by agent here, and a single agent's id is None."""

    def __init__(self, baseline: Baseline, action_spaces: Mapping[Any, Space]) -> None:
        self._name, self._policy = baseline.name, baseline.given
        # Copies, since the env may draw from its own.
        self._spaces = {agent: copy.deepcopy(space) for agent, space in action_spaces.items()}
        if isinstance(self._policy, type):
            self._policy = self._call("when it was built with no arguments", self._policy)
        self._act = getattr(self._policy, "act", self._policy)
        self._takes_reward = hasattr(self._policy, "act") and (
            "reward" in inspect.signature(self._act).parameters
        )
        self._seed, self._step = 0, 0

    def reset(self, seed: int) -> None:
        """Starts an episode. The random policy gets another stream than this seed gives an env."""
        self._seed, self._step = seed, 0
        seeds = np.random.SeedSequence(seed, spawn_key=[1]).generate_state(len(self._spaces))
        for agent, own in zip(sorted(self._spaces, key=str), seeds.tolist(), strict=True):
            self._spaces[agent].seed(own)
        if hasattr(self._policy, "reset"):
            self._call(f"in reset(), with seed {seed}", self._policy.reset)

    def act(
        self, step: int, observations: Mapping[Any, Any], rewards: Mapping[Any, Any], infos: Any
    ) -> dict[Any, Any]:
        """The action of each of these agents. `step` is the number of the step that they take."""
        if self._policy == RANDOM:
            return {a: self._draw(a, seen, infos.get(a)) for a, seen in observations.items()}
        place = f"with seed {self._seed}, at step {step}"
        if isinstance(self._policy, str):
            given = dict.fromkeys(observations, _constant_in(self._policy))
        else:
            given = self._ask(place, observations, rewards)
        actions = {}
        for agent in observations:
            space = self._spaces[agent]
            try:
                actions[agent] = as_action(space, given[agent])
            except (ValueError, TypeError, KeyError):
                whose = "" if agent is None else f" for the agent {agent!r}"
                raise ValueError(
                    f"The policy {self._name} gave {given[agent]!r:.80}{whose} {place}, which is "
                    f"not in the action space {space}."
                ) from None
        return actions

    def _ask(self, place: str, observations: Mapping[Any, Any], rewards: Any) -> Any:
        is_single = None in observations
        more = {"reward": rewards.get(None, 0.0) if is_single else rewards}
        seen = observations[None] if is_single else dict(observations)
        if not is_single:
            place += ", given a dict by agent"
        given = self._call(place, self._act, seen, **(more if self._takes_reward else {}))
        if not is_single and not (isinstance(given, Mapping) and given.keys() >= seen.keys()):
            raise ValueError(
                f"The policy {self._name} gave {given!r:.80} {place}. Return a dict with an action "
                f"for each of {list(seen)}."
            )
        return {None: given} if is_single else given

    def _draw(self, agent: Hashable, observation: object, info: object) -> Any:
        space: Any = self._spaces[agent]
        choices = masks.allowed(space, observation, info)
        if choices is None:
            return space.sample()
        drawn = [space.np_random.choice(np.flatnonzero(own | ~own.any())) for own in choices]
        return as_action(space, np.reshape(drawn, space.shape) + space.start)

    def _call(self, place: str, function: Any, *arguments: object, **more: object) -> Any:
        try:
            return function(*arguments, **more)
        except Exception as error:
            raise ValueError(f"The policy {self._name} raised {error!r:.200} {place}.") from error


def as_action(space: Space, given: Any) -> Any:
    """A value in the types of its space. One number fills an array. Raises if it is not in it."""
    if isinstance(space, spaces.Dict):
        parts = given if isinstance(given, Mapping) else dict.fromkeys(space, given)
        return {key: as_action(part, parts[key]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        items = given if np.iterable(given) else [given] * len(space)
        return tuple(as_action(part, each) for part, each in zip(space, items, strict=True))
    action = given
    if space.shape is not None and space.dtype is not None:
        values = np.asarray(given.detach() if hasattr(given, "detach") else given)
        if values.dtype.kind not in "biuf":
            raise TypeError(given)
        shaped = values.reshape(space.shape) if values.ndim else np.full(space.shape, values)
        with np.errstate(invalid="ignore"):
            action = shaped.astype(space.dtype)
        if action.dtype.kind != "f" and (action != shaped).any():
            raise ValueError(given)
        action = action[()] if isinstance(space, spaces.Discrete) else action
    if not space.contains(action):
        raise ValueError(given)
    return action
