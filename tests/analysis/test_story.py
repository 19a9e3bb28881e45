"""What `compare` tells, in which order, and by which names."""

import gzip
import json
import shlex

import numpy as np
import pytest

from rllib_tools import LogResults, RecordEvaluation, read_episodes
from rllib_tools.episodes.reading import streams
from rllib_tools.runs.settings import without_secrets
from tests.analysis.stories import evaluation, write
from tests.episodes.samples import line, sample
from tests.helpers import evaluated, ppo


def pole(iteration, index, *, good):
    """One point a step. The bad policy drifts from step 5 on, and falls."""
    generator = np.random.default_rng([iteration, index])
    length = int(generator.integers(30, 40) if good else generator.integers(10, 20))
    steps = np.arange(length + 1)
    drift = generator.normal(size=length + 1) / 10 + (0 if good else generator.normal(1, 0.2)) * (
        steps > 4
    )
    drift[0] = 0
    infos = [
        {
            "drift": drift[t],
            "score": float(t),
            "paid": float(t > 0),
            "voltage": 12 + iteration * 0.02 + generator.normal() * 1e-7,
            "is_success": good and t == length,
        }
        for t in steps
    ]
    policy = {
        "value": np.full(length, 10.0 * iteration) + generator.normal(size=length) / 100,
        "return_to_go": steps[:0:-1] * 0.9,
    }
    actions = np.full(length, generator.normal())
    fields = {"observations": None, "actions": actions, "infos": infos, "policy": policy}
    ending = {"terminated": not good, "truncated": good}
    return sample(index, iteration=iteration, count=30, rewards=[1.0] * length, **fields | ending)


def poles(*goods):
    return [pole(n, i, good=good) for n, good in enumerate(goods, 1) for i in range(30)]


def test_outcomes_come_first_and_the_policy_last_in_25_lines(cli, save):
    path = save(*poles(True, False))
    out = cli("compare", path, "--fail-if-worse", status=1).out
    parts = [
        "Verdict: worse",
        "success fell from 100% to 0%",
        "ending ==",
        "info/drift",
        "policy/value",
    ]
    places = [out.index(part) for part in parts]
    assert places == sorted(places)
    assert len(out.splitlines()) <= 25
    assert "part at step" not in out
    listed = [(c["section"], c["series"]) for c in cli("compare", path, "--json").data["changes"]]
    restated = {series for section, series in listed if section == "restated"}
    assert "length" in restated
    assert not any(name in out for name in ("length", "info/score", "info/paid", "return_to_go"))
    assert [each for each in listed if each[0] != "restated"] == [
        ("outcome", "ending"),
        ("behaviour", "info/drift"),
        ("behaviour", "info/voltage"),
        ("policy", "policy/value"),
    ]


@pytest.mark.parametrize(("goods", "side"), [((True, False), "b"), ((False, True), "a")])
def test_an_example_is_of_the_worse_side_where_the_two_differ(cli, save, goods, side):
    path = save(*poles(*goods))
    changes = cli("compare", path, "--json").data["changes"]
    assert {change["example"]["side"] for change in changes} == {side}
    (example,) = (change["example"] for change in changes if change["series"] == "info/drift")
    by_id = {episode.episode_id: episode for episode in poles(*goods)}
    shown, other = (
        by_id[example[k]].infos[example["step"]] for k in ("episode_id", "other_episode_id")
    )
    assert shown["drift"] - other["drift"] > 0.5
    opened = cli(*shlex.split(example["command"])[1:], "--json").data
    assert opened["episode_id"] == example["episode_id"]


def test_only_the_seeds_that_got_worse_are_listed(cli, save):
    def episode(iteration, index):
        reward = {1: 5.0, 2: 1.0 if index == 3 else 6.0}[iteration]
        return sample(index, iteration=iteration, count=12, rewards=[0.0, 0.0, reward])

    out = cli("compare", save(*(episode(n, i) for n in (1, 2) for i in range(12)))).out
    assert "1 of 12 seeds got worse, led by 103 (5 -> 1, part at step 3)." in out


