"""Incidents are checked against the env's own log, and played again on a new env."""

import functools
import math
import re
import shlex
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import ray
from ray import tune
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.connectors.connector_v2 import ConnectorV2

from rllib_tools import RecordIncidents, StopOnEpisode, StopOnNonFinite, read_episodes
from rllib_tools.capture import inbox
from tests.envs import BrittleTeam, BrittleWalk, NativeBrittleWalks, Spaces, Walk
from tests.helpers import ROOT, assert_same, by_agent, disk_full, evaluated, ppo, python

slow = functools.partial(pytest.param, marks=pytest.mark.slow)


def brittle(log=None, how="raise", *, env=BrittleWalk, restart=True, options=(), **settings):
    config = ppo(env, log, how=how, **settings).environment(disable_env_checking=True)
    config.fault_tolerance(restart_failed_sub_environments=restart)
    RecordIncidents.options(**dict(options)).attach(config)
    # With a seed, RLlib gives a rebuilt env the same first episode for ever.
    return (by_agent(config) if env is BrittleTeam else config).update_from_dict({"seed": None})


def incidents(algorithm):
    return list(read_episodes(algorithm.logdir, incidents=True, strict=True))


def start_of(episode):
    return repr(episode.observations[0])


def assert_is_logged_crash(episode, logged):
    (crash,) = (each for each in logged if start_of(each) == start_of(episode))
    assert (episode.incident, episode.ending, episode.length) == ("exception", "cut", 2)
    assert_same(episode.observations, crash.observations)
    assert_same([*episode.actions, episode.error["action"]], crash.actions)
    assert_same(episode.rewards, crash.rewards)
    assert_same(episode.infos, crash.infos, bits=False)
    assert (episode.error["type"], episode.error["method"]) == ("ZeroDivisionError", "step")
    assert re.search(r'envs\.py", line \d+, in advance', episode.error["traceback"])


def assert_all_replay(cli, folder):
    rows = cli("replay", folder, "--incidents", "--trust", "--json").data
    assert rows and all(row["confirmed"] for row in rows)


@pytest.mark.parametrize(
    ("env", "mode", "runners"),
    [
        (BrittleWalk, "sync", 0),
        (BrittleTeam, "sync", 0),
        (BrittleWalk, "async", 0),
        slow(BrittleWalk, "sync", 2),
        slow(BrittleTeam, "sync", 2),
        slow(BrittleWalk, "async", 1),
    ],
)
def test_a_crash_is_kept_when_the_sub_env_is_restarted(build, log, cli, said, env, mode, runners):
    config = brittle(log, env=env, runners=runners, envs=2, batch=30, share=0.25)
    algorithm = build(config.env_runners(gym_env_vectorize_mode=mode))
    crashes = []
    while len(crashes) < 6:
        result = algorithm.train()
        new = log.take("bad")
        counts = result["incidents"]
        assert (counts["exception"], counts["kept"]) == (len(new), min(3, len(new)))
        crashes += [(result["training_iteration"], each) for each in new]
    assert counts["total_lifetime"] == len(crashes)

    kept = incidents(algorithm)
    by_iteration = Counter(iteration for iteration, _ in crashes)
    assert Counter(e.iteration for e in kept) == {k: min(3, n) for k, n in by_iteration.items()}
    for episode in kept:
        assert_is_logged_crash(episode, [c for i, c in crashes if i == episode.iteration])
        assert episode.source == "train"
    if env is BrittleTeam:
        seats = {agent: (own["module"], own["length"]) for agent, own in kept[0].agents.items()}
        assert seats == {0: ("first", 2), 1: ("rest", 2)}
    assert_all_replay(cli, algorithm.logdir)
    (line,) = said("An incident")
    shown = cli(*shlex.split(line.partition("rllib-tools ")[2])).out
    assert "raised at step 3: ZeroDivisionError: the gear broke" in shown
    assert not said("failed")


