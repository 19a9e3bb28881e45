"""Every place where we step into an object of Ray or gymnasium, each with the reason.

Only single objects are changed, never a class. tests/test_compat.py fails if an upgrade moves one
of these methods, or if an object is patched anywhere else.
"""

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import wrapt
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.connectors.connector_pipeline_v2 import ConnectorPipelineV2
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from torch import Tensor

from rllib_tools.compat.types import Result, Runner, State, Vector

Act = Callable[[], None]
Episodes = Sequence[SingleAgentEpisode | MultiAgentEpisode]
# Takes the hook's name, a sub-env's index and the episodes of all sub-envs.
EpisodeHook = Callable[[str, int, Episodes], None]
Batch = dict[str, Any]


def _replace(owner: object, method: Callable[..., object]) -> None:
    """Shadows the owner's method of that name."""
    setattr(owner, method.__name__, method)


def _surround(
    owner: object,
    name: str,
    *,
    before: Act = lambda: None,
    after: Callable[[Any], None] = lambda result: None,
    failed: Act = lambda: None,
) -> None:
    """Calls `before` ahead of the owner's method, then `after` with its result, or `failed`."""
    original = getattr(owner, name)

    def method(*args: object, **kwargs: object) -> object:
        before()
        try:
            result = original(*args, **kwargs)
        except BaseException:  # an env may call `sys.exit`
            failed()
            raise
        after(result)
        return result

    setattr(owner, name, method)


def around_iteration(
    algorithm: Algorithm, before: Act, after: Callable[[Result], None], failed: Act
) -> None:
    """Calls `before` and `after` around each iteration's work, or `failed` if it raises.

    RLlib has no such hooks.
    """
    _surround(algorithm, "step", after=after)
    _surround(algorithm, "step", before=before, failed=failed)  # also if `after` raises


def around_result_callbacks(
    algorithm: Algorithm, before: Callable[[Result], None], after: Callable[[Result], None]
) -> None:
    """Calls `before` and `after` around all callbacks' `on_train_result`.

    That hook goes by the order of the user's list, and we must be first and last.
    """
    original = algorithm.log_result

    def log_result(result: Result) -> None:
        before(result)
        original(result)
        after(result)

    _replace(algorithm, log_result)


def around_evaluation(
    algorithm: Algorithm, before: Act, after: Callable[[Result], None], failed: Act
) -> None:
    """Calls `before` and `after` around each evaluation, or `failed` if it raises.

    `on_evaluate_end` would not do, since a later callback may still add a metric there.
    """
    _surround(algorithm, "evaluate", before=before, after=after, failed=failed)


def after_offline_evaluation(algorithm: Algorithm, after: Callable[[Result], None]) -> None:
    """Calls `after` once all callbacks have had `on_evaluate_offline_end`."""
    _surround(algorithm, "evaluate_offline", after=after)


def extend_checkpoints(
    algorithm: Algorithm, save: Callable[[State], None], restore: Callable[[State], None]
) -> None:
    """Lets `save` add to the algorithm's state, and gives `restore` each state that is set.

    RLlib has no hook for saving, and `on_checkpoint_loaded` misses `from_checkpoint`.
    """
    original_get, original_set = algorithm.get_state, algorithm.set_state

    def get_state(components: str | None = None, **kwargs: Any) -> State:
        state: State = original_get(components, **kwargs)
        if components is None:
            save(state)
        return state

    def set_state(state: State) -> None:
        original_set(state)
        restore(state)

    _replace(algorithm, get_state)
    _replace(algorithm, set_state)


def before_stop(algorithm: Algorithm, before: Act) -> None:
    """Calls `before` when the algorithm is stopped. RLlib has no hook for the end of a run."""
    original = algorithm.cleanup

    def cleanup() -> None:
        try:
            before()
        finally:
            original()

    _replace(algorithm, cleanup)


