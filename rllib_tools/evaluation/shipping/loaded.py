"""`load_policy`, which gives a checkpoint's whole policy to the user's own loop."""

import contextlib
import copy
import random
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import tree
from gymnasium import spaces
from ray.rllib.core import Columns
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.spaces.space_utils import unbatch

from rllib_tools.episodes.incidents import is_finite, is_finite_reward
from rllib_tools.episodes.normalisation import Moments, Statistics
from rllib_tools.evaluation.checkpoints import verifying
from rllib_tools.evaluation.checkpoints.checkpoint import load_checkpoint
from rllib_tools.evaluation.checkpoints.finding import find_checkpoint
from rllib_tools.evaluation.policy import connectors
from rllib_tools.evaluation.policy.generators import Generators
from rllib_tools.evaluation.shipping.parts import Parts, normaliser_of, parts_of, scale_of
from rllib_tools.support import arguments
from rllib_tools.support.forms import misfit
from rllib_tools.support.paths import Readable

# Connectors can look back over so many steps. An endless episode holds no more than twice that.
_KEPT_STEPS = 512
# Stands for a reward that was not given, and shows if a connector hands it to the module.
_UNKNOWN = np.nan


def load_policy(
    path: Readable, explore: bool = False, seed: int | None = None, *, normalise: bool | None = None
) -> "Policy":
    """Loads a checkpoint's policy, so that it acts as `evaluate` plays it.

    It has the connectors and their state, recurrent state, masks and the scaling of actions. No Ray
    cluster starts, and no env is built. A checkpoint is a pickle, so loading it runs code.

    Args:
        path: A checkpoint, best/, or a trial's folder for its latest checkpoint.
        explore: Samples actions. Otherwise they are greedy.
        seed: Makes the sampled actions repeatable. Global generators are left alone.
        normalise: Whether to apply the statistics of training's `NormalizeObservation`, if it had
            one. By default they are, and the checkpoint is refused if another wrapper may have
            changed the result. True says that none did. With False, you apply
            `policy.normalisation` yourself.
    """
    arguments.flag("explore", explore)
    if normalise is not None:
        arguments.flag("normalise", normalise)
    if seed is not None:
        arguments.whole_number("seed", seed, least=0)
    parts = parts_of(load_checkpoint(find_checkpoint(path)))
    fix = "Give normalise=False, and wrap your env as in training, with `policy.normalisation`."
    if normalise is None:
        fix = f"If the observations stay as they are, give normalise=True. Otherwise: {fix}"
    moments = None if normalise is False else normaliser_of(parts, fix, is_last=bool(normalise))
    return Policy(parts, moments, explore, seed)