@pytest.mark.parametrize(
    ("env", "mode"), [(BrittleWalk, "sync"), (BrittleTeam, "sync"), slow(BrittleWalk, "async")]
)
def test_a_reset_that_raises_is_kept_and_raises_again(build, cli, env, mode):
    algorithm = build(brittle(how="reset", env=env).env_runners(gym_env_vectorize_mode=mode))
    while not algorithm.train()["incidents"]["kept"]:
        pass

    episode = incidents(algorithm)[0]
    assert (episode.length, episode.observations, episode.error["type"]) == (0, None, "KeyError")
    assert "action" not in episode.error
    assert_all_replay(cli, algorithm.logdir)
    assert (
        "raised in reset: KeyError: 'no level" in cli("show", algorithm.logdir, "--incidents").out
    )
    cli("export", algorithm.logdir, "--incidents", "--to", "csv")
    cli("trace", algorithm.logdir, "--incidents")


@pytest.mark.sample
def test_train_raises_what_it_would_have_and_the_file_is_there(build, log, cli):
    errors = []
    for callbacks in (None, RecordIncidents):
        algorithm = build(ppo(BrittleWalk, log, how="raise").callbacks(callbacks))
        with pytest.raises(RuntimeError) as raised:
            algorithm.train()
        errors.append((repr(raised.value), repr(raised.value.__cause__)))

    assert errors[0] == errors[1]
    (episode,) = incidents(algorithm)
    assert_is_logged_crash(episode, log.episodes("bad")[-1:])
    assert episode.error["message"] in errors[0][1]
    assert (
        cli("ls", algorithm.logdir).out.splitlines()[-1].startswith("Incidents kept: 1 exception")
    )


@pytest.mark.parametrize("restart", [slow(True), False])
def test_a_remote_runner_that_dies_leaves_its_episode(build, log, restart):
    config = brittle(log, restart=False, runners=1, share=1, options={"limit": 1})
    algorithm = build(config.fault_tolerance(restart_failed_env_runners=restart))
    if restart:
        # The second is from a restarted runner, which has new callbacks.
        for _ in range(200):
            if algorithm.train()["incidents"]["total_lifetime"] >= 2:
                break
            time.sleep(0.2)
    else:
        with pytest.raises(ray.exceptions.RayError):
            algorithm.train()

    kept = incidents(algorithm)
    assert len(kept) == len(log.episodes("bad")) == 1 + restart
    for episode in kept:
        assert_is_logged_crash(episode, log.episodes("bad"))
        assert episode.runner == 1


class Worsening(Walk):
    """Its rewards are infinite, and its sixth episode has an observation with NaN."""

    num_episodes = 0

    def begin(self):
        self.num_episodes += 1
        return super().begin()

    def advance(self, action):
        observation, reward, *rest = super().advance(action)
        if self.num_episodes == 6:
            observation[0] = np.nan
            return observation, reward, *rest
        return observation, math.inf, *rest


@pytest.mark.parametrize("runners", [0, slow(1)])
def test_the_episode_that_ends_the_run_is_kept_past_the_limit(build, runners):
    config = ppo(Worsening, runners=runners, batch=200).callbacks(RecordIncidents.options(limit=2))
    algorithm = build(config.fault_tolerance(restart_failed_env_runners=False))
    with pytest.raises((RuntimeError, ray.exceptions.RayError)):  # the policy crashes on the NaN
        algorithm.train()

    *first, last = incidents(algorithm)
    assert [e.rewards.tolist() for e in first] == [[math.inf]] * 2
    assert (last.length, last.iteration) == (1, 1)
    assert np.isnan(last.observations).tolist() == [[False, False], [True, False]]


@pytest.mark.parametrize("env", [BrittleWalk, BrittleTeam])
def test_a_nan_observation_is_kept_before_the_policy_crashes_on_it(build, cli, env):
    algorithm = build(brittle(how="observation", env=env, share=1))
    with pytest.raises(RuntimeError, match="nan"):
        algorithm.train()

    (row,) = cli("ls", algorithm.logdir, "--incidents", "--json").data
    assert (row["incident"], row["what"]) == ("non_finite", "the observation holds NaN at step 3")
    assert_all_replay(cli, algorithm.logdir)


class NanAction(ConnectorV2):
    def __call__(self, *, batch, episodes, **kwargs):
        if len(episodes[0]) == 1:
            batch["actions_for_env"] = np.full((1, 2), np.nan, np.float32)
        return batch


