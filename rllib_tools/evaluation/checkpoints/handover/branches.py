"""Plays branches: the recorded actions up to a step, and from there on the checkpoint's own."""

import copy
import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gymnasium import spaces
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import PrevActionsPrevRewards
from ray.rllib.core import COMPONENT_MODULE_TO_ENV_CONNECTOR, Columns
from ray.rllib.utils.spaces import space_utils

from rllib_tools.analysis.difference import find
from rllib_tools.capture import messages
from rllib_tools.capture.listener import IncidentListener, InfiniteObservations
from rllib_tools.capture.tap import Tap
from rllib_tools.compat.patches import Batch, extend_pipelines
from rllib_tools.compat.types import Runner
from rllib_tools.episodes.codec import record
from rllib_tools.episodes.codec.values import Encoder
from rllib_tools.episodes.convert import module_scale
from rllib_tools.episodes.episode import Episode, with_fields
from rllib_tools.episodes.recording import EVERYTHING
from rllib_tools.evaluation.checkpoints.recorded_starts import RecordedStart
from rllib_tools.evaluation.policy import connectors
from rllib_tools.evaluation.policy.policy_state import PolicyState, modules_of
from rllib_tools.evaluation.pools import on_runner
from rllib_tools.evaluation.pools.batch import EvaluationSpec, PlayedEpisodes
from rllib_tools.support.log import WarnOnce
from rllib_tools.support.quiet import logging_only


class _Incidents(IncidentListener):
    """Keeps a branch in which the env raises or gives a value that is not finite, and ends it."""

    def __init__(self, tap: Tap) -> None:
        self.spec = EVERYTHING
        self.new_judge = None
        self.infinity = InfiniteObservations(tap.listeners.warn)
        self.kept_ids = deque()
        self.by_step: dict[int | None, Episode] = {}
        self._tap = tap

    def on_incident(self, episode: Episode, is_new: bool) -> bool:
        self.by_step.setdefault(episode.index, episode)
        if self._tap.assigner is not None:
            self._tap.assigner.interrupt(f"a branch is an incident: {episode.incident}")
        return True


class BranchPlayer:
    """Plays branches of one episode on a runner in this process, and cuts them at `max_steps`."""

    def __init__(
        self,
        runner: Runner,
        policy: PolicyState,
        spec: EvaluationSpec,
        episode: Episode,
        max_steps: int,
    ) -> None:
        start = RecordedStart.of(episode)
        assert start is not None
        self._runner, self._spec, self._start, self._max_steps = runner, spec, start, max_steps
        self._warn = WarnOnce()
        self._batch_size = on_runner.prepare(runner, spec, policy).max_batch
        tap = Tap.of(runner)
        self._incidents = tap.listeners.incidents = _Incidents(tap)
        if episode.incident == "non_finite":
            tap.listeners.source = "train"  # only then does the tap look at the values
        self._replay = ReplayActions(tap, episode, same_spaces=_has_the_envs_actions(runner))

    def play(self, steps: list[int]) -> Iterator[tuple[int, Episode]]:
        for first in range(0, len(steps), self._batch_size):
            together = steps[first : first + self._batch_size]
            branches, problem = self._play_batch(together)
            for step in together:
                # One branch that goes wrong ends those beside it too.
                if step not in branches and len(together) > 1:
                    alone, problem = self._play_batch([step])
                    branches |= alone
                if step not in branches:
                    raise ValueError(f"The branch from step {step} could not be played: {problem}")
                yield step, branches[step]

    def _play_batch(self, steps: list[int]) -> tuple[dict[int | None, Episode], str | None]:
        """Returns the branches that came to an end, and why the others did not."""
        assignments = [self._start.assignment(step, self._max_steps) for step in steps]
        pipeline = connectors.pipelines_of(self._runner)[COMPONENT_MODULE_TO_ENV_CONNECTOR]
        self._incidents.by_step = {}
        # RLlib logs a traceback for each step that raises, and here a crash is only an outcome.
        silenced = logging_only("ray.rllib", logging.CRITICAL)
        with extend_pipelines([pipeline], [self._replay]), silenced:
            try:
                batch = on_runner.play(self._runner, self._spec, assignments)
            except SystemExit as error:  # from the env, it has been kept as an incident
                batch = PlayedEpisodes(problem=f"sys.exit({error.code!r}) was called")
        for message in batch.messages:
            messages.log_if_warnings(message, self._warn)
        branches = {}
        for played in batch.played:
            if played.steps is not None:
                line = record.encode_summary(played.summary, Encoder()) + played.steps
                branches[played.summary.index] = record.decode(record.parse(line))
        digest = Tap.of(self._runner).env_digest
        for step, incident in self._incidents.by_step.items():
            branches[step] = with_fields(incident, env_digest=digest)
        return branches, batch.problem


def _has_the_envs_actions(runner: Runner) -> bool:
    """Whether the modules' action spaces are the env's. Raises if a connector needs them to be."""
    of_env = Tap.of(runner).env.single_action_space
    known = [of_env]
    if runner.config.is_multi_agent and isinstance(of_env, spaces.Dict | dict):
        known = list(of_env.values())
    if all(module.action_space in known for module in modules_of(runner).values()):
        return True
    names = [path[-1] for path, _ in connectors.every(connectors.pipelines_of(runner))]
    if PrevActionsPrevRewards.__name__ in names:
        raise ValueError(
            "The checkpoint sees its previous actions, and has an action space of its own. A "
            "recorded action cannot be turned back into that, so hand over to another checkpoint."
        )
    return False


class ReplayActions(ConnectorV2):
    """A connector that puts recorded actions in the place of the module's. It stands last.

    The policy runs at those steps too, so its connectors and its recurrent state see all that they
    would have seen.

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