def write_results(folder, **curves):
    lines = []
    for position in range(20):
        learner = {key: float(values[position]) for key, values in curves.items()}
        result = {
            "env_runners": {"episode_return_mean": 100.0 + position, "other": float("nan")},
            "evaluation": {"env_runners": {"episode_return_mean": -1.0}},
            "learners": {"default_policy": learner},
            "training_iteration": position + 1,
        }
        lines.append(json.dumps(result) + "\n")
    (folder / "result.json").write_text("".join(lines) + '{"training_iteration": 8, "env_r')


def test_what_the_learner_did_is_told_only_if_it_was_unusual(cli, tmp_path):
    generator, after = np.random.default_rng(0), np.arange(1, 21) >= 10
    restored = {"resumed_from": 8, "resumed_at": "2026-01-02", "written_at": "2026-01-03"}
    episodes = evaluation(2, 1.0) + evaluation(8, 1.0) + evaluation(12, 0.2, **restored)
    write(tmp_path / "run/episodes/1.jsonl", episodes)
    entropy = np.linspace(1, 0.8, 20) + generator.normal(size=20) / 100 - 0.7 * after
    write_results(
        tmp_path / "run",
        entropy=entropy,
        mean_kl_loss=0.01 * generator.lognormal(sigma=0.3, size=20),
        vf_loss=generator.lognormal(size=20),
        default_optimizer_learning_rate=np.linspace(1e-3, 1e-4, 20),
    )
    data = cli("compare", "run", "--iteration", 8, "--iteration", 12, "--json").data
    (move,) = data["learner"]
    assert (move["name"], move["iteration"], data["restores"]) == ("entropy", 10, [8])
    assert [move["before"], move["after"]] == entropy[8:10].tolist()
    out = cli("compare", "run", "--iteration", 8, "--iteration", 12).out
    assert "restored from iteration 8; at iteration 10, entropy" in out
    assert "learner" not in cli("compare", "run", "--iteration", 2, "--iteration", 8).out
    assert [row["training_return_mean"] for row in cli("ls", "run", "--json").data] == [
        101,
        107,
        111,
    ]


@pytest.mark.slow
def test_the_results_of_a_real_run_are_read(build, cli, tmp_path):
    schedule = [[0, 1e-4], [270, 1e-4], [271, 1e-2]]
    config = evaluated(ppo().training(lr=schedule), RecordEvaluation(output_dir=tmp_path / "run"))
    algorithm = build(LogResults.options(output_dir=tmp_path / "run").attach(config))
    results = [algorithm.train() for _ in range(2)]
    checkpoint = algorithm.save_to_path(tmp_path / "checkpoint")
    algorithm.train()
    algorithm.restore_from_path(checkpoint)
    results += [algorithm.train() for _ in range(6)]
    rows = cli("ls", "run", "--json").data
    expected = [result["env_runners"]["episode_return_mean"] for result in results]
    assert [row["training_return_mean"] for row in rows] == pytest.approx(expected, rel=1e-6)
    rates = [r["learners"]["default_policy"]["default_optimizer_learning_rate"] for r in results]
    data = cli("compare", "run", "--json").data
    assert data["restores"] == [2]
    assert cli("compare", "run", "--iteration", 3, "--json").data["restores"] == []
    (move,) = (each for each in data["learner"] if each["name"] == "learning rate")
    assert (move["iteration"], move["after"]) == (np.argmax(rates) + 1, pytest.approx(1e-2))


def write_run(folder, name, parameters, **fields):
    """As a plain loop writes it under an output_dir."""
    ids = {"run_id": f"run-{name}0123", "evaluation_id": name, "params_digest": f"params-{name}"}
    write(folder / "episodes/1.jsonl", evaluation(1, 0.5, trial="default", **ids | fields))
    (folder / "params").mkdir()
    stored = without_secrets(parameters, keeps_env=False)
    (folder / f"params/params-{name}.json").write_text(json.dumps(stored))


