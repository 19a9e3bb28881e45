"""Verifies that a runner will play exactly the checkpoint's policy.

RLlib loads weights without a word about those that are absent or left over, so a module can be
partly random after loading went well.
"""

import contextlib
import dataclasses
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, cast

import numpy as np
import torch
import tree
from gymnasium import spaces
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.apis import TargetNetworkAPI
from ray.rllib.core.rl_module.rl_module import RLModule, RLModuleSpec
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode

from rllib_tools.compat.checkpoints import specs_of
from rllib_tools.compat.pickles import OtherPythonError
from rllib_tools.compat.types import Runner
from rllib_tools.episodes.episode import Episode
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint, other_ray
from rllib_tools.evaluation.policy import connectors
from rllib_tools.evaluation.policy.generators import Generators
from rllib_tools.evaluation.policy.policy_state import PolicyState, lacking_state, modules_of
from rllib_tools.runtime.weights import Weights
from rllib_tools.support.arguments import listing

# A mapping may draw lots, so it is asked this often which module plays an agent.
_NUM_DRAWS = 32
_MAX_KEYS = 6


def verify(checkpoint: Checkpoint, runner: Runner, policy: PolicyState) -> set[str]:
    """Raises ValueError unless the env fits, and each module that will act has its stored weights.

    Returns the modules of which nothing is stored, for `check_who_played`.
    """
    unstored = {
        name
        for name, module in modules_of(runner).items()
        if name not in checkpoint.weights and module.get_state()
    }
    with Generators().in_use():
        for agent, names in _modules_by_agent(runner).items():
            refuse_unstored(checkpoint, names & unstored)
            for name in sorted(names & checkpoint.weights.keys()):
                _check_spaces(checkpoint, runner, agent, name)
    _check_connectors(checkpoint, runner)
    problems = [*weight_problems(runner, checkpoint.weights), *_bad_statistics(policy)]
    lacking = lacking_state(runner, policy)
    refuse(checkpoint, [*problems, lacking] if lacking else problems)
    return unstored


def check_who_played(
    checkpoint: Checkpoint, episodes: Iterable[Episode], unstored: set[str]
) -> None:
    """Raises ValueError if a module without weights acted, which `verify` did not see coming."""
    for episode in episodes:
        played = {own["module"] for own in (episode.agents or {}).values() if own["length"]}
        refuse_unstored(checkpoint, played & unstored)


def refuse(checkpoint: Checkpoint, problems: list[str]) -> None:
    if problems:
        raise ValueError(f"Cannot play {checkpoint.folder or 'the env'}: {problems[0]}")


def weight_problems(runner: Runner, weights: Weights) -> list[str]:
    """Loads the weights into a runner's modules, and says which do not then hold exactly those."""
    problems = []
    with Generators().in_use():
        for name, module in modules_of(runner).items():
            problem = _problem_of(module, weights[name]) if name in weights else None
            if problem is not None:
                problems.append(f"the module {name!r} {problem}")
    return problems


def _problem_of(module: RLModule, state: Mapping[str, Any]) -> str | None:
    fix = "Its code has changed since training. Use the code that it was trained with."
    failure = None
    try:
        module.set_state(dict(state))
    except (RuntimeError, ValueError, KeyError) as error:
        failure = error
    stored, held = _arrays(state), _arrays(module.get_state())
    lacking = held.keys() - stored.keys()
    unused = stored.keys() - held.keys()
    if unused:
        unused -= _learners_keys(module)
    differing = {
        key
        for key in held.keys() & stored.keys()
        if not np.array_equal(held[key], stored[key], equal_nan=True)
    }
    found = []
    if lacking:
        found.append(f"has no stored weights for {_some(lacking)}")
    if unused:
        found.append(f"has no place for the stored {_some(unused)}")
    if differing and not found:
        found.append(f"does not take the stored {_some(differing)}")
    if failure is not None and not found:
        found.append(f"raises {failure!r} on its stored weights")
    if found:
        return f"{', and '.join(found)}. {fix}"

    broken = _not_finite(module, module.get_state(inference_only=True))
    if broken:
        return (
            f"has weights that are NaN or infinite: {_some(broken)}. Training had diverged by "
            "then, so give an earlier checkpoint."
        )
    return None


def _learners_keys(module: RLModule) -> set[str]:
    """The keys that this module has on a learner, where it has a critic and target networks."""
    full = dataclasses.replace(RLModuleSpec.from_module(module), inference_only=False).build()
    if isinstance(full, TargetNetworkAPI):
        full.make_target_networks()
    return set(_arrays(full.get_state()))


def broken_weights(checkpoint: Checkpoint) -> dict[str, list[str]]:
    """For each module that has any, the stored weights that no trained policy can have."""
    found = {}
    specs = specs_of(checkpoint.module_spec)
    for name, weights in checkpoint.weights.items():
        is_finite = all(np.isfinite(each).all() for each in _arrays(weights).values())
        if not is_finite and (broken := _not_finite(specs[name].build(), weights)):
            found[name] = sorted(broken)
    return found


def _not_finite(module: RLModule, state: Mapping[str, Any]) -> set[str]:
    """The keys with NaN or infinity. A buffer may be a mask that holds -inf on purpose."""
    buffers = dict(module.named_buffers()) if isinstance(module, torch.nn.Module) else {}
    return {
        key
        for key, values in _arrays(state).items()
        if np.isnan(values).any() or (key not in buffers and np.isinf(values).any())
    }


