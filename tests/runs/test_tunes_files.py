"""Runs that never had this package, and their files as people save them."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.tune.utils.util import SafeFallbackEncoder

from rllib_tools import check
from rllib_tools.analysis.checks.checking import all_checks
from rllib_tools.analysis.checks.evidence.curve import Curve
from rllib_tools.analysis.compare.learner import unusual_moves
from rllib_tools.runs.finding import open_runs
from rllib_tools.runs.iterations import WINDOW, Iterations
from tests.checks.runs import RESULTS, found, levels, reasons, rows_of, trial, write_rows
from tests.envs import BrittleWalk, Walk
from tests.episodes.samples import evaluation
from tests.helpers import ppo


def history(path):
    (run,) = open_runs(path)
    return run.read()


def quoted(value):
    if isinstance(value, dict):
        return {key: quoted(each) for key, each in value.items()}
    return str(value) if isinstance(value, int | float) else value


def as_lines(rows, end="\n", **options):
    return "".join(json.dumps(row, **options) + end for row in rows)


FORMS = {
    "CR": lambda rows: as_lines(rows, "\r").encode(),
    "UTF-16 with CRLF": lambda rows: as_lines(rows, "\r\n").encode("utf-16"),
    "an array": lambda rows: json.dumps(rows).encode("utf-8-sig"),
    "an indented array": lambda rows: json.dumps(rows, indent=2).encode(),
    "indented": lambda rows: as_lines(rows, indent=2).encode(),
    "quoted numbers": lambda rows: as_lines(map(quoted, rows)).encode(),
    "newest first": lambda rows: as_lines(rows[::-1]).encode(),
    "in no order": lambda rows: as_lines(rows[::2] + rows[1::2]).encode(),
}


@pytest.mark.parametrize("form", [*FORMS, "only progress.csv"])
def test_results_read_alike_however_they_were_saved(tmp_path, form):
    folder = trial("ppo_lr_jump", tmp_path / "ppo_lr_jump")
    rows, expected = rows_of(folder), check(folder).to_dict()
    assert expected["findings"]
    if form in FORMS:
        (folder / "result.json").write_bytes(FORMS[form](rows))
    else:
        pd.json_normalize(rows, sep="/").to_csv(folder / "progress.csv", index=False)
        (folder / "result.json").unlink()
    assert check(folder).to_dict() == expected


def test_trials_that_died_before_their_first_result(tmp_path, cli):
    for number in range(11):
        folder = tmp_path / f"sweep/PPO_Env_abcde_{number:05}_{number}_2026-01-01_00-00-00"
        if number < 5:
            trial("ppo_cartpole", folder)
        else:
            folder.mkdir()
            error = f"Failure # 1\nTraceback\n\x1b[36mValueError: no port {5000 + number}\x1b[39m\n"
            (folder / "error.txt").write_text(f"{error}Try again later.\n")
    (finding,) = found(tmp_path / "sweep", "trial_died")
    assert finding.trials == tuple(f"abcde_{number:05}" for number in range(5, 11))
    assert finding.measured == "Before its first result: ValueError: no port 5005"
    assert "In 6 of 11 trials" in cli("check", "sweep", status=1).out
    assert "abcde_00010 died: ValueError: no port 5010" in cli("ls", "sweep").out
    cli("check", next((tmp_path / "sweep").glob("*00007*")), status=1)


def test_an_error_that_tune_got_over_is_only_remarked(tmp_path):
    rows = [
        row | {"date": "2026-01-01_10-00-00"} for row in rows_of(trial("ppo_cartpole", tmp_path))
    ]
    for hour, expected in ((9, []), (11, [("trial_died", "problem")])):
        error = f"Failure # 1 (occurred at 2026-01-01_{hour:02}-00-00)\nKeyError: 'wind'"
        (write_rows(tmp_path, rows) / "error.txt").write_text(error)
        assert levels(tmp_path) == expected
        assert "KeyError: 'wind'" in " ".join(str(check(tmp_path)).split())


def test_an_experiment_without_episodes_is_listed_and_ranked(tmp_path, cli):
    last = {}
    for name, lr in (("ppo_tiny_lr", 1e-9), ("ppo_cartpole", 0.001)):
        for seed in (0, 1):
            folder = tmp_path / f"sweep/{name}_{seed}"
            shutil.copytree(RESULTS / name, folder)
            (folder / "params.json").write_text(json.dumps({"lr": lr, "seed": seed}))
            last[folder.name] = rows_of(folder)[-1]["env_runners"]["episode_return_mean"]
    rows = cli("ls", "sweep", "--json").data
    assert {row["trial"]: row["training_return_mean"] for row in rows} == last
    assert "listed by training's return" in cli("ls", "sweep").out
    groups = cli("ls", "sweep", "--group", "--json").data
    assert [(g["group"], g["runs"], g["source"], g["return_mean"]) for g in groups] == [
        ("lr=0.001", 2, "training", last["ppo_cartpole_0"]),
        ("lr=1e-09", 2, "training", last["ppo_tiny_lr_0"]),
    ]
    assert "ranking is by training's return" in cli("ls", "sweep", "--group").out
    (row,) = cli("ls", "sweep", "--trial", "lr=0.001,seed=1", "--iteration", 3, "--json").data
    third = rows_of(RESULTS / "ppo_cartpole")[2]["env_runners"]["episode_return_mean"]
    assert (row["trial"], row["training_return_mean"]) == ("ppo_cartpole_1", third)
    assert "holds no episode files" in cli("ls", "sweep", "--metric", "success", status=2).err


@pytest.mark.usefixtures("ray_instance")
def test_the_old_api_stack(tmp_path):
    config = PPOConfig().api_stack(False, False).environment("Pendulum-v1").debugging(seed=0)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=2)
    config.training(train_batch_size=400, minibatch_size=400, num_epochs=1)
    algorithm = config.training(model={"fcnet_hiddens": [8]}).build_algo()
    results = [algorithm.train() for _ in range(11)]
    algorithm.stop()
    (tmp_path / "result.json").write_text(as_lines(results, cls=SafeFallbackEncoder))
    iterations = history(tmp_path).iterations
    stats = [each["info"]["learner"]["default_policy"]["learner_stats"] for each in results]
    assert iterations["learner/default_policy/kl"] == pytest.approx([each["kl"] for each in stats])
    assert iterations["episodes/count"].tolist() == [2] * 11
    assert ("value_clipped", "problem") in levels(tmp_path)
    assert "it takes 10 iterations and 200 episodes" in reasons(tmp_path)["not_improving"]


@pytest.mark.usefixtures("ray_instance")
@pytest.mark.slow
def test_a_second_trial_that_resumes_the_first_is_one_run_with_it(tmp_path, cli):
    def run(config, stop, **options):
        return tune.run(
            "PPO",
            config=config,
            stop={"training_iteration": stop},
            storage_path=str(tmp_path / "runs"),
            checkpoint_at_end=True,
            raise_on_failed_trial=False,
            verbose=0,
            **options,
        ).trials

    first, other = run(ppo(Walk).debugging(seed=tune.grid_search([0, 1])), 2)
    run(ppo(Walk).training(lr=0.5), 4, restore=first.checkpoint.path)
    (dead,) = run(ppo(BrittleWalk, how="reset", share=1), 2)
    runs = {each.name: each.read() for each in open_runs(tmp_path / "runs")}
    assert {name: len(each.iterations) for name, each in runs.items()} == {
        first.trial_id: 4,
        other.trial_id: 2,
        dead.trial_id: 0,
    }
    assert runs[first.trial_id].iterations.restores == [3]
    assert runs[first.trial_id].settings.get("lr") == 0.5
    assert "no level" in runs[dead.trial_id].error or "env" in runs[dead.trial_id].error
    assert len(cli("ls", "runs", "--json").data) == 3


def test_the_model_config_in_tunes_files_has_its_fields(tmp_path):
    printed = "DefaultModelConfig(fcnet_hiddens=[8], use_lstm=True, init=<function f at 0x1>)"
    settings = history(trial("ppo_cartpole", tmp_path, _model_config=printed)).settings
    assert (settings.has_memory, settings.get("_model_config/fcnet_hiddens")) == (True, "[8]")


@pytest.mark.parametrize("count", [20, 1000, 4000])
@pytest.mark.parametrize("is_exact", [False, True])
def test_flat_returns_seldom_seem_to_move(count, is_exact):
    """Three standard errors are passed in 0.13% of cases."""
    generator, num_moved = np.random.default_rng(count), 0
    for _ in range(150):
        returns = generator.normal(size=(20, min(count, 1000)))
        ends = np.arange(1, 21) * returns.shape[1]
        seen = returns if is_exact else [returns.ravel()[max(0, n - WINDOW) : n] for n in ends]
        own = "episodes" if is_exact else "rllib"
        rows = [
            {"iteration": n, f"{own}/count": len(each) if is_exact else count}
            | {
                f"{own}/return_{name}": getattr(each, name)()
                for name in ("mean", "std", "min", "max")
            }
            for n, each in enumerate(seen, 1)
        ]
        iterations = Iterations.of(rows, {})
        curve = Curve(iterations if is_exact else iterations.with_estimated_episodes(WINDOW))
        gain = curve.best.mean - curve.start.mean
        num_moved += curve.has_improved or gain > 6 * curve.best.error_with(curve.start)
    assert num_moved <= 2


@pytest.mark.parametrize(
    ("name", "key", "told"),
    [
        ("ppo_cartpole", "default_optimizer_learning_rate", "learning rate"),
        ("sac_inverted_pendulum", "policy_learning_rate", "learning rate"),
        ("sac_inverted_pendulum", "qf_learning_rate", "critic's learning rate"),
    ],
)
def test_a_jump_of_a_learning_rate_that_evaluation_a_has_just_missed(tmp_path, name, key, told):
    """RLlib reports the rate that the next iteration will use."""
    rows = rows_of(trial(name, tmp_path))
    at = len(rows) - 3
    for row in rows[at - 1 :]:
        row["learners"]["default_policy"][key] = 0.3
    iterations = history(write_rows(tmp_path, rows)).iterations
    moves = unusual_moves(iterations, iterations.modules, (at, at + 2))
    assert (told, 0.3) in [(move.name, move.after) for move in moves]


def test_a_check_that_raises_costs_only_its_own_findings(monkeypatch):
    monkeypatch.setattr(all_checks()["constant_reward"], "check", lambda evidence: 1 / 0)
    assert levels(RESULTS / "ppo_pendulum") == [("value_clipped", "problem")]
    assert "ZeroDivisionError" in reasons(RESULTS / "ppo_pendulum")["constant_reward"]


def test_a_record_of_a_later_format_is_refused(tmp_path, cli):
    (tmp_path / "run.json").write_text('{"format": 2, "run_id": "run-a", "settings": {}}')
    assert "Upgrade rllib_tools" in cli("check", tmp_path, status=2).err


def test_a_copy_of_a_trial_counts_once_and_the_longer_is_read(tmp_path):
    name = "PPO_Env_abcde_00000_0_2026-01-01_00-00-00"
    rows = rows_of(trial("ppo_cartpole", tmp_path / "sweep" / name))
    write_rows(trial("ppo_cartpole", tmp_path / "backup" / name), rows[:3])
    assert len(history(tmp_path).iterations) == len(rows)


def test_a_label_keeps_its_name_beside_a_folder_of_that_name(tmp_path):
    runs = {"base": {}, "other": {}, "scores": {"label": "base"}}
    for folder, fields in runs.items():
        (tmp_path / folder / "episodes").mkdir(parents=True)
        lines = evaluation(trial="default", run_id=f"run-{folder}", evaluation_id=folder, **fields)
        (tmp_path / folder / "episodes/iter_000001.jsonl").write_bytes(lines)
    names = {run.stints[0].key.run_id: run.name for run in open_runs(tmp_path)}
    assert names == {"run-scores": "base", "run-base": "run-base", "run-other": "other"}
