"""The probe on a learner. It reads the finished batch, and sees which layers learn."""

import math
from collections.abc import Callable
from typing import Any

import torch
from gymnasium import spaces
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.learner.learner import Learner

from rllib_tools.audit.batch_reader import UnreadableError, read_chunks
from rllib_tools.audit.layers import Layers
from rllib_tools.audit.samples import LearnerSample, Place, checksum, checksums, is_users
from rllib_tools.compat import patches, private
from rllib_tools.compat.patches import Batch
from rllib_tools.runs.settings import Measurement
from rllib_tools.support.log import describe_failure

# A replay buffer gives small batches, of which few rows are among those that a runner noted.
MAX_BATCHES = 8
MAX_ROWS = 4096
_ATTRIBUTE = "_rllib_tools_probe"


def start(learner: Learner) -> LearnerSample:
    """Puts a probe on a learner, and returns the state of its weights."""
    finish(learner)
    vars(learner)[_ATTRIBUTE] = _Probe(learner)
    return _with_weights(LearnerSample(), learner)


def finish(learner: Learner) -> LearnerSample:
    """Takes the probe off. The sample is empty if the learner was restarted meanwhile."""
    probe = vars(learner).pop(_ATTRIBUTE, None)
    return _with_weights(LearnerSample() if probe is None else probe.remove(), learner)


def modules_of(learner: Learner) -> dict[str, Any]:
    """A learner's torch modules by id, without the wrapper for several learners."""
    unwrapped = {name: module.unwrapped() for name, module in learner.module.items()}
    return {name: each for name, each in unwrapped.items() if isinstance(each, torch.nn.Module)}


def _with_weights(sample: LearnerSample, learner: Learner) -> LearnerSample:
    sample.checksums = checksums(modules_of(learner))
    sample.version = private.weights_version(learner)
    return sample


class _Probe:
    """Fills a `LearnerSample`. Nothing that it does or raises reaches the update."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._modules = modules_of(learner)
        self._layers = {name: Layers(learner, name, each) for name, each in self._modules.items()}
        self._sample = LearnerSample(modules={name: {} for name in self._modules})
        self._num_batches = 0
        # Some versions of Ray count a round before they build its batch, and others after.
        self._version = private.weights_version(learner)
        self._undo = [patches.after_gradient_step(learner, self._after_step)]
        pipeline = getattr(learner, private.LEARNER_PIPELINE)
        parts = [*type(learner).__mro__, *map(type, pipeline.connectors if pipeline else ())]
        self._sample.user_code = [kind.__name__ for kind in parts if is_users(kind)]
        if pipeline is None:
            self._sample.obstacle = "Aggregator actors build the batch, where it is not seen."
        else:
            self._undo.append(
                patches.observe_pipeline(learner, private.LEARNER_PIPELINE, self._build_batch)
            )

    def remove(self) -> LearnerSample:
        for undo in self._undo:
            undo()
        for name, layers in self._layers.items():
            self._sample.modules[name] |= layers.finish()
        return self._sample

    def _guarded(self, look: Callable[..., Any], *arguments: object) -> Any:
        try:
            return None if self._sample.failures else look(*arguments)
        except UnreadableError as error:
            self._sample.obstacle = str(error)
        except Exception:
            self._sample.failures.append(describe_failure("The audit of the learner"))
        return None

    def _after_step(self, batch: Batch) -> None:
        self._version = private.weights_version(self._learner)
        for name in batch.keys() & self._layers.keys():
            self._guarded(self._layers[name].note_step)

    def _build_batch(self, pipeline: Any, **kwargs: Any) -> Batch:
        num_rows = sum(len(chunk.steps) for chunk in self._sample.chunks)
        is_wanted = self._num_batches < MAX_BATCHES and num_rows < MAX_ROWS
        origins = self._guarded(_origins, kwargs["episodes"]) if is_wanted else None
        batch: Batch = pipeline(**kwargs)
        if origins is not None:
            self._guarded(self._read, batch, kwargs["episodes"], origins)
            self._num_batches += 1
        return batch

    def _read(self, batch: Batch, episodes: list[Any], origins: dict[int, Any]) -> None:
        every = list(ConnectorV2.single_agent_episode_iterator(episodes, False))
        for name in batch.keys() & self._modules.keys():
            own = [(e, origins.get(id(e))) for e in every if e.module_id in (None, name)]
            # Only at its first batch does an asynchronous learner stand still.
            module = self._modules[name] if self._num_batches == 0 else None
            facts = self._sample.modules[name]
            self._sample.chunks += read_chunks(name, batch[name], own, module, self._version, facts)


def _origins(episodes: list[Any]) -> dict[int, tuple[Place, int, int]]:
    """Each chunk's first place, its length and its trace, before the connectors change them."""
    return {
        id(each): (Place.of(each, each.t_started), len(each), checksum(each.get_observations(0)))
        for each in ConnectorV2.single_agent_episode_iterator(episodes, False)
        if len(each)
    }


def what_was_built(learner: Learner) -> list[Measurement]:
    """For each module, the keys of the user's `model_config` that it was not built with."""
    asked = private.given_model_config(learner.config)
    found = []
    for name, module in modules_of(learner).items():
        built = module.model_config if isinstance(module.model_config, dict) else {}
        lost = [key for key, value in asked.items() if repr(built.get(key)) != repr(value)]
        found.append(
            {
                "about": "built",
                "module": name,
                "class": type(module).__name__,
                "action_space": type(module.action_space).__name__,
                "takes_logits": module.action_dist_cls is None
                or not is_users(module.action_dist_cls),
                "is_recurrent": bool(module.is_stateful()),
                **_action_facts(module.action_space),
                "lost_keys": lost if built else [],
            }
        )
    return found


def _action_facts(space: Any) -> dict[str, Any]:
    """A Box's widest bounds, and the most entropy that SAC's policy can have."""
    if isinstance(space, spaces.Discrete):
        return {"max_entropy": math.log(space.n)}
    if not isinstance(space, spaces.Box) or not space.is_bounded():
        return {}
    bounds = [float(space.low.min()), float(space.high.max())]
    return {"bounds": bounds, "max_entropy": space.low.size * math.log(2)}