def test_a_nan_action_is_kept_although_the_env_overwrites_it(build):
    config = ppo(Spaces, batch=4, action_space=Walk.observation_space).callbacks(RecordIncidents)
    algorithm = build(config)
    algorithm.env_runner._module_to_env.connectors.append(NanAction())

    assert algorithm.train()["incidents"]["non_finite"] == 1
    (episode,) = incidents(algorithm)
    assert np.isnan(episode.actions).tolist() == [[False, False], [True, True]]


def is_long(episode):
    return episode.length > 9


def test_when_keeps_whole_episodes_and_a_stop_rule_names_one(build, log, cli):
    options = {"when": is_long, "limit": 2, "compression": "zstd"}
    callbacks = [StopOnEpisode.options(when=is_long), RecordIncidents.options(**options)]
    algorithm = build(evaluated(ppo(Walk, log, envs=2, batch=200).callbacks(callbacks)))
    result = algorithm.train()

    long = [each for each in log.episodes("train") if each.length > 9]
    assert result["incidents"]["condition"] == len(long) > 2
    assert result["evaluation"]["incidents"]["condition"] == 0
    kept = incidents(algorithm)
    for episode, logged in zip(kept, long[:2], strict=True):
        assert_same(episode.observations, logged.observations)
        assert (episode.terminated, episode.truncated) == (logged.terminated, logged.truncated)
    command = re.search(r"kept: rllib-tools (.*)\)", result["stop_reason"])[1]
    assert cli(*shlex.split(command), "--json").data["episode_id"] == kept[1].episode_id
    assert_all_replay(cli, algorithm.logdir)
    # A program written for the release sees only the evaluation.
    assert [e.infos[0]["mode"] for e in read_episodes(algorithm.logdir)] == ["eval"] * 5
    assert (
        cli("ls", algorithm.logdir).out.splitlines()[-1].startswith("Incidents kept: 2 condition.")
    )


def test_when_as_text(build, log, said):
    when = 'max(info/x) > 9 and ending == "truncated" or info/lukc > 0'
    options = RecordIncidents.options(when=when, limit=50)
    algorithm = build(ppo(Walk, log, batch=300).callbacks(options))
    algorithm.train()
    logged = [each for each in log.episodes("train") if each.length > 9 and each.truncated]
    assert list(map(start_of, incidents(algorithm))) == list(map(start_of, logged)) != []
    assert "Did you mean 'info/luck'" in said("has seen 20 episodes")[0]


@pytest.mark.parametrize(
    ("when", "message"), [("length >", "character"), ("iteration > 3", "has no")]
)
def test_a_mistake_in_when_shows_at_once(when, message):
    with pytest.raises(ValueError, match=message):
        RecordIncidents.options(when=when)


def test_stop_on_non_finite_names_the_episode(build, cli):
    config = brittle(how="reward", share=1, batch=30)
    result = build(StopOnNonFinite.attach(config)).train()

    command = re.search(r"total_loss is nan .*: rllib-tools (.*)\)", result["stop_reason"])[1]
    assert "the reward is not finite at step 3" in cli(*shlex.split(command)).out


@pytest.mark.parametrize("mode", ["sync", slow("async")])
def test_training_is_the_same_with_it(build, mode):
    weights = []
    for callbacks in (None, RecordIncidents.options(when=is_long)):
        config = ppo(envs=2).callbacks(callbacks).env_runners(gym_env_vectorize_mode=mode)
        algorithm = build(config)
        for _ in range(3):
            algorithm.train()
        weights.append(algorithm.get_weights())
    assert incidents(algorithm)
    assert_same(*weights)


@pytest.mark.parametrize("where", ["group", "no group", "RLlib's loop", slow("remote")])
@pytest.mark.expects_fault("is short")
def test_a_crash_in_evaluation_is_kept_and_not_scored(build, log, cli, where):
    config = brittle(log, share=0)
    more = {"evaluation_interval": None} if where == "no group" else {}
    if where == "RLlib's loop":
        more["function"] = None
    overrides = {"env_config": {"share": 0.4}}
    runners = int(where == "remote")
    algorithm = build(evaluated(config, episodes=8, runners=runners, overrides=overrides, **more))
    algorithm.train()
    before = len(log.episodes("bad"))
    log.take("eval")
    result = algorithm.evaluate()

    assert result["incidents"]["exception"] == len(log.episodes("bad")) - before
    if where != "RLlib's loop":
        finished = [each.total for each in log.episodes("eval")]
        assert result["env_runners"]["episode_return_mean"] == pytest.approx(np.mean(finished))
    kept = incidents(algorithm)
    assert {(e.source, e.iteration) for e in kept} == {("evaluation", 1)}
    logged = list({start_of(each): each for each in log.episodes("bad")}.values())
    for episode in kept:
        if episode.seed is None:
            assert_is_logged_crash(episode, logged)
    assert_all_replay(cli, algorithm.logdir)