class Policy:
    """A checkpoint's policy, which plays one episode at a time. `load_policy` returns it.

    Attributes:
        normalisation: The `mean` and `var` of each `NormalizeObservation` of training's env,
            outermost first, under "env" or "vector". It is empty if there was none.
    """

    def __init__(self, parts: Parts, moments: Moments | None, explore: bool, seed: int | None):
        self.normalisation: Statistics = parts.checkpoint.normalisation
        self._parts, self._moments, self._explore = parts, moments, explore
        self._is_multi_agent = parts.config.is_multi_agent
        self._pipelines = copy.deepcopy(dict(parts.pipelines))
        self._seeds = np.random.default_rng(seed)
        self._generators = Generators()
        with self._generators.in_use():
            own = int(self._seeds.integers(2**31))
            random.seed(own), np.random.seed(own), torch.manual_seed(own)  # noqa: NPY002
        self.reset()

    def reset(self) -> None:
        """Forgets the episode so far. Call it before each episode's first observation."""
        self._episode: Any = None
        self._latest: dict[str, Any] = {}
        self._lacks_reward = False
        if connectors.may_drift(self._parts.states):
            connectors.set_states(self._pipelines, self._parts.states)

    def copy(self) -> "Policy":
        """Another policy with the same weights in memory, for an episode at the same time."""
        return Policy(self._parts, self._moments, self._explore, int(self._seeds.integers(2**31)))

    def act(self, observation: Any, reward: Any = None) -> Any:
        """Returns the action, as the env takes it. Call it once for each step, in order.

        Args:
            observation: As the env gives it. With several agents, a dict of those that are to act.
            reward: What the last action earned. With several agents, a dict by agent. Only a policy
                that sees its rewards needs it.
        """
        if reward is not None and not is_finite_reward(reward):
            raise ValueError(f"Give what the last action earned as a number, not {reward!r:.60}.")
        self._lacks_reward |= reward is None and self._episode is not None
        if self._is_multi_agent:
            self._add_step_of_agents(self._checked_by_agent(observation), reward)
        else:
            self._add_step(self._checked(None, observation), _UNKNOWN if reward is None else reward)
        if len(self._episode) > _KEPT_STEPS:
            self._episode = self._episode.cut(len_lookback_buffer=_KEPT_STEPS)
        with (
            torch.no_grad(),
            self._generators.in_use() if self._explore else contextlib.nullcontext(),
        ):
            outputs = self._forward()
        actions = outputs.pop(Columns.ACTIONS, [{}])
        for_env = outputs.pop(Columns.ACTIONS_FOR_ENV, actions)
        first: Any = (lambda each: each[0]) if self._is_multi_agent else (lambda e: unbatch(e)[0])
        self._latest = {name: column[0] for name, column in outputs.items()}
        self._action = first(actions)
        return copy.deepcopy(first(for_env))

    def _forward(self) -> dict[str, Any]:
        module, (before, after) = self._parts.module, self._pipelines.values()
        given = {"rl_module": module, "episodes": [self._episode], "explore": self._explore}
        given["shared_data"] = {"vector_env_episodes_map": {}}
        batch = before(batch={}, **given)
        if not batch:
            return {}
        tensors = filter(torch.is_tensor, tree.flatten(batch) if self._lacks_reward else ())
        if any(each.isnan().any() for each in tensors):
            raise ValueError(
                "This policy sees its rewards. Call reset(), and then act(observation, reward)."
            )
        if self._explore:
            batch = module.forward_exploration(batch, t=self._parts.checkpoint.env_steps)
        else:
            batch = module.forward_inference(batch)
        return dict(after(batch=batch, **given))

    def _add_step(self, observation: Any, reward: Any) -> None:
        if self._episode is None:
            self._episode = SingleAgentEpisode(
                observation_space=self._parts.observation_spaces[None],
                action_space=self._parts.action_spaces[None],
            )
            self._episode.add_env_reset(observation, {})
        else:
            outputs = {"extra_model_outputs": self._latest}
            self._episode.add_env_step(observation, self._action, np.float64(reward), {}, **outputs)

    def _add_step_of_agents(self, observations: dict[Any, Any], rewards: Any) -> None:
        parts: Any = self._parts
        if self._episode is None:
            self._episode = MultiAgentEpisode(
                observation_space=parts.observation_spaces,
                action_space=parts.action_spaces,
                agent_to_module_mapping_fn=parts.config.policy_mapping_fn,
            )
            self._episode.add_env_reset(observations=observations, infos={})
        else:
            if rewards is None:
                rewards = dict.fromkeys(self._action, _UNKNOWN)
            self._check_agents("rewards", rewards or {})
            outputs = {
                agent: {name: own[agent] for name, own in self._latest.items() if agent in own}
                for agent in self._action
            }
            paid = {**dict.fromkeys(self._action, 0.0), **(rewards or {})}
            self._episode.add_env_step(
                observations, self._action, paid, extra_model_outputs=outputs
            )
        acting = set(map(self._episode.module_for, observations))
        verifying.refuse_unstored(parts.checkpoint, acting & parts.unstored)

    def _check_agents(self, name: str, given: Any) -> None:
        known = self._parts.observation_spaces
        if not isinstance(given, Mapping) or not given.keys() <= known.keys():
            raise ValueError(
                f"Give the {name} as a dict by agent, with keys among {list(known)}, not "
                f"{given!r:.80}."
            )

    def _checked_by_agent(self, observations: Any) -> dict[Any, Any]:
        self._check_agents("observations", observations)
        return {agent: self._checked(agent, own) for agent, own in observations.items()}

    def _checked(self, agent: Any, observation: Any) -> Any:
        name = "observation" if agent is None else f"observation of {agent!r}"
        space, moments = self._parts.observation_spaces[agent], self._moments
        if wrong := misfit(space, observation, name):
            raise ValueError(f"The {wrong}.")
        if moments is not None:
            observation = (np.asarray(observation, float) - moments["mean"]) / scale_of(moments)
        return _in_space(space, observation, name)


def _in_space(space: Any, value: Any, name: str) -> Any:
    """A copy in the space's types. Bounds of a Box are not checked, since envs overshoot them."""
    if isinstance(space, spaces.Dict):
        return {key: _in_space(own, value[key], f"{name}/{key}") for key, own in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_in_space(own, value[i], f"{name}/{i}") for i, own in enumerate(space))
    if space.shape is None:
        return copy.deepcopy(value)
    with np.errstate(all="ignore"):
        cast = np.array(value).astype(space.dtype)
    if not is_finite(cast):
        at = np.argwhere(~np.isfinite(cast))[0].tolist()
        raise ValueError(f"The {name} is NaN or infinite, at {at}.")
    is_exact = cast.dtype.kind == "f" or (cast == value).all()
    if not is_exact or not (isinstance(space, spaces.Box) or space.contains(cast)):
        raise ValueError(f"The {name} must be in {space}, and is {value!r:.80}.")
    return cast[()]