def _check_connectors(checkpoint: Checkpoint, runner: Runner) -> None:
    if not checkpoint.connector_paths or checkpoint.evaluation_overrides("connector"):
        return
    if _changed_connectors(checkpoint, runner):
        with contextlib.suppress(Exception):  # a callback may add one at the first episode
            runner.sample(num_timesteps=1, explore=False)
    changed = _changed_connectors(checkpoint, runner)
    if changed:
        problem = (
            f"its connectors differ from training's in {_some(path[-1] for path in changed)}. The "
            "code that builds them has changed since training, or a callback of the Algorithm "
            "changed them. Build them as training had them."
        )
        refuse(checkpoint, [problem])


def _changed_connectors(checkpoint: Checkpoint, runner: Runner) -> set[tuple[str, ...]]:
    pipelines = connectors.pipelines_of(runner)
    changed = set(checkpoint.connector_paths) ^ {path for path, _ in connectors.every(pipelines)}
    if other_ray(checkpoint.ray_version):  # which has other stateless connectors of its own
        with_state = (key.path for key in connectors.stateful(pipelines))
        changed &= {*checkpoint.rllibs_connectors, *with_state}
    return changed


def _bad_statistics(policy: PolicyState) -> Iterator[str]:
    by_name: list[tuple[str, Mapping[Any, Any]]] = [("NormalizeObservation", policy.normalisation)]
    for key, state in (policy.connectors or {}).items():
        if key.name == MeanStdFilter.__name__:
            running = {agent: own["running_stats"] for agent, own in state.items()}
            by_name.append((key.name, running))
    for name, statistics in by_name:
        if not all(np.isfinite(each).all() for each in _arrays(statistics).values()):
            yield (
                f"its {name} has statistics that are NaN or infinite, so the module would see "
                "no observation. Give a checkpoint from before the env returned such a value."
            )


def _arrays(state: Mapping[Any, Any]) -> dict[str, np.ndarray]:
    arrays = {}
    for path, leaf in tree.flatten_with_path(state):
        if isinstance(leaf, np.ndarray | np.number | float | int):
            arrays["/".join(map(str, path))] = np.asarray(leaf)
    return {key: array for key, array in arrays.items() if array.dtype.kind in "biuf"}


def _some(keys: Iterable[str]) -> str:
    return listing(sorted(keys), _MAX_KEYS)


def refuse_unstored(checkpoint: Checkpoint, names: set[str]) -> None:
    problems = [
        f"it holds no weights of the module {name!r}, which would play with random ones. RLlib "
        "saves only the learner's modules, so add a module with add_to_learners=True, and leave it "
        "out of policies_to_train."
        for name in sorted(names)
    ]
    refuse(checkpoint, problems)


def _modules_by_agent(runner: Runner) -> dict[Hashable, set[str]]:
    """The modules that the mapping gives each agent. A single agent has its module's name."""
    if not runner.config.is_multi_agent:
        return {DEFAULT_MODULE_ID: {DEFAULT_MODULE_ID}}
    agents: Any = cast(EnvRunner, runner).get_spaces()[INPUT_ENV_SINGLE_SPACES][0]
    mapping: Any = runner.config.policy_mapping_fn
    found: dict[Hashable, set[str]] = {agent: set() for agent in agents}
    for _ in range(_NUM_DRAWS):
        episode = MultiAgentEpisode()
        for agent, names in found.items():
            try:
                names.add(mapping(agent, episode))
            except OtherPythonError:
                raise
            except Exception:
                continue  # the mapping needs a real episode
    return found


def _check_spaces(checkpoint: Checkpoint, runner: Runner, agent: Hashable, name: str) -> None:
    """Raises ValueError if an agent's space is neither its module's, nor the one that training had.

    A connector can stand between a module's space and the env's, so either is enough.
    """
    spec = specs_of(checkpoint.module_spec)[name]
    runners_spaces = cast(EnvRunner, runner).get_spaces()
    for side, kind in enumerate(("observation", "action")):
        of_module = (spec.observation_space, spec.action_space)[side]
        if kind == "observation" and not checkpoint.weights[name]:
            continue  # a scripted module may not look
        now: Any = runners_spaces[INPUT_ENV_SINGLE_SPACES][side]
        before: Any = checkpoint.env_spaces[side] if checkpoint.env_spaces else None
        if not runner.config.is_multi_agent:
            given = runners_spaces[DEFAULT_MODULE_ID][side]
        elif before is not None and agent in before.spaces:
            # RLlib does not say what the connectors make of one agent's space.
            given, now, before = now[agent], now[agent], before[agent]
        else:
            continue
        fits_module = of_module is None or _layout(given) == _layout(of_module)
        is_as_before = before is not None and _layout(now) == _layout(before)
        if not fits_module and not is_as_before:
            raise ValueError(
                f"The env does not fit the checkpoint: its {kind} space gives {given}, and "
                f"{name} was trained on {of_module}. Check --env and --env-config."
            )


def _layout(space: object) -> object:
    """The properties of a space that decide a module's shape. Bounds are not among them."""
    if isinstance(space, spaces.Dict):
        return {key: _layout(part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_layout, space))
    if isinstance(space, spaces.Discrete):
        return f"{space.n} choices"
    if isinstance(space, spaces.MultiDiscrete):
        return f"{space.nvec.tolist()} choices"
    return getattr(space, "shape", None)
