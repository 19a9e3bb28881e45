"""The probe on an env runner. It notes what the module got and gave, and what the env answered."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.core import DEFAULT_MODULE_ID, Columns

from rllib_tools.audit.samples import (
    Checksums,
    EnvStep,
    ModuleStep,
    Place,
    RunnerSample,
    as_rows,
    checksum,
    checksums,
)
from rllib_tools.capture.listener import Listener, Source, Step
from rllib_tools.capture.tap import Tap
from rllib_tools.compat import patches, private
from rllib_tools.compat.patches import Batch
from rllib_tools.compat.types import Runner
from rllib_tools.episodes.recording import CaptureSpec
from rllib_tools.episodes.stacking import as_float
from rllib_tools.evaluation.policy.policy_state import modules_of
from rllib_tools.support import masks
from rllib_tools.support.log import describe_failure

MAX_STEPS = 1024
_ATTRIBUTE = "_rllib_tools_probe"


def start(runner: Runner) -> Checksums:
    """Puts a probe on a runner, and returns the checksums of its weights."""
    finish(runner)
    vars(runner)[_ATTRIBUTE] = _Probe(runner)
    return _acting_weights(runner)


def finish(runner: Runner) -> RunnerSample:
    """Takes the probe off. The sample is empty if the runner was restarted meanwhile."""
    probe = vars(runner).pop(_ATTRIBUTE, None)
    sample = RunnerSample() if probe is None else probe.remove()
    sample.checksums = _acting_weights(runner)
    return sample


def _acting_weights(runner: Runner) -> Checksums:
    """A recurrent module keeps its critic on a runner, though the learner never sends it."""
    modules = modules_of(runner)
    found = checksums(modules)
    for name, own in found.items():
        unsent = tuple(getattr(modules[name], "get_non_inference_attributes", list)())
        found[name] = {key: value for key, value in own.items() if not key.startswith(unsent)}
    return found


class _Probe(Listener):
    """Fills a `RunnerSample`, from the runner's two pipelines and from the tap."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._tap = runner, Tap.of(runner)
        self._is_multi_agent = runner.config.is_multi_agent
        self._sample = RunnerSample()
        self._is_on = True
        # By module, the step that each row of the pending forward pass is for.
        self._pending: dict[str, list[ModuleStep | None]] = {}
        self._places: dict[int, Place] = {}
        # By episode and agent: the actions so far, and the latest mask.
        self._counts: Counter[tuple[str, Hashable]] = Counter()
        self._masks: dict[tuple[str, Hashable], Any] = {}
        self._undo = [
            patches.observe_pipeline(runner, private.ENV_TO_MODULE, self._before_module),
            patches.observe_pipeline(runner, private.MODULE_TO_ENV, self._after_module),
        ]
        self._tap.listeners.active.append(self)

    def remove(self) -> RunnerSample:
        self._is_on = False
        self._tap.listeners.active.remove(self)
        for undo in self._undo:
            undo()
        return self._sample

    def _wants(self, noted: dict[Place, Any]) -> bool:
        return self._is_on and len(noted) < MAX_STEPS and self._tap.listeners.source == "train"

    def _guarded(self, note: Any, *arguments: object) -> None:
        try:
            note(*arguments)
        except Exception:
            self._is_on = False
            self._sample.failures.append(describe_failure("The audit of a runner"))

    def _before_module(self, pipeline: Any, **kwargs: Any) -> Batch:
        if self._wants(self._sample.module_steps):
            self._guarded(self._note_starts, kwargs["episodes"])
        batch: Batch = pipeline(**kwargs)
        self._pending = {}
        if self._wants(self._sample.module_steps):
            self._guarded(self._note_inputs, batch, kwargs["episodes"], kwargs.get("shared_data"))
        return batch

    def _after_module(self, pipeline: Any, **kwargs: Any) -> Batch:
        if self._pending:
            self._guarded(self._note_outputs, kwargs["batch"])
        batch: Batch = pipeline(**kwargs)
        return batch

    def _note_starts(self, episodes: list[Any]) -> None:
        """Call it before the connectors, which may change a stored observation."""
        for index, episode in enumerate(episodes):
            is_new = (episode.env_t if self._is_multi_agent else episode.t) == 0
            if is_new and not episode.is_done:
                self._sample.starts.setdefault(index, []).append(
                    checksum(episode.get_observations(-1))
                )

    def _note_inputs(self, batch: Batch, episodes: list[Any], shared_data: Any) -> None:
        by_module: dict[str, list[Any]] = {DEFAULT_MODULE_ID: episodes}
        if self._is_multi_agent:
            by_id = {episode.id_: episode for episode in episodes}
            by_module = {
                module: [
                    by_id[key].agent_episodes.get(a) if key in by_id else None for key, a in rows
                ]
                for module, rows in private.agents_by_row(shared_data).items()
                if module in batch
            }
        for module, own in by_module.items():
            inputs = (batch[module] if self._is_multi_agent else batch).get(Columns.OBS)
            rows = {} if inputs is None else as_rows(inputs, len(own))
            self._pending[module] = []
            self._sample.layouts[module] = _layout(inputs)
            for row, episode in enumerate(own):
                step = None
                if episode is not None and not episode.is_done:
                    trace = checksum(episode.get_observations(-1))
                    step = ModuleStep(module, trace, {name: rows[name][row] for name in rows})
                    self._places[id(step)] = Place.of(episode, episode.t)
                self._pending[module].append(step)

    def _note_outputs(self, batch: Batch) -> None:
        pending, self._pending = self._pending, {}
        for module, steps in pending.items():
            own = batch.get(module, {}) if self._is_multi_agent else batch
            outputs = own.get(Columns.ACTION_DIST_INPUTS)
            rows = None if outputs is None else as_rows(outputs, len(steps)).get("obs")
            for row, step in enumerate(steps):
                if step is not None:
                    step.outputs = None if rows is None else rows[row]
                    place = self._places.pop(id(step))
                    self._sample.module_steps[place] = step
                    self._sample.versions[place] = private.weights_version(self._runner)

    def capture_spec(self, source: Source, env_index: int) -> CaptureSpec | None:
        return CaptureSpec(steps=True) if self._wants(self._sample.env_steps) else None

    def on_step(self, source: Source, step: Step) -> None:
        if self._wants(self._sample.env_steps):
            self._guarded(self._note_step, step)

    def _note_step(self, step: Step) -> None:
        """An agent's step holds all that it is paid up to its next action."""
        given: Any = step.observation, step.action, step.reward, step.terminated, step.truncated
        if not self._is_multi_agent:
            given = [{None: each} for each in given]
        observations, actions, rewards, terminated, truncated = given
        episode, steps = str(self._tap.episodes[step.env].id_), self._sample.env_steps

        def latest(agent: Hashable) -> EnvStep | None:
            return steps.get(Place(episode, agent, self._counts[episode, agent] - 1))

        for agent, action in actions.items():
            if (before := latest(agent)) is not None:
                before.is_closed = True
            place = Place(episode, agent, self._counts[episode, agent])
            steps[place] = EnvStep()
            self._counts[episode, agent] += 1
            self._note_mask(agent, action, self._masks.pop((episode, agent), None))
        for agent, reward in rewards.items():
            if (own := latest(agent)) is not None:  # or no action has earned it
                own.reward += as_float(reward)
        for key, agent in list(self._counts) if "__all__" in terminated else [(episode, None)]:
            own = latest(agent) if key == episode else None
            if own is not None and not own.is_closed:
                flags = [each.get(agent) or each.get("__all__") for each in (terminated, truncated)]
                own.terminated = bool(flags[0])
                own.is_closed = any(flags) or not self._is_multi_agent
        for agent, observation in observations.items():
            self._masks[episode, agent] = masks.allowed(self._space(agent), observation)

    def _space(self, agent: Hashable) -> Any:
        space: Any = self._tap.env.single_action_space
        return space.get(agent) if self._is_multi_agent else space

    def _note_mask(self, agent: Hashable, action: Any, choices: list[np.ndarray] | None) -> None:
        """A mask that allows all choices, or none, cannot show whether it is used."""
        if any(own.any() and not own.all() for own in choices or ()):
            is_forbidden = not masks.permits(self._space(agent), choices, action)
            self._sample.masked.append((agent, is_forbidden))


def _layout(inputs: Any) -> dict[str, bool]:
    """What decides which advice suits a module's observations."""
    is_float_box = isinstance(inputs, torch.Tensor) and inputs.is_floating_point()
    is_image = any(getattr(leaf, "ndim", 0) >= 4 for leaf in tree.flatten(inputs))
    return {"is_float_box": is_float_box, "is_image": is_image}
