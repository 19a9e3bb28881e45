"""Makes a runner take an episode's recorded actions, up to the step at which the policy takes over.

The policy runs at those steps too, so its connectors and its recurrent state see all that they
would have seen. Only its action is replaced.
"""

import copy
from collections.abc import Callable, Mapping
from typing import Any

from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core import Columns
from ray.rllib.utils.spaces import space_utils

from rllib_tools.analysis.difference import find
from rllib_tools.capture.tap import Tap
from rllib_tools.compat.patches import Batch
from rllib_tools.episodes.convert.rllib_episode import module_scale
from rllib_tools.episodes.episode import Episode


class ReplayActions(ConnectorV2):
    """A connector that puts recorded actions in the place of the module's. It stands last.

    An assignment's index is the step at which the policy takes over. `same_spaces` says whether
    the module's actions are of the env's space, but for their scale.
    """

    def __init__(self, tap: Tap, episode: Episode, *, same_spaces: bool) -> None:
        super().__init__()
        self._tap = tap
        self._episode = episode
        self._same_spaces = same_spaces

    def __call__(self, *, batch: Batch, **kwargs: Any) -> Batch:
        recorded = self._recorded_by_env()
        if not recorded:
            return batch
        is_multi_agent = self._episode.agents is not None
        split: Callable[[Any], list[Any]] = list if is_multi_agent else space_utils.unbatch
        of_module = split(batch[Columns.ACTIONS])
        for_env = split(batch.get(Columns.ACTIONS_FOR_ENV, batch[Columns.ACTIONS]))
        for env, action in recorded.items():
            if is_multi_agent:
                of_module[env] = self._of_agents(action, of_module[env], for_env[env])
            else:
                of_module[env] = self._on_module_scale(action, of_module[env], for_env[env], None)
            for_env[env] = copy.deepcopy(action)
        join: Callable[[list[Any]], Any] = list if is_multi_agent else space_utils.batch
        return {**batch, Columns.ACTIONS: join(of_module), Columns.ACTIONS_FOR_ENV: join(for_env)}

    def _recorded_by_env(self) -> dict[int, Any]:
        """The recorded action for each sub-env that has yet to reach its step."""
        found = {}
        for slot in self._tap.attach().slots:
            if slot.assignment is None or slot.recording is None:
                continue
            if slot.recording.length < slot.assignment.index:
                found[slot.index] = self._episode.actions[slot.recording.length]
        return found

    def _of_agents(
        self, recorded: Mapping[Any, Any], of_module: Mapping[Any, Any], for_env: Mapping[Any, Any]
    ) -> dict[Any, Any]:
        actions = dict(of_module)
        for agent in recorded.keys() & of_module.keys():
            own = recorded[agent], of_module[agent], for_env[agent]
            actions[agent] = self._on_module_scale(*own, str(agent))
        return actions

    def _on_module_scale(
        self, recorded: Any, of_module: Any, for_env: Any, agent: str | None
    ) -> Any:
        """The module's action that gives the recorded one, which connectors see as the previous."""
        # Clipping cannot be undone, so where the module agrees with the record, its own is exact.
        if not self._same_spaces or find(0, "action", recorded, for_env) is None:
            return of_module
        if not self._tap.runner.config.normalize_actions:
            return copy.deepcopy(recorded)
        space = self._tap.attach().slots[0].facts.spaces["action"]
        return module_scale(recorded, space if agent is None else space[agent])
