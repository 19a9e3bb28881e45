"""Tiny configs, and checks that do not rest on our own code."""

import contextlib
import logging
import math
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import ray
from ray.rllib.algorithms.ppo import PPOConfig
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rllib_tools import RecordEvaluation
from tests.envs import Script, Walk

ROOT = Path(__file__).parent.parent
RECORD = RecordEvaluation()


def ppo(env=Walk, log=None, *, runners=0, envs=1, batch=60, **env_config):
    if log is not None:
        env_config["log"] = str(log.folder)
    return (
        PPOConfig()
        .environment(env, env_config=env_config)
        .env_runners(num_env_runners=runners, num_envs_per_env_runner=envs)
        .training(train_batch_size_per_learner=batch, minibatch_size=min(batch, 30), num_epochs=1)
        .rl_module(model_config={"fcnet_hiddens": [8]})
        .debugging(seed=0)
        .fault_tolerance(delay_between_env_runner_restarts_s=0)
    )


def evaluated(config, function=RECORD, *, episodes=5, runners=0, overrides=None, **more):
    """Adds evaluation, in which the test envs mark their log and infos as `eval`."""
    overrides = overrides or {}
    env_config = {"mode": "eval", **overrides.get("env_config", {})}
    return config.evaluation(
        **{"evaluation_interval": 1, **more},
        evaluation_duration=episodes,
        evaluation_num_env_runners=runners,
        evaluation_config={"explore": False, **overrides, "env_config": env_config},
        custom_evaluation_function=function,
    )


def by_agent(config):
    """Gives agent 0 or white a module of its own, and all others one together."""
    return config.multi_agent(
        policies={"first", "rest"},
        policy_mapping_fn=lambda agent, episode, **_: "first" if agent in (0, "white") else "rest",
    )


@contextlib.contextmanager
def disk_full(algorithm=None):
    """Writes past a file's 100th byte fail in the kernel, as they do on a full disk."""
    if loggers := getattr(getattr(algorithm, "_result_logger", None), "_loggers", None):
        loggers.clear()  # up to Ray 2.54, RLlib's own loggers would end the run
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    logging.disable(logging.CRITICAL)  # pytest's captured output is a file too
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        logging.disable(logging.NOTSET)


def scripted(scores, callback):
    """Two episodes an iteration, and these scores in the results in turn. None leaves it out."""

    def add_score(*, result, **kwargs):
        if (score := scores[result["training_iteration"] - 1]) is not None:
            result["score"] = score

    return ppo(Script, batch=10, infos=[{}] * 6).callbacks(callback, on_train_result=add_score)


def _events(folder):
    return EventAccumulator(str(folder), size_guidance={"scalars": 0, "tensors": 0}).Reload()


def curves(folder):
    """A run's scalars as TensorBoard's own loader reads them: {tag: [(step, value), ...]}."""
    events = _events(folder)
    return {
        tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]
    }


def card(folder):
    (event,) = _events(folder).Tensors("trace_episode")
    return event.tensor_proto.string_val[0].decode()


def traces(run, source="train"):
    """The names of the traces under a run folder, with their curves."""
    return {path.name: curves(path) for path in sorted(Path(run, "traces", source).glob("*"))}


def points(values, start=0):
    """What a curve of these values must hold. TensorBoard stores float32."""
    return [(start + t, float(np.float32(value))) for t, value in enumerate(values)]


def assert_shows(trace, logged):
    """The curves are those of this one episode of a `Walk`, whole."""
    for key in ("x", "luck", "cost", "_debug"):
        assert trace[f"trace_info/{key}"] == points(info[key] for info in logged.infos)
    assert trace["trace_info/score"] == [(logged.length, 7)]
    assert trace["trace_obs/1"] == points(observation[1] for observation in logged.observations)
    assert trace["trace_action/0"] == points(logged.actions, 1)
    assert trace["trace_reward/step"] == points(logged.rewards, 1)
    assert trace["trace_reward/cumulative"] == points(np.cumsum(logged.rewards), 1)


def shown_in(trace, logged):
    """Finds the logged episode that a trace shows, and checks the trace against it."""
    start, actions = trace["trace_obs/0"][0][1], trace["trace_action/0"]
    episode = next(
        e for e in logged if e.observations[0][0] == start and points(e.actions, 1) == actions
    )
    assert_shows(trace, episode)
    return episode


def assert_same(got, expected, *, bits=True):
    """Equal all the way down. With `bits`, arrays also have the same dtype and bytes."""
    if isinstance(expected, dict):
        assert isinstance(got, dict)
        assert list(got) == list(expected)
        for key in expected:
            assert_same(got[key], expected[key], bits=bits)
    elif isinstance(expected, list | tuple):
        assert isinstance(got, tuple) == isinstance(expected, tuple)
        assert len(got) == len(expected)
        for one, other in zip(got, expected, strict=True):
            assert_same(one, other, bits=bits)
    elif isinstance(expected, np.ndarray) or (bits and isinstance(expected, np.generic)):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        assert got.tobytes() == expected.tobytes()
    elif isinstance(expected, float | np.floating):
        assert math.isnan(got) if math.isnan(expected) else got == float(expected)
    else:
        assert got == expected


def assert_records(episode, logged):
    """The record holds what the env logged."""
    assert_same(episode.observations, logged.observations)
    assert_same(episode.actions, logged.actions)
    assert_same(episode.rewards, logged.rewards)
    assert_same(episode.infos, logged.infos, bits=False)
    assert (episode.seed, episode.length) == (logged.seed, logged.length)
    assert (episode.terminated, episode.truncated) == (logged.terminated, logged.truncated)
    assert math.isclose(episode.episode_return, logged.total)


def assert_all_recorded(episodes, logged):
    """Each episode that the env finished is on record once, and nothing else is."""
    by_seed = {episode.seed: episode for episode in logged}
    assert sorted(episode.seed for episode in episodes) == sorted(e.seed for e in logged)
    for episode in episodes:
        assert_records(episode, by_seed[episode.seed])


def assert_replays(episode, env):
    observation, info = env.reset(seed=episode.seed)
    for t in range(episode.length + 1):
        assert_same(episode.observations[t], observation)
        assert_same(episode.infos[t], info, bits=False)
        if t < episode.length:
            action = episode.actions[t]
            action = action.copy() if isinstance(action, np.ndarray) else action
            observation, reward, _, _, info = env.step(action)
            assert_same(episode.rewards[t], reward)


def python(*args, cwd=ROOT, check=True, **options):
    """Runs Python in a process of its own."""
    done = subprocess.run(
        [sys.executable, *map(str, args)], cwd=cwd, capture_output=True, text=True, **options
    )
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def skip_if_numpy_is_too_old(checkpoint):
    pickles = (path.read_bytes() for path in checkpoint.rglob("*.pkl"))
    if np.__version__.startswith("1.") and any(b"numpy._core" in data for data in pickles):
        pytest.skip("numpy 1 cannot load the arrays that numpy 2 pickled")


# There `check` rightly finds a problem in any run of PPO.
HAS_WRONG_TARGETS = ray.__version__[:4] in ("2.53", "2.54", "2.55")
needs_right_targets = pytest.mark.skipif(HAS_WRONG_TARGETS, reason="this Ray's targets are wrong")
