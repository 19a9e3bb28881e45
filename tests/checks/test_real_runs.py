"""`watch` and `check` on real training, and on what RLlib and Tune hand back."""

import math
import pickle
import re
import shlex

import gymnasium as gym
import numpy as np
import pytest
from ray import tune
from ray.rllib.connectors.env_to_module import MeanStdFilter

from rllib_tools import check, compare, evaluate_checkpoint, read_episodes, replay, report, watch
from tests.checks.runs import found, reasons, trial
from tests.envs import Team
from tests.helpers import by_agent, needs_right_targets, ppo
from tests.setups.test_object_store import store  # noqa: F401


class Barometer(gym.ObservationWrapper):
    """CartPole with a fifth reading of about 50,000."""

    def __init__(self, config=None):
        super().__init__(gym.make("CartPole-v1"))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (5,), np.float32)

    def observation(self, observation):
        return np.append(observation, np.float32(5e4 + observation[0]))


class Brittle(Barometer):
    def step(self, action):
        return 1 / 0


def watched(config, folder=None):
    return watch(config.evaluation(evaluation_interval=1, evaluation_duration=4), folder)


@pytest.mark.sample
@needs_right_targets
def test_a_watched_run_is_checked_from_its_algorithm_and_its_best_checkpoint(build, tmp_path, cli):
    algorithm = build(watched(ppo(Barometer), tmp_path / "run"))
    results = [algorithm.train() for _ in range(2)]
    written = {path.name for path in (tmp_path / "run").iterdir()}
    folders = {"best", "episodes", "params", "results", "traces"}
    assert written == {*folders, "episode_log.csv", "results.jsonl", "run.json"}

    result = check(algorithm)
    (problem,) = result.problems
    assert (problem.check, problem.evidence.series) == ("observation_scale", "obs/4")
    assert result.read == "2 iterations and 8 evaluation episodes"
    assert not {"env_raised", "not_finite", "value_diverged"} & set(reasons(algorithm))
    assert cli("check", "run", "--json", status=1).data["findings"][0]["text"] == problem.text
    assert not (tmp_path / "evaluations").exists()

    played = cli("check", "run/best", "--json", status=1).data
    assert played["findings"][0]["check"] == "observation_scale"
    cli(*shlex.split(played["findings"][0]["command"])[1:])
    explored = [e.explore for e in read_episodes(tmp_path / "evaluations") if not e.baseline]
    assert sorted(explored) == [False] * 16 + [True] * 16

    # The other functions follow its output_dir too.
    last = [each.episode_return for each in read_episodes(algorithm, iteration=2)]
    assert np.mean(last) == results[-1]["evaluation"]["env_runners"]["episode_return_mean"]
    assert compare(algorithm).to_dict()["b"]["iteration"] == 2
    assert replay(algorithm, worst=True, env=Barometer).episodes[0].confirmed
    assert report(algorithm).size == (tmp_path / "report.html").stat().st_size


@pytest.mark.slow
def test_an_algorithm_is_checked_apart_from_an_earlier_run_in_its_folder(build, tmp_path):
    build(watched(ppo(Barometer), tmp_path)).train()
    config = ppo(Barometer).env_runners(env_to_module_connector=lambda *_, **__: MeanStdFilter())
    filtered = build(watched(config, tmp_path))
    filtered.train()
    assert not found(filtered, "observation_scale")
    assert "observation_scale" not in reasons(filtered)
    (finding,) = found(tmp_path, "observation_scale")
    assert (len(finding.trials), len(check(tmp_path).trials)) == (1, 2)