def test_a_native_vector_env_does_not_say_which_sub_env_raised(build, log, cli):
    config = brittle(log, env=NativeBrittleWalks, envs=2, restart=False, lengths=[9], share=0.2)
    algorithm = build(config.env_runners(gym_env_vectorize_mode="vector_entry_point"))
    with pytest.raises(RuntimeError):
        while True:
            algorithm.train()

    kept, (crash,) = incidents(algorithm), log.episodes("bad")
    assert [(e.env_index, e.error["num_envs"]) for e in kept] == [(0, 2), (1, 2)]
    (culprit,) = (e for e in kept if start_of(e) == start_of(crash))
    assert_same([*culprit.actions, culprit.error["action"]], crash.actions)
    assert "one of 2 sub-envs raised" in cli("ls", algorithm.logdir, "--incidents").out
    assert "natively vectorised" in cli("replay", algorithm.logdir, "--incidents", status=1).out


def test_a_sub_envs_process_that_dies_is_kept(build):
    config = brittle(how="die", share=1, restart=False)
    algorithm = build(config.env_runners(gym_env_vectorize_mode="async"))
    with pytest.raises(RuntimeError):
        algorithm.train()

    (episode,) = incidents(algorithm)
    assert (episode.length, episode.error["type"]) == (2, "EOFError")
    assert "process has died" in episode.error["traceback"]
    algorithm.env_runner.env.unwrapped.closed = True  # gymnasium cannot close it now


def test_the_replay_of_a_segfault_names_the_episode_the_step_and_the_line(build):
    config = brittle(how="segfault", share=1, restart=False)
    algorithm = build(config.env_runners(gym_env_vectorize_mode="async"))
    with pytest.raises(RuntimeError):
        algorithm.train()
    algorithm.env_runner.env.unwrapped.closed = True

    (episode,) = incidents(algorithm)
    source = (ROOT / "tests/envs.py").read_text().splitlines()
    line = source.index("            ctypes.string_at(0)") + 1
    out = python("-m", "rllib_tools", "replay", algorithm.logdir, "--incidents", "--trust").stdout
    assert episode.episode_id[:8] in out
    assert "ended its process at step 3: Segmentation fault, in advance at" in out
    assert f"tests/envs.py:{line}." in out


@pytest.mark.slow
@pytest.mark.parametrize("kind", [APPOConfig, DQNConfig])
def test_other_algorithms(ray_instance, log, cli, kind):
    config = kind().environment(
        BrittleWalk, env_config={"how": "raise", "share": 0.1, "log": str(log.folder)}
    )
    config.env_runners(num_env_runners=1).callbacks(RecordIncidents)
    config.reporting(min_time_s_per_iteration=1, min_sample_timesteps_per_iteration=100)
    # Not from the fixture: on Ray 2.53 an APPO cannot be stopped twice.
    algorithm = config.fault_tolerance(restart_failed_sub_environments=True).build_algo()
    try:
        while (total := algorithm.train()["incidents"]["total_lifetime"]) < 8:
            pass
    finally:
        algorithm.stop()

    assert total <= len(log.episodes("bad"))
    kept = incidents(algorithm)
    assert max(Counter(e.iteration for e in kept).values()) <= 3
    for episode in kept:
        assert_is_logged_crash(episode, log.episodes("bad"))
    assert_all_replay(cli, algorithm.logdir)


class FailsUntilTold(BrittleWalk):
    def begin(self):
        self.config["share"] = float(not Path(self.config["log"], "stop").exists())
        return super().begin()


