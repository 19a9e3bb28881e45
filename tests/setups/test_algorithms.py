import json
from pathlib import Path

import pytest
import torch
from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.core.rl_module import RLModule

from rllib_tools import LogResults, SaveBestCheckpoint, StopOnThreshold, TraceEpisode, read_episodes
from tests.envs import Walk
from tests.helpers import assert_all_recorded, curves, evaluated, shown_in, traces
from tests.setups.algorithms import tiny

BOTH = TraceEpisode.options(select="best", source="both", every=1)


@pytest.mark.parametrize(
    "name", ["DQN", "SAC", *(pytest.param(n, marks=pytest.mark.slow) for n in ("APPO", "IMPALA"))]
)
def test_traces_and_records(build, log, name):
    algorithm = build(evaluated(tiny(name, log).callbacks(BOTH)))
    while len(traces(algorithm.logdir)) < 3:
        result = algorithm.train()
        iteration = result["training_iteration"]
        assert iteration < 300  # on a busy machine, an asynchronous runner starts late
        logged = log.take("eval")
        assert_all_recorded(list(read_episodes(algorithm.logdir, iteration=iteration)), logged)
        shown = shown_in(traces(algorithm.logdir, "evaluation")[f"iter_{iteration:06}"], logged)
        assert shown.total == max(episode.total for episode in logged)
    logged = log.episodes("train")
    shown = [shown_in(trace, logged) for trace in traces(algorithm.logdir).values()]
    assert len({episode.uid for episode in shown}) == len(shown)
    if name in ("DQN", "SAC"):
        assert max(e.total for e in shown) == max(e.total for e in logged)


def bc(log, tmp_path):
    row = {
        "obs": [0.0, 1.0],
        "new_obs": [1.0, 0.0],
        "actions": 1,
        "rewards": 1.0,
        "terminateds": True,
        "truncateds": False,
    }
    (tmp_path / "data.json").write_text("\n".join([json.dumps(row)] * 64))
    return (
        BCConfig()
        .environment(Walk, env_config={"log": str(log.folder)})
        .offline_data(
            input_=[str(tmp_path / "data.json")],
            input_read_method="read_json",
            dataset_num_iters_per_learner=1,
        )
        .training(train_batch_size_per_learner=16)
    )


@pytest.mark.slow
@pytest.mark.parametrize("on_envs_too", [False, True])
def test_offline_evaluation_reaches_stop_rules_the_best_and_the_log(
    build, log, tmp_path, said, on_envs_too
):
    metric = "evaluation/offline_eval_runners/default_policy/total_eval_loss"
    config = bc(log, tmp_path).environment(
        observation_space=Walk.observation_space, action_space=Walk.action_space
    )
    config.evaluation(
        offline_evaluation_interval=2,
        offline_evaluation_type="eval_loss",
        offline_eval_batch_size_per_runner=16,
    )
    if on_envs_too:
        evaluated(config, evaluation_interval=3)
    stop = StopOnThreshold.options(metric=metric, mode="min", threshold=99, hold=2)
    config.callbacks([stop, SaveBestCheckpoint.options(metric=metric, mode="min"), LogResults])
    algorithm = build(config)
    results = [algorithm.train() for _ in range(4)]
    assert [result["done"] for result in results] == [False, False, False, True]
    losses = [
        float(results[i]["evaluation"]["offline_eval_runners"]["default_policy"]["total_eval_loss"])
        for i in (1, 3)
    ]
    logged = curves(Path(algorithm.logdir, "results"))
    assert [value for _, value in logged[metric]] == pytest.approx(losses)
    assert len(logged.get("evaluation/env_runners/episode_return_mean", ())) == on_envs_too
    best = json.loads(Path(algorithm.logdir, "best/best.json").read_text())
    assert (best["value"], best["episodes"]) == (min(losses), None)
    assert not said("only when you call")
    # As the docs say to load it, since RLlib's `Algorithm.from_checkpoint` raises for BC.
    module = RLModule.from_checkpoint(
        f"{best['path']}/learner_group/learner/rl_module/default_policy"
    )
    assert module.forward_inference({"obs": torch.zeros(1, 2)})["action_dist_inputs"].shape == (
        1,
        2,
    )


@pytest.mark.slow
def test_bc_is_evaluated(build, log, tmp_path, said):
    config = bc(log, tmp_path).callbacks(
        [TraceEpisode.options(source="evaluation"), TraceEpisode.options(name="idle")]
    )
    algorithm = build(evaluated(config))
    algorithm.train()
    episodes, logged = list(read_episodes(algorithm.logdir)), log.episodes()
    assert_all_recorded(episodes, logged)
    assert episodes[0].env_steps_trained == 16
    assert shown_in(traces(algorithm.logdir, "evaluation")["iter_000001"], logged)
    assert said("source='evaluation'")
