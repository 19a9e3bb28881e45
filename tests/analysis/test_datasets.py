"""Datasets, as Minari and RLlib read them, against the env's own log."""

import gymnasium as gym
import numpy as np
import pytest
import tree
from gymnasium import spaces
from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.connectors.env_to_module import FlattenObservations
from ray.rllib.utils.compression import unpack
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space, unsquash_action

from rllib_tools import RecordEvaluation, read_episodes
from rllib_tools.episodes.spaces import build_space, describe_space
from tests.envs import Spaces, Team
from tests.episodes.samples import sample
from tests.helpers import assert_same, by_agent, evaluated, ppo

SEEN = spaces.Dict(
    camera=spaces.Box(0, 255, (32, 32, 3), np.uint8),
    parts=spaces.Tuple([spaces.Discrete(3), spaces.Box(-np.inf, np.inf, (2,), np.float64)]),
)
DONE = spaces.Tuple([spaces.Discrete(2), spaces.Box(100, 200, (2,), np.float32)])
UNUSUAL = spaces.Dict(
    bits=spaces.MultiBinary(3),
    listed=spaces.MultiBinary([3]),
    dials=spaces.MultiDiscrete([3, 4], dtype=np.int32),
    word=spaces.Text(5, charset="ab \u00e9"),
)
PLAIN = {"observation": describe_space(spaces.Box(-9, 9, (2,))), "action": describe_space(DONE[0])}


