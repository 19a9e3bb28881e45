import json

import pytest
from ray.rllib.algorithms.bc import BCConfig

from rllib_tools import TraceEpisode, read_episodes
from tests.envs import Walk
from tests.helpers import assert_all_recorded, evaluated, shown_in, traces
from tests.setups.algorithms import tiny

BOTH = TraceEpisode.options(select="best", source="both", every=1)


@pytest.mark.parametrize(
    "name", ["APPO", pytest.param("IMPALA", marks=pytest.mark.slow), "DQN", "SAC"]
)
def test_traces_and_records(build, log, name):
    algorithm = build(evaluated(tiny(name, log).callbacks(BOTH)))
    while len(traces(algorithm.logdir)) < 3:
        result = algorithm.train()
        iteration = result["training_iteration"]
        assert iteration < 60
        logged = log.take("eval")
        assert_all_recorded(list(read_episodes(algorithm.logdir, iteration=iteration)), logged)
        shown = shown_in(traces(algorithm.logdir, "evaluation")[f"iter_{iteration:06}"], logged)
        assert shown.total == max(episode.total for episode in logged)
    logged = log.episodes("train")
    shown = [shown_in(trace, logged) for trace in traces(algorithm.logdir).values()]
    assert len({episode.uid for episode in shown}) == len(shown)
    if name in ("DQN", "SAC"):
        assert max(e.total for e in shown) == max(e.total for e in logged)


@pytest.mark.slow
def test_bc_is_evaluated(build, log, tmp_path, said):
    row = {
        "obs": [0.0, 1.0],
        "new_obs": [1.0, 0.0],
        "actions": 1,
        "rewards": 1.0,
        "terminateds": True,
        "truncateds": False,
    }
    (tmp_path / "data.json").write_text("\n".join([json.dumps(row)] * 64))
    config = (
        BCConfig()
        .environment(Walk, env_config={"log": str(log.folder)})
        .offline_data(
            input_=[str(tmp_path / "data.json")],
            input_read_method="read_json",
            dataset_num_iters_per_learner=1,
        )
        .training(train_batch_size_per_learner=16)
        .callbacks([TraceEpisode.options(source="evaluation"), TraceEpisode.options(name="idle")])
    )
    algorithm = build(evaluated(config))
    algorithm.train()
    episodes, logged = list(read_episodes(algorithm.logdir)), log.episodes()
    assert_all_recorded(episodes, logged)
    assert episodes[0].env_steps_trained == 16
    assert shown_in(traces(algorithm.logdir, "evaluation")["iter_000001"], logged)
    assert said("source='evaluation'")
