"""What the policy thought is checked against the learner's own module, driven by hand."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from ray.rllib.connectors.env_to_module import MeanStdFilter

from rllib_tools import JsonlWriter, RecordEvaluation, TraceEpisode, read_episodes, steps_frame
from rllib_tools.evaluation.policy import policy_outputs
from tests.envs import Team, Turns
from tests.evaluation.policies import ByHand, Sensor, stacking_frames
from tests.evaluation.test_differential import Case, configure
from tests.helpers import assert_same, by_agent, evaluated, points, ppo, traces

THINKING = RecordEvaluation(policy_outputs=True)


def played(algorithm):
    algorithm.train()
    return list(read_episodes(algorithm.logdir))


def batches(by_hand, episode, agents=None):
    seen = []
    by_hand.actions(episode, agents, seen.append)
    return seen


def numbers(tensors):
    return np.array([each.detach().numpy().squeeze() for each in tensors])


def to_go(rewards, gamma):
    return [sum(r * gamma**k for k, r in enumerate(rewards[t:])) for t in range(len(rewards))]


@pytest.mark.parametrize("setup", ["filter", "frames", "lstm", "shared lstm", "in pieces"])
def test_discrete_actions_and_values(build, monkeypatch, setup):
    config = ppo(Sensor, envs=2, discrete=True).training(lr=0.02, gamma=0.9)
    config.env_runners(env_to_module_connector=lambda *_: MeanStdFilter())
    if setup == "frames":
        stacking_frames(config)
    elif "lstm" in setup:
        lstm = {"use_lstm": True, "lstm_cell_size": 8, "max_seq_len": 4}
        config.rl_module(
            model_config={"fcnet_hiddens": [8], "vf_share_layers": "shared" in setup, **lstm}
        )
    elif setup == "in pieces":
        monkeypatch.setattr(policy_outputs, "_MAX_WAITING_BYTES", 100)
    algorithm = build(evaluated(config, THINKING))
    episodes, by_hand = played(algorithm), ByHand(algorithm)
    module = by_hand.modules["default_policy"]
    for episode in episodes:
        seen = batches(by_hand, episode)
        logits = numbers(module.forward_inference(dict(b))["action_dist_inputs"] for b in seen)
        probs = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
        expected = {
            "log_prob": np.log(probs[np.arange(8), episode.actions]),
            "entropy": -(probs * np.log(probs)).sum(axis=1),
            "probs": probs,
            "value": numbers(map(module.compute_values, seen)),
            "return_to_go": to_go(episode.rewards, 0.9),
        }
        assert list(episode.policy) == list(expected)
        for name, values in expected.items():
            np.testing.assert_allclose(episode.policy[name], values, atol=1e-5, err_msg=name)
        assert np.ptp(expected["value"]) > 1e-3


@pytest.mark.sample
@pytest.mark.parametrize("explore", [False, True])
def test_a_continuous_actions_log_prob_is_on_the_modules_scale(build, explore):
    algorithm = build(evaluated(ppo(Sensor, envs=2), THINKING, overrides={"explore": explore}))
    episodes, module = played(algorithm), ByHand(algorithm).modules["default_policy"]
    for episode in episodes:
        given = module.forward_inference({"obs": torch.tensor(episode.observations[:-1])})
        mean, log_std = given["action_dist_inputs"].detach().chunk(2, dim=1)
        normal = torch.distributions.Normal(mean, log_std.exp())
        # The env gets twice the module's action, clipped to [-2, 2].
        unclipped = (np.abs(episode.actions) < 2).all(axis=1)
        log_prob = normal.log_prob(torch.tensor(episode.actions / 2)).sum(dim=1).numpy()
        np.testing.assert_allclose(
            episode.policy["log_prob"][unclipped], log_prob[unclipped], atol=1e-4
        )
        np.testing.assert_allclose(
            episode.policy["entropy"], normal.entropy().sum(dim=1), atol=1e-5
        )
        assert "probs" not in episode.policy


@pytest.mark.parametrize("name", ["DQN", "SAC"])
def test_q_values_and_nothing_that_the_module_lacks(build, said, name):
    algorithm = build(
        configure(Case(name, ("filter",))).evaluation(custom_evaluation_function=THINKING)
    )
    algorithm.train()
    weights = algorithm.learner_group.get_weights()["default_policy"]
    bolder = {key: 10 * w if key.startswith("pi.net") else w for key, w in weights.items()}
    algorithm.learner_group.set_weights({"default_policy": bolder})
    algorithm.evaluate()
    episodes, by_hand = list(read_episodes(algorithm.logdir))[-3:], ByHand(algorithm)
    assert name == "DQN" or any((np.abs(e.actions) == 2).any() for e in episodes), "none is clipped"
    module = by_hand.modules["default_policy"]
    for episode in episodes:
        observations = torch.cat([batch["obs"] for batch in batches(by_hand, episode)])
        found = module.compute_q_values(
            {"obs": observations, "actions": torch.tensor(episode.actions / 2)}
        )
        expected = (found["qf_preds"] if name == "DQN" else found).detach().numpy()
        np.testing.assert_allclose(episode.policy["q_values"], expected, atol=1e-5)
        assert set(episode.policy) == {"q_values", "return_to_go", *["log_prob"] * (name == "SAC")}
    assert not said("failed")


@pytest.mark.parametrize("env", [Team, Turns])
@pytest.mark.parametrize("runners", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_each_agent_has_its_own_at_its_own_steps(build, said, env, runners):
    config = by_agent(ppo(env, envs=3)).training(lr=0.02, gamma=0.5)
    algorithm = build(evaluated(config, THINKING, runners=runners, episodes=7))
    episodes, modules = played(algorithm), ByHand(algorithm).modules
    table = steps_frame(algorithm.logdir, keys=["policy/value"])
    for episode in episodes:
        for agent, own in episode.agents.items():
            turns = [t for t, actions in enumerate(episode.actions) if agent in actions]
            seen = torch.tensor(np.array([episode.observations[t][agent] for t in turns]))
            values = modules[own["module"]].compute_values({"obs": seen}).detach()
            policy = episode.agent(agent).policy
            np.testing.assert_allclose(policy["value"], values, atol=1e-5)
            earned = [
                sum(step.get(agent, 0) for step in episode.rewards[start:end])
                for start, end in zip(turns, [*turns[1:], None], strict=True)
            ]
            np.testing.assert_allclose(policy["return_to_go"], to_go(earned, 0.5))
            rows = table[table["episode_id"] == episode.episode_id].dropna(
                subset=f"policy/{agent}/value"
            )
            assert rows["step"].tolist() == [t + 1 for t in turns]
    assert not said("failed")


def test_actions_do_not_change_and_the_outputs_are_series(build, tmp_path):
    def run(function):
        config = ppo(envs=3).callbacks(TraceEpisode.options(source="evaluation", select="first"))
        algorithm = build(evaluated(config, function, episodes=9, overrides={"explore": True}))
        return algorithm.logdir, played(algorithm)

    (_, plain), (folder, episodes) = run(RecordEvaluation()), run(THINKING)
    assert_same([e.actions for e in episodes], [e.actions for e in plain])
    assert plain[0].policy is None
    trace = traces(folder, "evaluation")["iter_000001"]
    assert trace["trace_policy/value"] == points(episodes[0].policy["value"], 1)
    assert trace["trace_policy/probs/1"] == points(episodes[0].policy["probs"][:, 1], 1)
    with JsonlWriter(tmp_path) as writer:
        for episode in episodes:
            writer.write(episode)
    assert_same(next(read_episodes(tmp_path)).policy, episodes[0].policy)
    stored = json.loads(Path(writer.path).read_text().splitlines()[0])
    assert (stored["format"], stored["policy"]["value"]["shape"]) == (1, [episodes[0].length])