@pytest.fixture
def minari(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    return pytest.importorskip("minari", minversion="0.5.4")


def flattened(config):
    return config.env_runners(env_to_module_connector=lambda *_, **__: FlattenObservations())


@pytest.fixture
def nested(build, log):
    config = flattened(ppo(Spaces, log, observation_space=SEEN, action_space=DONE))
    algorithm = build(evaluated(config, episodes=3))
    algorithm.evaluate()
    return algorithm.logdir


def stacked(steps):
    return tree.map_structure(lambda *leaves: np.stack(leaves), *steps)


def test_minari_gets_nested_spaces_and_images_exact(minari, cli, nested, log):
    out = cli("export", nested, "--to", "minari", "-o", "ours/best-v0").out
    assert "in line with the rewards: info/x." in out
    assert list(minari.list_local_datasets()) == ["ours/best-v0"]
    dataset, logged = minari.load_dataset("ours/best-v0"), log.episodes("eval")
    assert (dataset.observation_space, dataset.action_space) == (SEEN, DONE)
    seeds = [each["seed"] for each in dataset.storage.get_episode_metadata(range(3))]
    assert seeds == [each.seed for each in logged]
    for episode, expected in zip(dataset, logged, strict=True):
        assert_same(episode.observations, stacked(expected.observations))
        assert_same(episode.actions, stacked(expected.actions))
        assert episode.rewards.tolist() == expected.rewards
        assert episode.terminations.tolist() == [False, False, False, True]
        assert (episode.truncations.any(), episode.infos["x"].tolist()) == (False, [1, 2, 3, 4])


def test_infos_that_minari_cannot_hold_are_named(minari, cli, save):
    infos = [
        {
            "n": [0, 0.5, np.nan, True][t],
            "deep": {"v": np.full(2, t, np.int8), **({"rare": 1} if t == 2 else {})},
            "text": "é" * t,
            "a/b": 1,
            7: 1,
            "ragged": [0] * t,
            "none": None,
            "huge": 2**60 + 1 if t else 0.5,
        }
        for t in range(4)
    ]
    path = save(sample(count=1, infos=infos, spaces=PLAIN, terminated=False))
    out = cli("export", path, "--to", "minari", "-o", "odd-v0").out
    assert ": info/deep/rare, info/a%2Fb, info/7, info/ragged, info/none, info/huge." in out
    (episode,) = minari.load_dataset("odd-v0")
    assert episode.infos.keys() == {"n", "deep", "text"}
    assert_same(episode.infos["n"], np.array([0, 0.5, np.nan, 1]))
    assert_same(episode.infos["deep"], {"v": np.array([[t, t] for t in range(4)], np.int8)})
    assert [text.decode() for text in episode.infos["text"]] == ["", "é", "éé", "ééé"]
    assert episode.truncations.tolist() == [False, False, True]


def test_a_failed_export_leaves_nothing_and_replaces_nothing(minari, cli, save, tmp_path):
    other = {**PLAIN, "action": describe_space(spaces.Discrete(5))}
    path = save(sample(0, count=2, spaces=PLAIN), sample(1, count=2, spaces=other))
    export = "export", path, "--to", "minari", "-o"
    assert "spaces differ" in cli(*export, "ours/a-v0", status=2).err
    assert list((tmp_path / "minari").iterdir()) == []
    assert "such as rover/best-v0" in cli(*export, "../a", status=2).err
    cli(*export, "ours/a-v0", "--seed", 100)
    assert "exists" in cli(*export, "ours/a-v0", "--seed", 101, status=2).err
    assert minari.load_dataset("ours/a-v0").action_space.n == 2


def test_minari_gets_spaces_that_equal_the_envs(minari, cli, save):
    UNUSUAL.seed(0)
    observations = [UNUSUAL.sample() for _ in range(4)]
    described = {**PLAIN, "observation": describe_space(UNUSUAL)}
    path = save(sample(count=1, spaces=described, observations=observations))
    out = cli("export", path, "--to", "minari", "-o", "odd-v0").out
    dataset = minari.load_dataset("odd-v0")
    assert dataset.observation_space == UNUSUAL
    assert "cannot hold the space" not in out
    assert list(dataset[0].observations["word"]) == [each["word"] for each in observations]
    assert_same(dataset[0].observations["dials"], np.stack([o["dials"] for o in observations]))


def halve_rewards(*, env, **kwargs):
    envs = env.unwrapped.envs
    envs[0] = gym.wrappers.TransformReward(envs[0], lambda reward: reward / 2)


@pytest.mark.parametrize(
    ("env_config", "fields", "wrap", "reason"),
    [
        ({}, None, None, None),
        ({"g": 5.0}, ["observations", "actions", "rewards", "env_config"], None, None),
        ({"g": 5.0}, None, None, "had an env_config"),
        ({}, None, halve_rewards, "does not replay"),
    ],
)
def test_minari_recovers_the_env_if_that_is_the_one_that_was_played(
    minari, cli, build, env_config, fields, wrap, reason
):
    config = ppo("Pendulum-v1", **env_config).callbacks(on_environment_created=wrap)
    function = RecordEvaluation(fields=fields)
    config.evaluation(evaluation_duration=2, custom_evaluation_function=function)
    algorithm = build(config)
    algorithm.evaluate()
    out = cli("export", algorithm.logdir, "--to", "minari", "-o", "pendulum-v0").out
    dataset = minari.load_dataset("pendulum-v0")
    if reason:
        assert (reason in out, dataset.env_spec) == (True, None)
        return
    env, episode = dataset.recover_environment(), dataset[1]
    assert (env.spec.id, env.unwrapped.g) == ("Pendulum-v1", env_config.get("g", 10))
    (metadata,) = dataset.storage.get_episode_metadata([1])
    env.reset(seed=metadata["seed"])
    assert [env.step(action)[1] for action in episode.actions] == episode.rewards.tolist()


@pytest.mark.sample
def test_one_agents_dataset(minari, cli, build):
    algorithm = build(evaluated(by_agent(ppo(Team)), episodes=2))
    algorithm.evaluate()
    cli("export", algorithm.logdir, "--to", "minari", "-o", "one-v0", "--agent", 1)
    returns = [episode.agents[1]["return"] for episode in read_episodes(algorithm.logdir)]
    assert [each.rewards.sum() for each in minari.load_dataset("one-v0")] == pytest.approx(returns)


@pytest.mark.parametrize(
    "space",
    [
        SEEN,
        spaces.Box(np.array([-np.inf, 0.1], np.float32), np.array([1, np.inf], np.float32)),
        spaces.Box(0, 2**63 - 1, (), np.int64),
        spaces.MultiDiscrete([[2, 3]], start=[[1, -1]]),
        spaces.MultiBinary([2, 2]),
        spaces.Text(5, min_length=2),
        *UNUSUAL.values(),
    ],
)
def test_a_space_comes_back(space):
    assert build_space(describe_space(space)) == space


def test_rllibs_rows_hold_nested_spaces(cli, nested, log, said):
    import pyarrow.parquet

    cli("export", nested, "--to", "rllib")
    assert said("input_compress_columns")
    table, logged = pyarrow.parquet.read_table("dataset").to_pydict(), log.episodes("eval")
    for name, part in (("obs", slice(-1)), ("new_obs", slice(1, None))):
        expected = [each for episode in logged for each in episode.observations[part]]
        assert_same(stacked(list(map(unpack, table[name]))), stacked(expected))
    struct = get_base_struct_from_space(DONE)
    actions = stacked([unsquash_action(unpack(each), struct) for each in table["actions"]])
    expected = stacked([action for episode in logged for action in episode.actions])
    assert (actions[0] == expected[0]).all() and np.allclose(actions[1], expected[1], atol=1e-4)


@pytest.mark.slow
def test_bc_learns_from_nested_spaces(cli, save, build, tmp_path):
    seen = spaces.Dict(
        cue=spaces.MultiBinary(1), more=spaces.Tuple([spaces.Box(-1, 1, (2,))]), seed=0
    )
    done = spaces.Dict(answer=spaces.Discrete(2), push=spaces.Box(100, 200, (1,)))
    observations = [seen.sample() for _ in range(257)]
    actions = [
        {"answer": o["cue"][0], "push": np.full(1, 175, np.float32)} for o in observations[:-1]
    ]
    described = {"observation": describe_space(seen), "action": describe_space(done)}
    steps = {"observations": observations, "actions": actions, "rewards": [1.0] * 256}
    cli("export", save(sample(count=1, spaces=described, infos=None, **steps)), "--to", "rllib")
    config = (
        flattened(BCConfig())
        .environment(Spaces, env_config={"observation_space": seen, "action_space": done})
        .offline_data(
            input_=[str(tmp_path / "dataset")],
            input_compress_columns=["obs", "new_obs", "actions"],
            dataset_num_iters_per_learner=200,
            materialize_mapped_data=True,
            map_batches_kwargs={"concurrency": 1},
        )
        .training(lr=0.005, train_batch_size_per_learner=128)
        .learners(
            learner_connector=lambda *_: FlattenObservations(seen, done, as_learner_connector=True)
        )
        .rl_module(model_config={"fcnet_hiddens": [16]})
        .debugging(seed=0)
    )
    algorithm = build(evaluated(config))
    algorithm.train()
    for episode in read_episodes(algorithm.logdir):
        for observation, action in zip(episode.observations, episode.actions, strict=False):
            assert action["answer"] == observation["cue"][0]
            assert action["push"] == pytest.approx(175, abs=8)