def around_reset(algorithm: Algorithm, before: Act, after: Act) -> None:
    """Calls `before` when Tune reuses the algorithm for another trial, and `after` if that worked.

    No hook tells of that.
    """
    _surround(algorithm, "reset_config", before=before, after=lambda ok: after() if ok else None)


def before_aggregate(metrics: MetricsLogger, screen: Callable[[Result, object], Result]) -> None:
    """Passes what each runner or learner logged through `screen`, before it is merged.

    No hook sees that. Once merged, it is averaged and saved.
    """
    if "aggregate" in vars(metrics):
        return
    original = metrics.aggregate

    def aggregate(stats_dicts: list[Result], *, key: str | None = None) -> None:
        original([screen(stats, key) for stats in stats_dicts], key=key)

    _replace(metrics, aggregate)


def set_evaluation_group(algorithm: Algorithm, group: EnvRunnerGroup) -> None:
    """Gives an algorithm its evaluation runners. RLlib builds none without an interval."""
    algorithm.eval_env_runner_group = group


def skip_connector_sync(group: EnvRunnerGroup) -> None:
    """Turns off RLlib's sync of connector states to a group.

    It raises on an agent that only training has, and its setting also means another thing.
    """

    def sync_env_runner_states(**kwargs: object) -> None:
        pass

    _replace(group, sync_env_runner_states)


def screen_settings(config: AlgorithmConfig, screen: Callable[[str, Any], object]) -> None:
    """Passes each setting that a config or a copy of it gets from now on through `screen`.

    A method such as `callbacks` replaces what was set. A config's own attributes are all settings,
    so the config gets a subclass, which is left out of every pickle and checkpoint.
    """
    base: Any = vars(type(config)).get("_unscreened", type(config))

    class Screened(base):  # type: ignore[misc]
        _unscreened = base

        def __setattr__(self, key: str, value: object) -> None:
            super().__setattr__(key, screen(key, value))

        def __deepcopy__(self, memo: dict[int, object]) -> object:
            memo[id(self)] = copied = object.__new__(type(self))
            copied.__dict__.update(copy.deepcopy(vars(self), memo))
            return copied

        def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
            return object.__new__, (base,), vars(self)

        def get_state(self) -> State:
            return {**super().get_state(), "class": base}

    for name in ("__module__", "__name__", "__qualname__"):
        setattr(Screened, name, getattr(base, name))
    config.__class__ = Screened


def gate_episode_hooks(runner: Runner, gate: EpisodeHook) -> EpisodeHook:
    """Calls `gate` in place of a runner's episode hooks, and returns the function that fires them.

    A callback cannot hide an idle sub-env from other callbacks.
    """
    original: Callable[..., None] = runner._make_on_episode_callback

    def _make_on_episode_callback(which: str, idx: int, episodes: Episodes) -> None:
        gate(which, idx, episodes)

    _replace(runner, _make_on_episode_callback)
    return original


def after_make_env(runner: Runner, after: Act) -> Act:
    """Calls `after` whenever the runner has rebuilt its env, and returns the original `make_env`.

    `on_environment_created` would not do, since `RecordEvaluation` is no callback.
    """
    original: Act = runner.make_env

    _surround(runner, "make_env", after=lambda _: after())
    return original


def after_failed_sample(runner: Runner, failed: Act) -> None:
    """Calls `failed` when `sample()` raises. No hook does, and RLlib then ends a remote runner."""
    _surround(runner, "sample", failed=failed)


@contextlib.contextmanager
def extend_pipelines(
    pipelines: Sequence[ConnectorPipelineV2], connectors: Sequence[ConnectorV2]
) -> Iterator[None]:
    """Ends each pipeline with a connector for a while. `append` would set up the others anew."""
    for pipeline, connector in zip(pipelines, connectors, strict=True):
        pipeline.connectors.append(connector)
    try:
        yield
    finally:
        for pipeline, connector in zip(pipelines, connectors, strict=True):
            pipeline.connectors.remove(connector)


