"""A score is the checkpoint's own, or there is none."""

import json
import pickle
import random
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pyarrow.fs
import pytest
import ray
import torch
import tree
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule
from ray.rllib.examples.rl_modules.classes.random_rlm import RandomRLModule

from rllib_tools import RecordEvaluation, check, evaluate_checkpoint, read_episodes
from rllib_tools.compat import pickles
from tests.evaluation.other_versions import FOLDER
from tests.evaluation.policies import READING, ByHand, Halve, Sensor, Sensors
from tests.evaluation.test_differential import Case, configure
from tests.helpers import assert_same, evaluated, ppo, python, skip_if_numpy_is_too_old

slow = pytest.mark.slow
MODULES = "learner_group/learner/rl_module"
THIS_PYTHON = "{}.{}".format(*sys.version_info)


def played(checkpoint, episodes=3, **options):
    return list(read_episodes(evaluate_checkpoint(checkpoint, episodes, **options).path))


def assert_plays_as_restored(checkpoint, agents=None):
    """The oracle is RLlib's own `Algorithm.from_checkpoint`."""
    restored = Algorithm.from_checkpoint(str(checkpoint))
    by_hand = ByHand(restored)
    restored.stop()
    for episode in played(checkpoint):
        recorded = list(episode.actions)
        if agents:
            recorded = [{agent: step[agent] for agent in agents} for step in recorded]
        expected = by_hand.actions(episode, agents)
        np.testing.assert_allclose(tree.flatten(recorded), tree.flatten(expected), atol=1e-4)


class Custom(TorchRLModule, ValueFunctionAPI):
    """A module whose code the tests change after training."""

    layers = ("hidden",)
    width = 8

    def setup(self):
        for name in self.layers:
            setattr(self, name, torch.nn.Linear(3, self.width))
        self.noise = torch.nn.Sequential(torch.nn.BatchNorm1d(self.width), torch.nn.Dropout(0.5))
        self.actor, self.critic = torch.nn.Linear(self.width, 16), torch.nn.Linear(self.width, 1)

    def encode(self, batch):
        return self.noise(sum(getattr(self, name)(batch["obs"]) for name in self.layers))

    def _forward(self, batch, **kwargs):
        return {"action_dist_inputs": self.actor(self.encode(batch))}

    def compute_values(self, batch, embeddings=None):
        return self.critic(self.encode(batch)).squeeze(-1)


def custom():
    config = ppo(Sensor, envs=2, discrete=True)
    return config.rl_module(rl_module_spec=RLModuleSpec(module_class=Custom))


@pytest.mark.sample
@pytest.mark.parametrize(
    ("trained", "now", "message"),
    [
        (
            {},
            {"layers": ("renamed",)},
            "no stored weights for renamed.bias, renamed.weight, and has no place for the stored "
            "hidden.bias, hidden.weight",
        ),
        ({}, {"layers": ("hidden", "added")}, "no stored weights for added.bias, added.weight."),
        ({"layers": ("hidden", "gone")}, {"layers": ("hidden",)}, "no place for the stored gone."),
        ({}, {"width": 9}, "does not take the stored actor.weight, critic.weight, hidden.bias"),
    ],
    ids=["renamed", "added", "removed", "resized"],
)
def test_a_module_whose_code_has_changed_is_refused(saved, cli, monkeypatch, trained, now, message):
    for name, value in trained.items():
        monkeypatch.setattr(Custom, name, value)
    checkpoint = saved(custom())
    for name, value in now.items():
        monkeypatch.setattr(Custom, name, value)
    error = cli("evaluate", checkpoint, status=2).err
    assert "'default_policy'" in error
    assert message in error
    assert not Path("evaluations").exists()


def test_weights_and_statistics_that_training_cannot_have_meant_are_refused(saved, cli):
    config = ppo(Sensor).env_runners(env_to_module_connector=lambda *_: MeanStdFilter())
    checkpoint = Path(saved(config))

    def error_after(file, spoil):
        before = (checkpoint / file).read_bytes()
        state = pickle.loads(before)
        spoil(state)
        (checkpoint / file).write_bytes(pickle.dumps(state))
        error = cli("evaluate", checkpoint, status=2).err
        (checkpoint / file).write_bytes(before)
        return error

    for value in (np.nan, np.inf):
        error = error_after(
            f"{MODULES}/default_policy/module_state.pkl",
            lambda state, value=value: state["pi.net.mlp.0.bias"].put(0, value),
        )
        assert "NaN or infinite: pi.net.mlp.0.bias." in error
    error = error_after(
        "env_runner/env_to_module_connector/MeanStdFilter/state.pkl",
        lambda state: state[None]["running_stats"][0].update(mean_array=np.full(3, np.nan)),
    )
    assert "MeanStdFilter has statistics that are NaN" in error


