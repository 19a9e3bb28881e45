"""The modules on a runner, whether it plays one agent or several."""

import copy
from typing import cast

from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.core.rl_module.rl_module import RLModule

from rllib_tools.compat.types import Runner


def modules_of(runner: Runner) -> dict[str, RLModule]:
    """A runner's modules, by id."""
    if isinstance(runner.module, MultiRLModule):
        return dict(runner.module.items())
    return {DEFAULT_MODULE_ID: cast(RLModule, runner.module)}


def seed_action_spaces(runner: Runner, seed: int) -> None:
    """Seeds each module's action space, from which RLlib's `RandomRLModule` draws its actions."""
    first = seed + 1000 * (runner.worker_index or 0)
    for offset, (_, module) in enumerate(sorted(modules_of(runner).items())):
        if module.action_space is not None:
            # A copy, since the env or training's module may draw from the same space.
            module.action_space = copy.deepcopy(module.action_space)
            module.action_space.seed(first + offset)
