"""Training's policy, driven by hand, must choose the actions that an evaluation recorded."""

import dataclasses
import random
import time

import numpy as np
import pytest
import tree
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.core.rl_module import RLModuleSpec

from rllib_tools import LogResults, RecordEvaluation, read_episodes
from tests.evaluation.policies import ByHand, Centre, Halve, Sensor, Sensors, on_learner

PIECES = {
    "flatten": lambda multi_agent: FlattenObservations(multi_agent=multi_agent),
    "halve": lambda multi_agent: Halve(),
    "filter": lambda multi_agent: MeanStdFilter(multi_agent=multi_agent),
    "centre": lambda multi_agent: Centre(),
}
STATEFUL = ("filter", "centre")


@dataclasses.dataclass(frozen=True)
class Case:
    algorithm: str
    pieces: tuple
    lstm: bool = False
    # Those of the evaluation. Training has a, b and c. None is a single-agent env.
    agents: str | None = None
    runners: int = 0
    local_runner: bool = True
    evaluation: str = "local"

    def __str__(self):
        parts = [self.algorithm, "+".join(self.pieces), "lstm" * self.lstm, self.agents]
        parts += [f"{self.runners}_runners", "no_local" * (not self.local_runner), self.evaluation]
        return "-".join(filter(None, parts))

    def rllib_can_train(self):
        # Its merge gives the nth state to the nth connector, which raises on another kind's.
        states = dict.fromkeys(piece for piece in self.pieces if piece in STATEFUL)
        mixed_up = any(
            piece in STATEFUL and piece != state
            for piece, state in zip(self.pieces, states, strict=False)
        )
        return (
            not (mixed_up and self.runners)
            and (self.local_runner or self.runners > 0)
            and not (self.lstm and self.algorithm in ("DQN", "SAC"))
            and not (self.algorithm == "APPO" and not self.runners)
        )