PIECES = []


def pieces(env, spaces, device):
    return [kind() for kind in PIECES]


def test_connectors_whose_code_has_changed(saved, monkeypatch):
    monkeypatch.setitem(globals(), "PIECES", [MeanStdFilter, Halve])
    checkpoint = saved(ppo(Sensor).env_runners(env_to_module_connector=pieces))
    played(checkpoint)
    PIECES[:] = [MeanStdFilter]
    with pytest.raises(ValueError, match="connectors differ from training's in Halve"):
        played(checkpoint)
    PIECES[:] = [Halve]
    with pytest.raises(ValueError, match="connectors differ from training's in MeanStdFilter"):
        played(checkpoint)


@pytest.mark.parametrize("use_msgpack", [False, True])
def test_without_any_one_file_the_score_is_the_same_or_there_is_none(saved, use_msgpack):
    config = configure(Case("PPO", ("filter",), agents="abc", evaluation="none"))
    config.evaluation(custom_evaluation_function=None)
    checkpoint = Path(saved(config, use_msgpack=use_msgpack))
    score = evaluate_checkpoint(checkpoint, 1).episode_return_mean
    generator, refused = random.Random(0), set()

    def check(path):
        try:
            assert evaluate_checkpoint(checkpoint, 1).episode_return_mean == score, path
        except ValueError as error:
            assert "is not whole" in str(error)
            refused.add(path.relative_to(checkpoint).with_suffix("").as_posix())

    for path in sorted(checkpoint.rglob("*")):
        if path.is_file():
            whole = path.read_bytes()
            path.write_bytes(whole[: generator.randrange(len(whole))])
            check(path)
        path.rename("aside")
        check(path)
        Path("aside").rename(path)
        if path.is_file():
            path.write_bytes(whole)
    assert refused >= {
        f"{MODULES}/rest",
        f"{MODULES}/first/module_state",
        "env_runner",
        "env_runner/env_to_module_connector/MeanStdFilter",
        "env_runner/env_to_module_connector/MeanStdFilter/state",
    }


def test_a_checkpoint_in_msgpack_on_an_object_store(saved, store):
    config = configure(Case("PPO", ("filter",), evaluation="none"))
    checkpoint = saved(config.evaluation(custom_evaluation_function=None), use_msgpack=True)
    assert Path(checkpoint, "algorithm_state.msgpack").exists()
    target = f"{store.bucket}/checkpoint"
    # With threads, older versions of pyarrow hang here.
    pyarrow.fs.copy_files(
        checkpoint, target, destination_filesystem=store.filesystem, use_threads=False
    )
    (episode,) = played(store.uri("checkpoint"), 1)
    expected = ByHand(saved.algorithm).actions(episode)
    np.testing.assert_allclose(episode.actions, expected, atol=1e-4)


def test_after_a_checkpoint_in_msgpack_arrays_still_reach_other_processes(saved):
    config = configure(Case("PPO", ("filter",), evaluation="none"))
    played(saved(config.evaluation(custom_evaluation_function=None), use_msgpack=True), 1)
    receive = ray.remote(lambda state: type(state["mean"]).__name__)
    assert ray.get(receive.remote({"mean": np.zeros(2)})) == "ndarray"


