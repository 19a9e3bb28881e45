from pathlib import Path

import pytest
from ray.rllib.algorithms.algorithm import Algorithm

from rllib_tools import RecordEvaluation, TraceEpisode, read_episodes
from tests.envs import Script
from tests.helpers import assert_all_recorded, evaluated, ppo, shown_in, traces

BOTH = TraceEpisode.options(select="best", source="both", every=1)


@pytest.mark.parametrize("function", [RecordEvaluation(), None], ids=["recorded", "built-in"])
def test_parallel_to_training(build, log, function):
    config = ppo(log=log, envs=2).callbacks(BOTH)
    algorithm = build(evaluated(config, function, runners=1, evaluation_parallel_to_training=True))
    for iteration in (1, 2, 3):
        assert algorithm.train()["evaluation"]["env_runners"]["num_episodes"] == 5
        name, logged = f"iter_{iteration:06}", log.take("eval")
        assert shown_in(traces(algorithm.logdir, "evaluation")[name], logged)
        assert shown_in(traces(algorithm.logdir)[name], log.take("train"))
        if function:
            assert_all_recorded(list(read_episodes(algorithm.logdir, iteration=iteration)), logged)


def test_the_timesteps_unit_plays_whole_episodes_and_the_same_on_any_number_of_envs(build, log):
    seeds = []
    for envs in (1, 5):
        config = evaluated(
            ppo(log=log, envs=envs), episodes=100, evaluation_duration_unit="timesteps"
        )
        algorithm = build(config)
        reported = algorithm.evaluate()["env_runners"]
        episodes, logged = list(read_episodes(algorithm.logdir)), log.take()
        assert_all_recorded(episodes, logged)
        assert 100 <= reported["num_env_steps_sampled"] == sum(e.length for e in logged) < 130
        seeds.append([episode.seed for episode in episodes])
    assert seeds[0] == seeds[1] == list(range(1_000_000, 1_000_000 + len(seeds[0])))


@pytest.mark.slow
def test_fewer_episodes_than_runners(build, log):
    algorithm = build(evaluated(ppo(log=log, envs=2), episodes=1, runners=2))
    assert algorithm.train()["evaluation"]["env_runners"]["num_episodes"] == 1
    assert_all_recorded(list(read_episodes(algorithm.logdir)), log.episodes("eval"))


@pytest.mark.parametrize("runners", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_no_evaluation_group(build, log, runners):
    config = ppo(log=log, runners=runners).callbacks(BOTH)
    algorithm = build(evaluated(config, evaluation_interval=None))
    assert algorithm.eval_env_runner_group is None
    algorithm.train()
    assert algorithm.evaluate()["env_runners"]["num_episodes"] == 5
    logged = log.episodes("eval")
    assert_all_recorded(list(read_episodes(algorithm.logdir, iteration=1)), logged)
    assert shown_in(traces(algorithm.logdir, "evaluation")["iter_000001"], logged)
    # It played with the trained weights: a runner of its own group agrees.
    other = build(evaluated(ppo(runners=runners)))
    other.train()
    for ours, theirs in zip(
        read_episodes(algorithm.logdir), read_episodes(other.logdir), strict=True
    ):
        assert ours.actions.tolist() == theirs.actions.tolist()


class OtherScript(Script):
    def __init__(self, config):
        super().__init__({**config, "infos": [{}, {"other": 1}]})


def test_another_env_for_evaluation(build):
    algorithm = build(evaluated(ppo(Script, infos=[{}] * 5), overrides={"env": OtherScript}))
    algorithm.train()
    found = {(e.env_id, e.infos[1]["other"]) for e in read_episodes(algorithm.logdir)}
    assert found == {(f"{__name__}:OtherScript", 1)}


def test_from_checkpoint_goes_on_in_the_same_folder(build, tmp_path):
    out = tmp_path / "out"
    config = ppo().callbacks(TraceEpisode.options(output_dir=out))
    algorithm = build(evaluated(config, RecordEvaluation(output_dir=out), episodes=2))
    algorithm.train()
    algorithm.save_to_path(tmp_path / "checkpoint")
    algorithm.train()
    restored = Algorithm.from_checkpoint(str(tmp_path / "checkpoint"))
    restored.train()
    restored.stop()
    episodes = list(read_episodes(out))[::2]
    assert [episode.iteration for episode in episodes] == [1, 2, 2]
    assert episodes[0].run_id == episodes[1].run_id != episodes[2].run_id
    assert list(traces(out)) == ["iter_000001", "iter_000002", "iter_000002_2"]


def test_two_runs_given_one_folder_lose_nothing(build, tmp_path):
    config = ppo().callbacks(TraceEpisode.options(output_dir=tmp_path))
    config = evaluated(config, RecordEvaluation(output_dir=tmp_path), episodes=2)
    runs = [build(config), build(config)]
    for _ in range(3):
        for algorithm in runs:
            algorithm.train()
    run_ids = {episode.run_id for episode in read_episodes(tmp_path)}
    assert len(run_ids) == 2
    for run_id in run_ids:
        assert [e.iteration for e in read_episodes(tmp_path, trial=run_id)] == [1, 1, 2, 2, 3, 3]
    runs[0].train()
    # The other run's latest trace is not this one's to remove.
    assert [path.name for path in Path(tmp_path, "traces/train").glob("iter_000003*")] == [
        "iter_000003_2"
    ]