def test_runs_and_configs_are_named_as_the_user_names_them(cli, tmp_path):
    for name, wind in (("calm", 0), ("windy", 12)):
        parameters = {"env_config/wind": wind, "env_config/token": f"secret {name}"}
        write_run(
            tmp_path / "runs" / name, name, parameters, env_id="Kite", env_digest=f"env-{name}"
        )
    out = cli("ls", "runs").out
    assert [row.split()[:2] for row in out.splitlines()[1:3]] == [["calm", "0"], ["windy", "12"]]
    assert ("#" in out, "also differ in env_config/token" in out) == (False, True)
    for name in ("windy", "run-windy0123"):
        assert [row["trial"] for row in cli("ls", "runs", "--trial", name, "--json").data] == [
            "windy"
        ]
    out = cli("compare", "runs").out
    assert "configs differ in `wind`, 0 against 12; in `token`." in out
    assert "A: calm at iteration 1" in out
    assert ("run-" in out, "env-" in out) == (False, False)


def test_the_name_of_an_env_is_no_secret(cli, tmp_path):
    for name in ("Kite", "Drone"):
        parameters = {"env": f"<class 'my.envs.{name}'>"}
        write_run(tmp_path / "runs" / name, name, parameters, env_id=f"my.envs:{name}")
    names = [row["params"]["env"] for row in cli("ls", "runs", "--json").data]
    assert sorted(name.rstrip("'>")[-4:] for name in names) == ["Kite", "rone"]


def test_a_recorded_config_says_where_it_differs(cli, save):
    def episode(iteration, price):
        config = {"market": {"price": price, "fee": 1}}
        return sample(count=1, iteration=iteration, env_config=config, env_digest=f"env-{price}")

    assert (
        "`market/price`, 10 against 12." in cli("compare", save(episode(1, 10), episode(2, 12))).out
    )


def test_a_dip_among_evaluations_that_went_to_nan(cli, save):
    def run(*means):
        return save(
            *(
                sample(i, iteration=n, rewards=[0, 0, mean + i])
                for n, mean in enumerate(means, 1)
                for i in range(3)
            )
        )

    for means in (
        (1, 2, np.nan, np.nan),
        (np.nan, np.nan, np.nan, np.nan),
        (50, 2, -np.inf, np.nan),
    ):
        out = cli("compare", run(*means), "--dip").out
        assert "never fell" not in out
        assert "not finite at iteration" in out.splitlines()[0]
        assert "3, 4" in out.splitlines()[0]
    done = cli("compare", run(1, 2, np.nan), "--dip", "--json")
    assert (done.data, "not finite at iteration 3" in done.err) == (None, True)


def test_a_zero_sum_game_points_to_agent(cli, save):
    def game(iteration, index):
        won = (3 - iteration) * 0.1 + index * 0.01
        rewards = [{"cat": won, "mouse": -np.float32(won).item()}]
        agents = {agent: {"module": agent, "return": r} for agent, r in rewards[0].items()}
        steps = {"observations": None, "actions": None, "infos": None, "rewards": rewards}
        return sample(index, iteration=iteration, agents=agents, **steps)

    path = save(*(game(n, i) for n in (1, 2) for i in range(3)))
    for command in (["compare", "--dip"], ["compare"], ["ls"]):
        out = cli(*command, path).out
        assert ("--agent with one of cat, mouse" in out, "never fell" in out) == (True, False)
    data = cli("compare", path, "--dip", "--agent", "cat", "--json").data
    assert data["dip"]["fall"] == pytest.approx(0.1)


def test_a_compressed_file_is_opened_no_more_often_for_more_episodes(cli, tmp_path, monkeypatch):
    opened, open_text = [], streams.open_utf8
    monkeypatch.setattr(streams, "open_utf8", lambda *at: opened.append(at) or open_text(*at))
    counts = []
    for count in (20, 80):
        episodes = evaluation(1, 1.0, count)
        episodes += [sample(i, iteration=2, count=count, seed=99 + count - i) for i in range(count)]
        (tmp_path / "e.jsonl.gz").write_bytes(gzip.compress(b"".join(map(line, episodes))))
        opened.clear()
        assert len(cli("compare", "e.jsonl.gz", "--json").data["pairs"]) == count
        counts.append(len(opened))
    assert max(counts) < 10
    assert len(list(read_episodes("e.jsonl.gz"))) == 160