@pytest.mark.slow
def test_it_is_written_while_an_iteration_never_ends(build, log):
    algorithm = build(brittle(log, env=FailsUntilTold, runners=2))
    training = threading.Thread(target=algorithm.train)
    training.start()
    deadline = time.monotonic() + 50
    while (
        len(list(Path(algorithm.logdir).glob("incidents/iter*"))) < 3
        and time.monotonic() < deadline
    ):
        time.sleep(0.1)
    was_training, kept = training.is_alive(), incidents(algorithm)
    (log.folder / "stop").touch()
    training.join()

    assert was_training
    assert len(kept) == len(incidents(algorithm)) == 3


def test_a_reason_has_its_bytes_for_the_whole_run(build, said, monkeypatch, tmp_path):
    monkeypatch.setattr(inbox, "MAX_BYTES", 12_000)
    config = ppo(BrittleWalk, how="raise", share=0)
    config.callbacks(RecordIncidents.options(when=bool, limit=2))
    algorithm = build(config)
    kept = [algorithm.train()["incidents"]["kept"] for _ in range(5)]

    assert kept[0] == 2 and kept[-1] == 0
    assert (
        6000
        < sum(p.stat().st_size for p in Path(algorithm.logdir, "incidents").iterdir())
        <= 12_000
    )
    assert len(said("have filled")) == 1
    restored = build(config)
    restored.restore_from_path(algorithm.save_to_path(tmp_path / "checkpoint"))
    counts = restored.train()["incidents"]
    assert counts["kept"] < 2 < counts["condition"] < counts["total_lifetime"]


def test_a_full_disk_delays_it(build):
    algorithm = build(ppo().callbacks(RecordIncidents.options(when=bool, limit=1)))
    with disk_full(algorithm):
        assert algorithm.train()["rllib_tools"]["num_callback_writes_pending"] > 0
    algorithm.train()
    assert [e.iteration for e in incidents(algorithm)] == [1, 2]


@pytest.mark.expects_fault("ZeroDivisionError")
def test_a_when_that_raises_harms_nothing(build, said):
    algorithm = build(ppo().callbacks(RecordIncidents.options(when=lambda episode: 1 / 0)))
    assert algorithm.train()["incidents"]["condition"] == 0
    assert len(said("ZeroDivisionError")) == 1


def test_fields_and_an_output_dir(build, tmp_path):
    options = RecordIncidents.options(when=is_long, fields=["actions"], output_dir=tmp_path / "out")
    build(ppo(batch=100, password="secret").callbacks(options)).train()

    episode = next(read_episodes(tmp_path / "out", incidents=True))
    assert (episode.observations, episode.infos, len(episode.actions)) == (
        None,
        None,
        episode.length,
    )
    assert not any(b"secret" in p.read_bytes() for p in tmp_path.rglob("*.*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"limit": 0}, "1 or more"), ({"when": 3}, "function"), ({"fields": ["action"]}, "'actions'")],
)
def test_a_bad_option_names_the_fix(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        RecordIncidents.options(**options)


@pytest.mark.slow
@pytest.mark.usefixtures("ray_instance")
def test_a_trial_with_remote_runners_that_dies(log, tmp_path):
    config = brittle(log, restart=False, runners=2, share=1)
    config.fault_tolerance(restart_failed_env_runners=False)
    run_config = tune.RunConfig(storage_path=str(tmp_path), verbose=0)
    (result,) = tune.Tuner("PPO", param_space=config, run_config=run_config).fit()

    assert result.error is not None
    kept = list(read_episodes(result, incidents=True))
    assert kept
    for episode in kept:
        assert_is_logged_crash(episode, log.episodes("bad"))
        assert episode.trial in result.path


@pytest.mark.slow
def test_a_script_that_ends_with_the_exception(tmp_path):
    script = f"""
from rllib_tools import RecordIncidents
from tests.envs import BrittleWalk
from tests.helpers import ppo
config = ppo(BrittleWalk, how="raise", runners=1).fault_tolerance(restart_failed_env_runners=False)
config.callbacks(RecordIncidents.options(output_dir={str(tmp_path)!r})).build_algo().train()
"""
    done = python("-c", script, check=False)
    assert done.returncode == 1
    assert f"rllib-tools show {tmp_path} --incidents --id" in done.stderr
    assert next(read_episodes(tmp_path, incidents=True)).error["type"] == "ZeroDivisionError"