class VectorCalls(NamedTuple):
    """A vector env's `reset` and `step`."""

    reset: Callable[..., tuple[Any, Any]]
    step: Callable[..., tuple[Any, ...]]


def route_vector_calls(env: Vector, calls: VectorCalls) -> VectorCalls:
    """Puts `calls` in place of a vector env's own, and returns those.

    RLlib's hooks see steps only after connectors have changed them.

    A wrapper would not do: RLlib and users hold on to the vector env, and check its type.
    """
    originals = VectorCalls(env.reset, env.step)
    vars(env).update(calls._asdict())
    return originals


def replace_sub_env(vector: SyncVectorEnv, index: int, env: Any) -> None:
    """Puts another env in a sub-env's place. Only there are infos not yet retyped."""
    vector.envs[index] = env


def replace_pipes(vector: AsyncVectorEnv, replace: Callable[[int, Any], Any]) -> None:
    """Replaces the pipe to each sub-env's process, in which infos are not yet retyped.

    A pipe is None once its process has failed.
    """
    vector.parent_pipes = [pipe and replace(i, pipe) for i, pipe in enumerate(vector.parent_pipes)]


def replace_error_queue(vector: AsyncVectorEnv, replace: Callable[[Any], Any]) -> None:
    """Replaces the queue on which the sub-envs' processes put their exceptions.

    The vector env raises only the last of them, without its index or traceback.
    """
    vector.error_queue = replace(vector.error_queue)


def tolerate_any_info_key(wrapper: Vector) -> None:
    """Keeps `DictInfoToList` from raising on an info key that is not a string. We record those."""
    if not isinstance(wrapper, DictInfoToList) or "_convert_info_to_list" in vars(wrapper):
        return
    original = wrapper._convert_info_to_list

    def _convert_info_to_list(infos: dict[Any, object]) -> object:
        try:
            return original(infos)
        except AttributeError:
            return original({key: value for key, value in infos.items() if isinstance(key, str)})

    _replace(wrapper, _convert_info_to_list)


class GradientStepMixin:
    """Gives a Learner a method before and after each gradient step.

    Its public methods run once for all epochs, or inside `torch.compile`.
    """

    def _update(self, batch: Batch, *args: object, **kwargs: object) -> object:
        self.before_gradient_step(batch)
        outputs, losses, metrics = super()._update(batch, *args, **kwargs)  # type: ignore[misc]
        self.after_gradient_step(batch, losses)
        return outputs, losses, metrics

    def before_gradient_step(self, batch: Batch) -> None:
        """Gets the minibatch, by module."""
        raise NotImplementedError

    def after_gradient_step(self, batch: Batch, losses: dict[str, Tensor]) -> None:
        """Gets the minibatch and each module's total loss."""
        raise NotImplementedError


class _Observed(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """Stands for a connector pipeline, and has its calls go through another function."""

    def __init__(self, pipeline: object, around: Callable[..., Batch]) -> None:
        super().__init__(pipeline)
        self._self_around = around

    def __call__(self, **kwargs: Any) -> Batch:
        return self._self_around(self.__wrapped__, **kwargs)


def observe_pipeline(owner: object, attribute: str, around: Callable[..., Batch]) -> Act:
    """Has `around(pipeline, **arguments)` called in a pipeline's place, and returns the undoing.

    A connector of ours would show in the pipeline's timers, its state and its checkpoints.
    """
    pipeline = getattr(owner, attribute)
    setattr(owner, attribute, _Observed(pipeline, around))
    return lambda: setattr(owner, attribute, pipeline)


def after_gradient_step(learner: object, after: Callable[[Batch], None]) -> Act:
    """Gives `after` each minibatch once its gradients are applied, and returns the undoing."""
    original = learner._update  # type: ignore[attr-defined]

    def _update(batch: Batch, *args: object, **kwargs: object) -> object:
        result = original(batch, *args, **kwargs)
        after(batch)
        return result

    _replace(learner, _update)
    return lambda: vars(learner).pop("_update")