@pytest.mark.slow
def test_tunes_results_lead_to_the_output_dir_and_to_the_checkpoint(ray_instance, tmp_path, cli):
    config = watched(ppo(Barometer), tmp_path / "out").debugging(seed=tune.grid_search([0, 1]))
    run_config = tune.RunConfig(
        storage_path=str(tmp_path / "tune"), stop={"training_iteration": 1}, verbose=0
    )
    grid = tune.Tuner("PPO", param_space=config, run_config=run_config).fit()
    restored = tune.Tuner.restore(grid.experiment_path, "PPO").get_results()
    for results in (grid, restored):
        assert len(found(results, "observation_scale")[0].trials) == 2
        assert len(list(read_episodes(results))) == 8
        assert len(list(read_episodes(results[0]))) == 4
    assert check(grid[0]).read == "1 iteration and 4 evaluation episodes"
    assert report(grid).size > 0
    assert evaluate_checkpoint(grid[0], 1).episode_return_mean > 0

    # Tune's own folder has only the results, until its checkpoint is played.
    assert "output_dir" in cli("check", grid[0].path).out
    assert "[observation_scale]" in cli("check", grid[0].path, "--play", status=1).out


@pytest.mark.slow
def test_weights_that_are_not_finite_are_found_in_the_loss_and_the_checkpoint(build, tmp_path, cli):
    algorithm = build(watch(ppo("CartPole-v1"), tmp_path / "run"))
    algorithm.train()
    weights = algorithm.learner_group.get_weights()
    name = next(name for name in weights["default_policy"] if re.match("vf.*weight", name))
    weights["default_policy"][name] = weights["default_policy"][name] * math.nan
    algorithm.learner_group.set_weights(weights)
    algorithm.save_to_path(tmp_path / "checkpoint")
    assert found(tmp_path / "checkpoint", "not_finite")[0].figures == {"weights": [name]}

    algorithm.train()
    assert found(algorithm, "not_finite")[0].figures["first_iteration"] == 2


@pytest.mark.slow
def test_several_agents_are_checked_by_module(build, tmp_path):
    algorithm = build(watched(by_agent(ppo(Team)), tmp_path))
    algorithm.train()
    result = check(algorithm)
    assert not {"outside_space", "value_diverged"} & {each.check for each in result.not_checked}
    assert not result.problems


@pytest.mark.slow
@pytest.mark.parametrize("old_stack", [False, True])
def test_a_trial_that_never_had_this_package(ray_instance, tmp_path, cli, old_stack):
    config = ppo("MountainCar-v0", envs=10, batch=2000).training(minibatch_size=1000)
    config.api_stack(not old_stack, not old_stack)
    run_config = tune.RunConfig(
        storage_path=str(tmp_path), stop={"training_iteration": 3}, verbose=0
    )
    grid = tune.Tuner("PPO", param_space=config, run_config=run_config).fit()
    (problem,) = check(grid).problems
    assert (problem.check, problem.figures["episode_return"]) == ("constant_reward", -200)


@pytest.mark.slow
def test_a_run_on_an_object_store(build, store, cli):  # noqa: F811
    algorithm = build(watched(ppo(Barometer), store.uri("run")))
    algorithm.train()
    assert check(algorithm).read == "1 iteration and 4 evaluation episodes"
    shown = cli("check", store.uri("run"), "--play", status=1)
    assert "The checkpoint scores" in shown.out
    assert "dummy" not in shown.out + shown.err + str(check(algorithm).to_dict())


@pytest.mark.slow
def test_a_crash_that_ends_the_first_iteration_is_found(build, tmp_path):
    algorithm = build(watch(ppo(Brittle), tmp_path))
    with pytest.raises(RuntimeError):
        algorithm.train()
    problem, death = check(algorithm).problems
    assert death.check == "trial_died"
    assert problem.figures["place"].startswith("ZeroDivisionError in step, at test_real_runs.py")


def test_a_checkpoint_within_a_run_is_not_unpickled(tmp_path, cli):
    class Bomb:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    checkpoint = trial("ppo_cartpole", tmp_path / "trial") / "checkpoint_000000"
    checkpoint.mkdir()
    (checkpoint / "rllib_checkpoint.json").write_text("{}")
    for name in ("algorithm_state.pkl", "class_and_ctor_args.pkl", "../params.pkl"):
        (checkpoint / name).write_bytes(pickle.dumps(Bomb()))
    cli("check", "trial")
    assert not (tmp_path / "unpickled").exists()