def draw_cases(count):
    generator, cases = random.Random(0), []
    while len(cases) < count:
        case = Case(
            ("PPO", "APPO", "DQN", "SAC")[len(cases) % 4],
            tuple(generator.choices([*PIECES, "filter"], k=generator.randint(1, 3))),
            generator.random() < 0.4,
            generator.choice([None, None, "abc", "ab", "abcd"]),
            generator.choice([0, 1, 2]),
            generator.random() < 0.7,
            ("none", "local", "remote", "parallel")[len(cases) // 4 % 4],
        )
        if case.rllib_can_train():
            cases.append(case)
    return cases


QUICK = [
    Case("PPO", ("flatten", "filter"), runners=1),
    Case("PPO", ("filter", "centre", "filter"), lstm=True, agents="ab", evaluation="none"),
    Case("SAC", ("centre", "halve")),
    Case("DQN", ("halve", "filter"), agents="abcd"),
]
MATRIX = draw_cases(32)


def configure(case):
    multi_agent = case.agents is not None
    if case.algorithm == "PPO":
        config = PPOConfig().training(
            train_batch_size_per_learner=64, minibatch_size=32, num_epochs=2, lr=0.02
        )
    elif case.algorithm == "APPO":
        config = APPOConfig().training(train_batch_size_per_learner=32, lr=0.005)
        config.env_runners(rollout_fragment_length=16).reporting(min_time_s_per_iteration=1)
    else:
        config = DQNConfig().training(lr=0.02)
        if case.algorithm == "SAC":
            config = SACConfig().training(actor_lr=0.02)
        config.training(
            num_steps_sampled_before_learning_starts=16,
            train_batch_size_per_learner=8,
            replay_buffer_config={"type": f"{'MultiAgent' * multi_agent}EpisodeReplayBuffer"},
        )
        config.env_runners(rollout_fragment_length=8)
        config.reporting(min_sample_timesteps_per_iteration=32, min_time_s_per_iteration=0)
    config.environment(
        Sensors if multi_agent else Sensor, env_config={"discrete": case.algorithm == "DQN"}
    )
    pieces = [PIECES[name] for name in case.pieces]
    config.env_runners(
        num_env_runners=case.runners,
        create_local_env_runner=case.local_runner,
        env_to_module_connector=lambda env, spaces, device: [make(multi_agent) for make in pieces],
    )
    model = {"fcnet_hiddens": [16], "use_lstm": case.lstm, "lstm_cell_size": 8, "max_seq_len": 4}
    config.rl_module(model_config=model).debugging(seed=0)
    if multi_agent:
        config.multi_agent(
            policies={"first", "rest"},
            policy_mapping_fn=lambda agent, episode, **_: "first" if agent == "a" else "rest",
        )
    remote = case.evaluation in ("remote", "parallel")
    if remote and case.agents == "ab":
        config.callbacks(LogResults)  # without a callback, RLlib raises before it calls us
    return config.evaluation(
        evaluation_interval=None if case.evaluation == "none" else 1,
        evaluation_duration=3,
        evaluation_num_env_runners=int(remote),
        evaluation_parallel_to_training=case.evaluation == "parallel",
        evaluation_config={
            "explore": False,
            # A connector that goes on learning would learn from the sub-env beside it.
            "num_envs_per_env_runner": 1 if "centre" in case.pieces else 2,
            "create_local_env_runner": case.local_runner or not remote,
            "env_config": {"agents": case.agents},
        },
        custom_evaluation_function=RecordEvaluation(),
    )


def check_latest(algorithm, case, by_hand, when):
    """Returns the latest evaluation's actions."""
    episodes = sorted(read_episodes(algorithm.logdir), key=lambda e: e.written_at)[-3:]
    assert {episode.iteration for episode in episodes} == {algorithm.iteration}
    agents = case.agents and case.agents.replace("d", "")
    every = []
    for episode in episodes:
        recorded = list(episode.actions)
        if agents:
            recorded = [{agent: step[agent] for agent in agents} for step in recorded]
            modules = {agent: episode.agents[agent]["module"] for agent in agents}
            assert modules == {agent: by_hand.mapping(agent, None) for agent in agents}, when
        chosen = tree.flatten(by_hand.actions(episode, agents))
        np.testing.assert_allclose(tree.flatten(recorded), chosen, atol=1e-4, err_msg=when)
        every.append(chosen)
    return np.array(every)


def come_to_rest(algorithm):
    """APPO's learner and runners work on after `train()`, and would outrun the comparison."""
    group, learner = algorithm.env_runner_group, algorithm.learner_group
    seen = None
    while seen != (now := [float(w.sum()) for w in tree.flatten(learner.get_weights())]):
        seen = now
        time.sleep(1)
    group.fetch_ready_async_reqs(tags="set_state", timeout_seconds=30)
    group.sync_env_runner_states(
        config=algorithm.config,
        env_to_module=algorithm.env_to_module_connector,
        module_to_env=algorithm.module_to_env_connector,
    )


@pytest.mark.parametrize(
    "case", [*QUICK, *(pytest.param(case, marks=pytest.mark.slow) for case in MATRIX)], ids=str
)
def test_the_recorded_actions_are_those_of_trainings_policy(build, tmp_path, case):
    algorithm = build(configure(case))

    saved = {}

    def evaluate(when):
        algorithm.evaluate()
        by_hand = ByHand(algorithm)
        if saved.get("restored"):
            # RLlib's checkpoint loses some connectors' states, and the evaluation has them all.
            by_hand.to_module = saved["restored"].to_module
        return check_latest(algorithm, case, by_hand, when)

    def train(name):
        before = ByHand(algorithm)
        saved.pop("restored", None)
        algorithm.train()
        if case.algorithm == "APPO":
            while not on_learner(algorithm, lambda learner: learner._weights_seq_no):
                algorithm.train()
            come_to_rest(algorithm)
        elif case.evaluation == "parallel" and algorithm.iteration > 1:
            check_latest(algorithm, case, before, "parallel to training")
        elif case.evaluation in ("local", "remote"):
            check_latest(algorithm, case, ByHand(algorithm), "in training")
        # Only from its first call on can an evaluation function add to checkpoints.
        actions = evaluate(f"after training the {name}")
        algorithm.save_to_path(tmp_path / name)
        saved[name] = ByHand(algorithm)
        return actions

    def restore(name):
        # RLlib drops a message to a runner that has yet to answer the one before.
        algorithm.env_runner_group.fetch_ready_async_reqs(tags="set_state", timeout_seconds=30)
        algorithm.restore_from_path(str(tmp_path / name))
        saved["restored"] = saved[name]
        return evaluate(f"after restoring the {name}")

    older = train("older")
    for _ in range(5):  # one iteration may leave all greedy actions as they were
        if not np.allclose(older, newer := train("newer"), atol=1e-3):
            break
    assert not np.allclose(older, newer, atol=1e-3), "the check could not tell the two apart"
    restore("older")
    restored = restore("newer")

    generator = np.random.default_rng(0)
    weights = tree.map_structure(
        lambda w: (w + generator.normal(0, 0.3, np.shape(w))).astype(w.dtype),
        algorithm.get_weights(),
    )
    # RLlib's `Algorithm.set_weights` raises with one agent, and without a local runner.
    (algorithm if case.agents and case.local_runner else algorithm.learner_group).set_weights(
        weights
    )
    assert not np.allclose(evaluate("after set_weights"), restored, atol=1e-3)

    if case.agents:
        algorithm.add_module(
            "v1",
            RLModuleSpec.from_module(ByHand(algorithm).modules["rest"]),
            new_agent_to_module_mapping_fn=lambda agent, *_, **__: (
                "v1" if agent == "b" else "first"
            ),
        )
        evaluate("after add_module")


def test_the_matrix_has_each_value():
    assert len({(case.algorithm, case.evaluation) for case in MATRIX}) == 16
    for field, values in {
        "algorithm": {"PPO", "APPO", "DQN", "SAC"},
        "lstm": {False, True},
        "agents": {None, "abc", "ab", "abcd"},
        "runners": {0, 1, 2},
        "local_runner": {False, True},
        "evaluation": {"none", "local", "remote", "parallel"},
    }.items():
        assert {getattr(case, field) for case in MATRIX} == values
    assert {len(case.pieces) for case in MATRIX} == {1, 2, 3}
    orders = {tuple(piece in STATEFUL for piece in c.pieces[:2]) for c in MATRIX if c.runners}
    assert orders >= {(False, True), (True, False), (True, True)}