def test_a_trial_falls_back_to_the_checkpoint_before_one_that_is_half_copied(saved, cli, said):
    config = configure(Case("PPO", ("centre", "filter"), evaluation="none"))
    older = Path(saved(config, "trial/checkpoint_000000"))
    saved.algorithm.train()
    whole = Path(saved.algorithm.save_to_path(Path("whole").resolve()))
    newest = older.with_name("checkpoint_000001")
    newest.mkdir()
    returns = {e.iteration: e.episode_return for path in (older, whole) for e in played(path, 1)}
    assert returns[1] != returns[2]

    files = sorted(path.relative_to(whole) for path in whole.rglob("*") if path.is_file())
    random.Random(1).shuffle(files)
    seen = []
    for file in files:
        (episode,) = played("trial", 1)
        assert episode.episode_return == returns[episode.iteration]
        seen.append(episode.iteration)
        (newest / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(whole / file, newest / file)
    assert seen == sorted(seen)
    assert len(said("checkpoint_000000 is played in its place")) == seen.count(1) > 20
    assert played("trial", 1)[0].iteration == 2

    shutil.rmtree(newest / MODULES / "default_policy")
    assert "weights of the module 'default_policy'" in cli("evaluate", newest, status=2).err


@slow
@pytest.mark.parametrize("agents", [None, "abc"])
def test_a_checkpoint_of_two_learners(saved, tmp_path, agents):
    config = configure(Case("PPO", ("filter",), agents=agents, evaluation="none"))
    checkpoint = saved(config.learners(num_learners=2).evaluation(custom_evaluation_function=None))
    assert b"TorchDDPRLModule" in Path(checkpoint, MODULES, "class_and_ctor_args.pkl").read_bytes()
    by_hand = ByHand(saved.algorithm, learner=False)
    for episode in played(checkpoint):
        expected = tree.flatten(by_hand.actions(episode, agents))
        np.testing.assert_allclose(tree.flatten(list(episode.actions)), expected, atol=1e-4)


@pytest.mark.parametrize(
    "case",
    [
        Case("PPO", ("filter",), lstm=True, agents="abc", evaluation="none"),
        pytest.param(Case("DQN", ("filter",), evaluation="none"), marks=slow),
        pytest.param(Case("SAC", ("filter", "halve"), evaluation="none"), marks=slow),
    ],
    ids=str,
)
def test_it_plays_what_rllib_restores(saved, case):
    checkpoint = saved(configure(case).evaluation(custom_evaluation_function=None))
    assert_plays_as_restored(checkpoint, case.agents)


def league(**specs):
    """Agent a is `main`. Agent b is `rival`, if there is a spec for that."""
    specs = {"main": RLModuleSpec(model_config={"fcnet_activation": "relu"}), **specs}
    config = ppo(Sensors, agents="ab", discrete=True).rl_module(
        rl_module_spec=MultiRLModuleSpec(rl_module_specs=specs)
    )
    other = "rival" if "rival" in specs else "main"
    return config.multi_agent(
        policies=set(specs),
        policies_to_train=["main"],
        policy_mapping_fn=lambda agent, episode, **_: "main" if agent == "a" else other,
    )


def add_snapshot(algorithm, mapping, **options):
    spec = RLModuleSpec.from_module(algorithm.get_module("main"))
    algorithm.add_module("snapshot", spec, new_agent_to_module_mapping_fn=mapping, **options)


def against_snapshot(agent, episode, **kwargs):
    return "main" if agent == "a" else "snapshot"


def against_snapshot_once_begun(agent, episode, **kwargs):
    """It needs a real episode, so that nobody can ask it beforehand."""
    assert episode.observation_space
    return against_snapshot(agent, episode)


@pytest.mark.parametrize("mapping", [against_snapshot, against_snapshot_once_begun])
def test_an_opponent_that_the_learner_never_had_is_refused(saved, cli, mapping):
    checkpoint = saved(league())
    add_snapshot(saved.algorithm, mapping, add_to_learners=False)
    saved.algorithm.save_to_path(checkpoint)
    error = cli("evaluate", checkpoint, "-n", 2, status=2).err
    assert "no weights of the module 'snapshot'" in error
    assert not list(Path().rglob("*.jsonl"))


def test_an_unsaved_opponent_that_does_not_act_is_no_obstacle(saved):
    """Adding it also makes RLlib forget the activation of `main`."""
    checkpoint = saved(league())
    by_hand = ByHand(saved.algorithm)
    add_snapshot(saved.algorithm, None, add_to_learners=False)
    saved.algorithm.save_to_path(checkpoint)
    for episode in played(checkpoint):
        assert list(episode.actions) == by_hand.actions(episode, "ab")


def test_an_opponent_that_the_learner_has_plays(saved):
    checkpoint = saved(league())
    add_snapshot(saved.algorithm, against_snapshot)
    saved.algorithm.save_to_path(checkpoint)
    (episode,) = played(checkpoint, 1)
    assert episode.agents["b"]["module"] == "snapshot"
    assert list(episode.actions) == ByHand(saved.algorithm).actions(episode, "ab")


def test_an_opponent_without_a_critic_gets_no_values(build, tmp_path):
    algorithm = build(league(rival=RLModuleSpec(inference_only=True)))
    (episode,) = played(algorithm.save_to_path(tmp_path / "saved"), 1, output_dir=tmp_path)
    assert "value" in episode.policy["a"]
    assert "value" not in episode.policy["b"]


def test_a_random_opponent_needs_no_weights_and_draws_the_same_each_time(saved):
    config = league(rival=RLModuleSpec(module_class=RandomRLModule))
    checkpoint = saved(evaluated(config, episodes=2))

    def draws(episodes):
        return [step["b"] for episode in episodes for step in episode.actions]

    first = draws(played(checkpoint))
    shutil.rmtree(Path(checkpoint, MODULES, "rival"))
    assert draws(played(checkpoint)) == first != draws(played(checkpoint, seed=5))
    assert len(set(first)) > 8
    saved.algorithm.train()
    logdir = saved.algorithm.logdir
    assert draws(read_episodes(logdir, iteration=1)) == draws(read_episodes(logdir, iteration=2))


class ToTorque(ConnectorV2):
    def __call__(self, *, batch, **kwargs):
        torques = [np.array([int(action) - 2], np.float32) for action in batch["actions"][:]]
        return {**batch, "actions_for_env": torques}


def test_a_module_with_an_action_space_of_its_own(saved, cli):
    config = ppo("Pendulum-v1", batch=200).environment(normalize_actions=False)
    config.rl_module(rl_module_spec=RLModuleSpec(action_space=gym.spaces.Discrete(5)))

    def add_connector(*, env_runner, **kwargs):
        pipeline = env_runner._module_to_env
        if not isinstance(pipeline.connectors[-1], ToTorque):
            pipeline.connectors.append(ToTorque())

    checkpoint = saved(config.callbacks(on_episode_created=add_connector))
    (episode,) = played(checkpoint, 1)
    given = {"obs": torch.tensor(episode.observations[:-1])}
    logits = saved.algorithm.get_module().forward_inference(given)["action_dist_inputs"]
    assert episode.actions[:, 0].tolist() == (logits.argmax(dim=1) - 2).tolist()
    assert "does not fit" in cli("evaluate", checkpoint, "--env", "CartPole-v1", status=2).err


def test_an_env_that_does_not_fit_one_of_several_agents(saved):
    checkpoint = saved(league())
    with pytest.raises(ValueError, match=r"action space gives Box.* main was trained on Discrete"):
        played(checkpoint, env_config={"discrete": False})


@pytest.mark.skipif(ray.__version__ < "2.55", reason="RLlib itself acts in train mode there")
def test_values_are_those_of_eval_mode(saved):
    checkpoint = saved(evaluated(custom(), RecordEvaluation(policy_outputs=True)))
    module = ByHand(saved.algorithm).modules["default_policy"].eval()
    for episode in [*played(checkpoint), *read_episodes(saved.algorithm.logdir)]:
        given = {"obs": torch.tensor(episode.observations[:-1])}
        expected = module.compute_values(given).detach()
        np.testing.assert_allclose(episode.policy["value"], expected, atol=1e-5)
        logits = module._forward(given)["action_dist_inputs"]
        assert episode.actions.tolist() == logits.argmax(dim=1).tolist()


class MaskedSensors(Sensors):
    MASK = np.arange(16, dtype=np.float32) % 2

    def __init__(self, config):
        super().__init__(config)
        mask = gym.spaces.Box(0, 1, (16,), np.float32)
        space = gym.spaces.Dict(action_mask=mask, observations=READING)
        self.observation_spaces = dict.fromkeys(self.agents, space)

    def read(self):
        readings = super().read().items()
        return {a: {"action_mask": self.MASK, "observations": each} for a, each in readings}


def test_action_masking_with_several_agents_has_values(saved):
    config = ppo(MaskedSensors, agents="ab", discrete=True)
    config.multi_agent(policies={"p"}, policy_mapping_fn=lambda *_, **__: "p")
    config.rl_module(rl_module_spec=RLModuleSpec(module_class=ActionMaskingTorchRLModule))
    (episode,) = played(saved(config), 1)
    module = ByHand(saved.algorithm).modules["p"]
    for agent in "ab":
        seen = np.array([step[agent]["observations"] for step in episode.observations[:-1]])
        expected = module.compute_values({"obs": torch.tensor(seen)}).detach()
        np.testing.assert_allclose(episode.policy[agent]["value"], expected, atol=1e-5)
        assert not episode.policy[agent]["probs"][:, ::2].any()


@pytest.mark.parametrize("mean", [0.98, 1.1, 12.0])
def test_greedy_sac_says_what_it_plays_and_has_the_density_of_that(saved, cli, mean):
    checkpoint = saved(configure(Case("SAC", ("halve",), evaluation="none")))
    weights = saved.algorithm.learner_group.get_weights()["default_policy"]
    *_, weight, bias = (key for key in weights if key.startswith("pi.net"))
    weights[weight] = np.zeros_like(weights[weight])
    weights[bias] = np.array([mean, -mean, -1, -1], np.float32)
    saved.algorithm.learner_group.set_weights({"default_policy": weights})
    saved.algorithm.save_to_path(checkpoint)

    means = torch.tensor([mean, -mean], dtype=torch.float64)
    squash = torch.distributions.TanhTransform(cache_size=1)
    normal = torch.distributions.Normal(means, np.exp(-1), validate_args=False)
    density = torch.distributions.TransformedDistribution(normal, squash, validate_args=False)
    (episode,) = played(checkpoint, 1)
    # The env's actions go from -2 to 2.
    np.testing.assert_allclose(episode.actions[0], 2 * means.clamp(-1, 1), atol=1e-6)
    np.testing.assert_allclose(episode.policy["log_prob"], density.log_prob(means).sum(), rtol=1e-3)
    assert "greedy SAC plays its mean clipped" in cli("evaluate", checkpoint, "-n", 1).out
    (sampled,) = played(checkpoint, 1, explore=True)
    assert np.isnan(sampled.policy["log_prob"]).tolist() == [mean == 12] * 8


@pytest.mark.parametrize("folder", sorted(FOLDER.glob("*/cartpole")), ids=lambda p: p.parent.name)
def test_a_checkpoint_of_another_python_or_ray_scores_as_it_did_there(folder, tmp_path):
    skip_if_numpy_is_too_old(folder)
    there = json.loads((folder / "returns.json").read_text())
    result = evaluate_checkpoint(folder, 5, output_dir=tmp_path)
    episodes = list(read_episodes(result.path))
    assert [episode.episode_return for episode in episodes] == there["greedy"]
    assert result.training_return == pytest.approx(there["training"])
    assert (episodes[0].iteration, episodes[0].env_steps_trained) == (1, 500)


@pytest.mark.skipif(not np.__version__.startswith("1."), reason="it takes numpy 1")
def test_a_checkpoint_of_numpy_2_names_the_version_to_install(cli):
    checkpoint = FOLDER / "python_3.12_ray_2.61.0/cartpole"
    assert "pip install 'numpy>=2'" in cli("evaluate", checkpoint, status=2).err


@pytest.mark.skipif(THIS_PYTHON == "3.12", reason="the checkpoint is of this Python")
@pytest.mark.parametrize("name", ["lambda", pytest.param("class", marks=slow)])
def test_code_of_another_python_gets_one_line_and_no_crash(tmp_path, name):
    (checkpoint,) = FOLDER.glob(f"python_3.12_*/{name}")
    skip_if_numpy_is_too_old(checkpoint)
    done = python("-m", "rllib_tools", "evaluate", checkpoint, cwd=tmp_path, check=False)
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
    assert "3.12 pickled the function" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("path", sorted(FOLDER.glob("functions_*")), ids=lambda path: path.stem)
def test_only_the_functions_of_this_python_run(path):
    version = path.stem.removeprefix("functions_")
    for function, arguments, expected in pickles.loads(path.read_bytes()):
        if version == THIS_PYTHON:
            assert function(*arguments) == expected
        else:
            with pytest.raises(pickles.OtherPythonError, match=f"Python .*{version}.* pickled"):
                function(*arguments)


def test_all_real_code_of_this_python_is_taken_for_its_own():
    def with_inner(code):
        yield code
        for constant in code.co_consts:
            if isinstance(constant, type(code)):
                yield from with_inner(constant)

    for name in ("asyncio.base_events", "dataclasses", "ray.rllib.algorithms.algorithm"):
        source = Path(__import__(name, fromlist=["_"]).__file__).read_text()
        for code in with_inner(compile(source, name, "exec")):
            assert_same(pickles.loads(ray.cloudpickle.dumps(code)).co_code, code.co_code)


class Masked(DefaultPPOTorchRLModule):
    def setup(self):
        super().setup()
        self.register_buffer("mask", torch.tensor([0, -np.inf]))


def test_a_buffer_of_minus_infinity_is_no_finding(saved):
    checkpoint = saved(ppo().rl_module(rl_module_spec=RLModuleSpec(Masked)))
    assert "not_finite" not in [each.check for each in check(checkpoint).findings]
