"""`load_policy` and the ONNX file, fed the observations of recorded evaluations."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import tree
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.connectors.env_to_module import (
    FlattenObservations,
    MeanStdFilter,
    PrevActionsPrevRewards,
)
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from rllib_tools import evaluate_checkpoint, evaluate_policy, load_policy, read_episodes, watch
from rllib_tools.episodes.normalisation import read_statistics
from rllib_tools.evaluation.shipping import loaded
from tests.checks import faults
from tests.checks.test_audit import LSTM, PENDULUM, SOUND, before_module, cartpole, other
from tests.envs import Team, Turns, Walk
from tests.evaluation.policies import stacking_frames
from tests.helpers import by_agent, python
from tests.setups.test_algorithms import bc


class Mixed(gym.Env):
    """Has a part of each kind in its observation and in its action."""

    def __init__(self, config=None):
        self.observation_space = gym.spaces.Dict(
            level=gym.spaces.Box(90, 110, (2,), np.float64),
            mode=gym.spaces.Discrete(3),
            gears=gym.spaces.MultiDiscrete([2, 3]),
        )
        self.action_space = gym.spaces.Dict(
            valve=gym.spaces.Box(100, 200, (2,), np.float32), switch=gym.spaces.Discrete(3)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.t += 1
        return self.observation_space.sample(), 0.1 * action["switch"], False, self.t == 9, {}


class Normalised(gym.Wrapper):
    def __init__(self, config=None):
        env = gym.wrappers.NormalizeObservation(gym.make(PENDULUM, max_episode_steps=30))
        self.handle = env
        if (config or {}).get("clip"):
            env = gym.wrappers.TransformObservation(env, np.tanh, env.observation_space)
        super().__init__(gym.wrappers.ClipReward(env, -10, 0))


class Halved(Normalised):
    def step(self, action):
        observation, *rest = self.env.step(action)
        return observation / 2, *rest


class Holder(gym.Env):
    def __init__(self):
        self.inner = Normalised()
        self.observation_space = self.inner.observation_space
        self.action_space = self.inner.action_space

    def reset(self, **arguments):
        return self.inner.reset(**arguments)


class Fickle(faults.Net):
    """Alternates between the actions, by state that a graph cannot have."""

    def _forward_inference(self, batch, **kwargs):
        logits = self._forward(batch)["action_dist_inputs"]
        return {"action_dist_inputs": logits + logits.new_tensor(self.bias)}

    def forward_inference(self, batch, **kwargs):
        self.bias = [9.0, 0.0] if getattr(self, "bias", [0])[0] == 0 else [0.0, 9.0]
        return super().forward_inference(batch, **kwargs)


NET = {"fault": None, "fcnet_hiddens": [8]}


def filtered(config, **options):
    return before_module(config, lambda: MeanStdFilter(**options))


EXPORTABLE = {
    "filter": lambda: filtered(cartpole(PENDULUM)),
    "LSTM": lambda: filtered(cartpole(PENDULUM)).rl_module(model_config=LSTM),
    "Dict": lambda: before_module(
        cartpole(Mixed), lambda: [FlattenObservations(), MeanStdFilter()]
    ),
    "free width": lambda: cartpole(PENDULUM).rl_module(model_config={"free_log_std": True}),
    "mask": SOUND["mask"],
    "DQN": SOUND["DQN"],
    "SAC": SOUND["SAC"],
    "APPO": SOUND["APPO"],
    "IMPALA": SOUND["IMPALA"],
    "discrete SAC": lambda: other(SACConfig),
}
OTHERS = {
    "frames": lambda: stacking_frames(cartpole()),
    "rewards": lambda: cartpole(Walk).env_runners(
        env_to_module_connector=lambda *_, **__: [
            PrevActionsPrevRewards(n_prev_rewards=2, n_prev_actions=2),
            FlattenObservations(),
        ],
        episode_lookback_horizon=2,
    ),
    "team": lambda: filtered(by_agent(cartpole(Team)), multi_agent=True),
    "turns": lambda: by_agent(cartpole(Turns)).rl_module(model_config=LSTM),
}
SLOW = ("APPO", "IMPALA", "discrete SAC")


def cases(configs, slow=SLOW):
    return [
        pytest.param(config, id=name, marks=[pytest.mark.slow] * (name in slow))
        for name, config in configs.items()
    ]


def recorded(checkpoint):
    return list(read_episodes(evaluate_checkpoint(checkpoint, 3, max_steps=40, seed=7)))


def assert_close(got, expected):
    for one, another in zip(tree.flatten(got), tree.flatten(expected), strict=True):
        np.testing.assert_allclose(one, another, rtol=0, atol=1e-4)


def assert_acts_as_recorded(policy, episodes):
    for episode in episodes:
        policy.reset()
        for t, action in enumerate(episode.actions):
            seen = episode.observations[t]
            if episode.agents:
                seen = {agent: seen[agent] for agent in action}
            assert_close(policy.act(seen, episode.rewards[t - 1] if t else 0.0), action)


@pytest.mark.parametrize("config", cases(EXPORTABLE | OTHERS))
def test_the_loaded_policy_gives_the_recorded_actions(saved, config, monkeypatch):
    monkeypatch.setattr(loaded, "_KEPT_STEPS", 4)
    checkpoint = saved(config())
    assert_acts_as_recorded(load_policy(checkpoint), recorded(checkpoint))


@pytest.mark.slow
def test_a_policy_that_was_trained_offline(saved, log, tmp_path):
    spaces = {"observation_space": Walk.observation_space, "action_space": Walk.action_space}
    checkpoint = saved(bc(log, tmp_path).environment(**spaces))
    assert_acts_as_recorded(load_policy(checkpoint), recorded(checkpoint))


@pytest.mark.parametrize("config", cases(EXPORTABLE, (*SLOW, "filter", "DQN", "SAC", "mask")))
def test_the_onnx_file_gives_the_recorded_actions_for_a_batch(saved, cli, config):
    checkpoint = saved(config())
    assert "greedy action at all" in cli("export", checkpoint, "--to", "onnx").out
    session = onnxruntime.InferenceSession("policy.onnx")
    episodes = recorded(checkpoint)
    inputs = {each.name: each.shape for each in session.get_inputs()}
    state = {"state_in": np.zeros((3, inputs["state_in"][1]), "f")} if "state_in" in inputs else {}
    for t in range(min(each.length for each in episodes)):
        seen = tree.map_structure(
            lambda *own: np.array(own), *(e.observations[t] for e in episodes)
        )
        named = {
            "/".join(["observation", *path]): own for path, own in tree.flatten_with_path(seen)
        }
        outputs = session.run(None, named | state)
        state = {"state_in": outputs.pop()} if state else {}
        for row, episode in enumerate(episodes):
            assert_close([each[row] for each in outputs], episode.actions[t])


@pytest.mark.slow
def test_a_wrappers_statistics_are_part_of_the_policy(saved, cli):
    checkpoint = saved(watch(cartpole(Normalised)))
    played = evaluate_policy(
        load_policy(checkpoint), PENDULUM, 3, seed=7, env_config={"max_episode_steps": 30}
    )
    episodes = recorded(checkpoint)
    for ours, theirs in zip(read_episodes(played), episodes, strict=True):
        assert_close(ours.actions, theirs.actions)
    assert_acts_as_recorded(load_policy(checkpoint, normalise=False), episodes)
    cli("export", checkpoint, "--to", "onnx")
    raw = next(iter(read_episodes(played))).observations[:-1]
    (actions,) = onnxruntime.InferenceSession("policy.onnx").run(None, {"observation": raw})
    assert_close(actions, episodes[0].actions)

    clipped = saved(watch(cartpole(Normalised, clip=True)), "clipped")
    with pytest.raises(ValueError, match="TransformObservation follows NormalizeObservation"):
        load_policy(clipped)
    assert load_policy(clipped, normalise=True).normalisation["env"][0]["outside"]


@pytest.mark.parametrize(
    ("make", "outside"),
    [
        (Normalised, []),
        (lambda: Normalised({"clip": True}), ["TransformObservation"]),
        (Halved, ["Halved"]),
        (Holder, ["Holder"]),
        (lambda: gym.wrappers.FrameStackObservation(Normalised(), 2), ["FrameStackObservation"]),
    ],
)
def test_whatever_may_change_the_normalised_observation_is_seen(make, outside):
    vector = gym.wrappers.vector.DictInfoToList(gym.vector.SyncVectorEnv([make]))
    assert read_statistics(vector)["env"][0]["outside"] == outside


def test_a_policy_that_sees_its_rewards_does_not_act_without_them(saved):
    checkpoint = saved(OTHERS["rewards"]())
    policy, (episode, *_) = load_policy(checkpoint), recorded(checkpoint)
    policy.act(episode.observations[0])
    with pytest.raises(ValueError, match="sees its rewards"):
        policy.act(episode.observations[1])
    assert_acts_as_recorded(policy, [episode])


def test_bad_input_is_named_and_costs_no_step(saved):
    checkpoint = saved(EXPORTABLE["LSTM"]())
    policy, (episode, *_) = load_policy(checkpoint), recorded(checkpoint)
    twin = policy.copy()
    for t in range(5):
        for bad, message in (
            ([[0, 0, 0]], r"shape \(3,\), not \(1, 3\)"),
            ([0, np.nan, 0], r"NaN or infinite, at \[1\]"),
            ([0, 0, 1e39], r"NaN or infinite, at \[2\]"),
        ):
            with pytest.raises(ValueError, match=message):
                policy.act(bad)
        twin.act([9, 9, 9])
        assert_close(policy.act(episode.observations[t].tolist()), episode.actions[t])


def test_sampling_goes_by_its_own_seed(saved):
    checkpoint = saved(cartpole(PENDULUM))
    before = np.random.get_state()[1].tolist()  # noqa: NPY002
    policies = [load_policy(checkpoint, explore=True, seed=seed) for seed in (1, 1, 2)]
    one, same, another = ([each.act([0, 1, 0]).item() for _ in range(3)] for each in policies)
    assert one == same != another
    assert np.random.get_state()[1].tolist() == before  # noqa: NPY002


def test_what_cannot_be_exported_is_refused_and_leaves_no_file(saved, cli, tmp_path):
    stacked = saved(OTHERS["frames"](), "stacked")
    assert "FrameStacking" in cli("export", stacked, "--to", "onnx", status=2).err
    team = saved(OTHERS["team"](), "team")
    assert "--module first" in cli("export", team, "--to", "onnx", status=2).err
    assert "--agent" in cli("export", team, "--to", "onnx", "--module", "rest", status=2).err
    noisy = saved(
        cartpole().rl_module(rl_module_spec=RLModuleSpec(Fickle, model_config=NET)), "noisy"
    )
    assert "does not act as" in cli("export", noisy, "--to", "onnx", status=2).err
    assert not (tmp_path / "policy.onnx").exists()
    cli("export", team, "--to", "onnx", "--agent", "2")


@pytest.mark.slow
def test_loading_starts_no_cluster_and_builds_no_env(saved):
    program = (
        "import gymnasium, ray, rllib_tools, sys; del gymnasium.registry['CartPole-v1']; "
        "rllib_tools.load_policy(sys.argv[1]).act([0, 0, 0, 0]); print(ray.is_initialized())"
    )
    assert python("-c", program, saved(cartpole())).stdout == "False\n"
