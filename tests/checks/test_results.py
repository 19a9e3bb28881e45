"""`check` on Tune's two files, of real runs that never had this package."""

import json
import math

import pytest

from rllib_tools import check
from rllib_tools.analysis.checks.checking import all_checks
from tests.checks.runs import (
    RESULTS,
    balance,
    cartpole,
    found,
    levels,
    play,
    reasons,
    rows_of,
    store,
    trial,
    write_rows,
)
from tests.helpers import ROOT, python

LEARNER = "default_policy"


@pytest.mark.parametrize(
    "name", ["ppo_cartpole", "appo_cartpole", "dqn_cartpole", "sac_inverted_pendulum"]
)
def test_a_sound_run_has_no_finding(name):
    assert levels(RESULTS / name) == []


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("ppo_pendulum", ("value_clipped", "problem")),
        ("ppo_mountain_car", ("constant_reward", "problem")),
        ("dqn_gamma_above_1", ("value_diverged", "problem")),
        ("ppo_lr_jump", ("entropy_collapsed", "note")),
    ],
)
def test_a_fault_comes_first(name, first):
    assert levels(RESULTS / name)[0] == first


def test_the_figures_are_those_of_the_file(cli):
    learners = [row["learners"][LEARNER] for row in rows_of(RESULTS / "ppo_pendulum")[-5:]]
    (finding,) = cli("check", RESULTS / "ppo_pendulum", "--json", status=1).data["findings"]
    for name in ("vf_loss", "vf_loss_unclipped", "vf_explained_var"):
        assert finding["figures"][name] == pytest.approx(sum(each[name] for each in learners) / 5)
    assert finding["measured"].startswith("Iterations 16-20: vf_loss")
    assert finding["evidence"]["result_key"] == f"learners/{LEARNER}/vf_loss"
    assert finding["command"] == f"tensorboard --logdir {RESULTS / 'ppo_pendulum'}"
    assert "vf_clip_param" in finding["advice"]


def test_the_function_gives_what_the_command_prints(cli):
    path = RESULTS / "ppo_pendulum"
    result = check(path)
    assert cli("check", path, status=1).out == f"{result}\n"
    assert cli("check", path, "--json", status=1).data == result.to_dict()


def test_a_run_that_is_flat_gets_notes_and_exits_with_0(cli):
    assert ("not_improving", "note") in levels(RESULTS / "ppo_tiny_lr")
    assert "Found no problems" in cli("check", RESULTS / "ppo_tiny_lr").out


def test_too_short_a_run_is_not_called_flat(tmp_path):
    write_rows(trial("ppo_tiny_lr", tmp_path), rows_of(tmp_path)[:4])
    assert not found(tmp_path, "not_improving")
    assert "Train for longer" in reasons(tmp_path)["not_improving"]


def test_a_trial_that_recorded_elsewhere_says_so(tmp_path, cli):
    config = {"custom_eval_function": "RecordEvaluation(output_dir='/elsewhere')"}
    rows = [row | {"config": config} for row in rows_of(trial("ppo_cartpole", tmp_path))]
    assert "output_dir" not in cli("check", tmp_path).out
    assert "in the run's output_dir" in cli("check", write_rows(tmp_path, rows)).out


def with_constant_return(folder, total, settings=None, **more):
    """A sound run, whose episodes are of many lengths, with one return for all of them."""
    rows = rows_of(trial("ppo_cartpole", folder, **settings or {}))
    for row in rows:
        row["env_runners"] |= {f"episode_return_{each}": total for each in ("min", "mean", "max")}
        row["env_runners"] |= more
    return write_rows(folder, rows)


def test_one_reward_that_comes_sooner_or_later_is_something_to_learn_from(tmp_path):
    assert levels(with_constant_return(tmp_path / "goal", 1.0)) == []
    assert "always the same" in reasons(tmp_path / "goal")["not_improving"]
    problem = ("constant_reward", "problem")
    assert problem in levels(with_constant_return(tmp_path / "no discount", 1.0, {"gamma": 1}))
    assert problem in levels(with_constant_return(tmp_path / "no reward", 0.0))
    # This is what RLlib reports of Acrobot's 500 steps, if they were sampled in fragments.
    lengths = {"episode_len_min": 501, "episode_len_max": 502}
    assert problem in levels(with_constant_return(tmp_path / "fragments", -500.0, **lengths))


def test_self_play_with_one_module_is_no_problem_also_if_each_evaluation_is_a_draw(tmp_path):
    run = with_constant_return(tmp_path, 0.0, module_episode_returns_mean={LEARNER: 0.0})
    agents = {name: {"module": LEARNER, "return": 0.0, "ending": "terminated"} for name in "ab"}
    store(run, [{"agents": agents, "rewards": [{"a": 0.0, "b": 0.0}], "terminated": True}] * 4)
    (finding,) = found(run, "constant_reward")
    assert (finding.level, "zero-sum" in finding.advice) == ("note", True)


def test_a_run_whose_learner_has_not_begun_is_told_so(tmp_path):
    rows = [row | {"learners": {}} for row in rows_of(trial("ppo_tiny_lr", tmp_path))]
    (finding,) = found(write_rows(tmp_path, rows), "not_improving")
    assert "no update" in finding.advice
    assert "num_steps_sampled_before_learning_starts" not in finding.advice  # PPO has none


def test_a_fall_comes_with_what_the_learner_did():
    (fall,) = found(RESULTS / "ppo_lr_jump", "return_fell")
    assert "At iteration 12, the learning rate went from 0.002 to 0.5" in fall.measured
    assert (fall.level, fall.figures["restores"]) == ("note", [])


def test_a_fall_comes_with_the_restore_that_it_followed(tmp_path):
    rows = rows_of(trial("ppo_cartpole", tmp_path))
    # The restore has lost the weights, and the policy stays as it was at first.
    after = [
        row | {"training_iteration": 20 + row["training_iteration"]}
        for row in rows_of(RESULTS / "ppo_tiny_lr")[:8]
    ]
    (fall,) = found(write_rows(tmp_path, rows + after), "return_fell")
    assert fall.figures["restores"] == [21]
    assert "restore" in fall.advice


def test_several_modules_are_judged_one_by_one(tmp_path):
    rows = rows_of(trial("ppo_two_agents", tmp_path))
    assert "problem" not in dict(levels(tmp_path)).values()
    for row in rows[6:]:
        row["learners"]["p1"]["total_loss"] = math.nan
    (finding,) = found(write_rows(tmp_path, rows), "not_finite")
    assert (finding.module, finding.figures["first_iteration"]) == ("p1", 7)


def test_a_modules_own_setting_counts(tmp_path):
    overrides = {LEARNER: {"vf_clip_param": 1000}}
    assert found(RESULTS / "ppo_pendulum", "value_clipped")
    trial("ppo_pendulum", tmp_path, algorithm_config_overrides_per_module=overrides)
    assert not found(tmp_path, "value_clipped")


def test_nan_for_no_data_is_no_finding(tmp_path):
    rows = rows_of(trial("appo_cartpole", tmp_path))
    rows[3]["learners"][LEARNER]["total_loss"] = None
    rows[-1]["learners"][LEARNER] |= {"total_loss": math.nan, "num_module_steps_trained": 0}
    rows[0]["env_runners"] |= {"episode_return_mean": math.nan, "num_episodes": 0}
    assert levels(write_rows(tmp_path, rows)) == []


def test_a_gaussians_entropy_may_pass_zero(tmp_path):
    rows = rows_of(trial("ppo_pendulum", tmp_path))
    for floor, count in ((-0.5, 0), (-6, 1)):
        for number, row in enumerate(rows):
            row["learners"][LEARNER]["entropy"] = max(floor, 1.4 - 0.7 * number)
            row["env_runners"]["episode_return_mean"] = -1300
        assert len(found(write_rows(tmp_path, rows), "entropy_collapsed")) == count


def test_certainty_is_right_once_the_task_is_solved(tmp_path):
    rows = rows_of(trial("ppo_cartpole", tmp_path))
    solved = dict.fromkeys((f"episode_return_{name}" for name in ("mean", "min", "max")), 500)
    for row in rows[12:]:
        row["learners"][LEARNER]["entropy"] = 1e-4
        row["env_runners"] |= solved
    assert levels(write_rows(tmp_path, rows)) == []


def test_an_evaluation_far_below_training_names_the_keys_and_not_their_values(tmp_path):
    overrides = {"explore": False, "env_config": {"token": "hunter2"}}
    rows = rows_of(trial("ppo_cartpole", tmp_path, evaluation_config=overrides))
    rows[-1]["evaluation"] = {"env_runners": {"episode_return_mean": 9.0}}
    (gap,) = found(write_rows(tmp_path, rows))
    assert gap.figures["differences"] == ["has another env_config/token", "takes greedy actions"]
    assert "hunter2" not in str(check(tmp_path).to_dict())


def test_a_sweep_gives_a_shared_finding_once(tmp_path, cli):
    for folder, name in (("a", "ppo_pendulum"), ("b", "ppo_cartpole"), ("c", "ppo_pendulum")):
        trial(name, tmp_path / "sweep" / folder)
    (finding,) = found(tmp_path / "sweep")
    assert finding.trials == ("a", "c")
    assert "In 2 of 3 trials: a, c." in cli("check", "sweep", status=1).out


@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_score_in_a_trials_folder_is_no_further_trial(tmp_path, is_recorded):
    folder = trial("ppo_pendulum", tmp_path / "a")
    played = [play(cartpole(), balance, seed) for seed in range(2)]
    if is_recorded:
        store(folder, [each | {"trial": "a"} for each in played])
    scored = {"label": "old", "run_id": "run-b", "params_digest": None}
    store(folder, [each | scored for each in played], iteration=6)
    result = check(folder)
    assert result.trials == ("a",)
    assert "are left out: old." in result.remarks[0]
    assert [each.trials for each in found(folder, "value_clipped")] == [("a",)]
    assert f"in {len(rows_of(folder))} iterations" in str(result)


def _indented(text):
    return "".join(f"{json.dumps(json.loads(line), indent=2)}\n" for line in text.splitlines())


def _restored(text):
    """Went back to iteration 10 from 15. What it had done in between was far off."""
    lines = text.splitlines(keepends=True)
    abandoned = [line.replace('"total_loss": ', '"total_loss": Infinity, "x": ') for line in lines]
    return "".join(lines[:10] + abandoned[10:15] + lines[10:])


SAVED = {
    "bom_crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf16": lambda text: text.encode("utf-16"),
    "blank_lines": lambda text: f"\n{text}".replace("\n", "\n\n").encode(),
    "no_last_newline": lambda text: text.rstrip().encode(),
    "indented": lambda text: _indented(text).encode(),
    "being_written": lambda text: (text + text[:300]).encode(),
    "restored": lambda text: _restored(text).encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_file_as_it_was_saved_reads_like_a_clean_one(tmp_path, save):
    clean = check(trial("ppo_pendulum", tmp_path)).to_dict()
    file = tmp_path / "result.json"
    file.write_bytes(save(file.read_text()))
    parameters = tmp_path / "params.json"
    parameters.write_bytes(parameters.read_text().encode("utf-16"))
    assert check(tmp_path).to_dict() == clean


def test_a_damaged_line_is_named(tmp_path):
    lines = (trial("ppo_pendulum", tmp_path) / "result.json").read_text().splitlines()
    (tmp_path / "result.json").write_text("\n".join([*lines[:2], lines[2][:99], *lines[3:]]))
    assert "holds no result in line 3" in check(tmp_path).remarks[0]


def test_a_damaged_config_is_named_and_the_results_own_is_taken(tmp_path):
    rows = rows_of(trial("ppo_pendulum", tmp_path))
    (tmp_path / "params.json").write_text("{,")
    assert "params.json holds no config" in check(tmp_path).remarks[0]
    assert "vf_clip_param is not known" in reasons(tmp_path)["value_clipped"]
    write_rows(tmp_path, [row | {"config": {"vf_clip_param": 10}} for row in rows])
    assert levels(tmp_path) == [("value_clipped", "problem")]


def test_a_trial_that_raised_does_not_pass_for_healthy(tmp_path):
    (trial("ppo_cartpole", tmp_path) / "error.txt").write_text("Failure\nKeyError: 'wind'\n")
    assert levels(tmp_path) == [("trial_died", "problem")]
    assert "After iteration 20: KeyError: 'wind'" in str(check(tmp_path))


def test_what_needs_episodes_is_listed_with_how_to_record_them():
    unchecked = reasons(RESULTS / "ppo_cartpole")
    for name in ("outside_space", "same_episodes", "env_raised", "not_finite", "success_fell"):
        assert "watch(config)" in unchecked[name]
    assert "value_clipped" not in unchecked


def test_ignore_leaves_a_check_out_and_refuses_a_misspelt_one(cli):
    cli("check", RESULTS / "ppo_pendulum", "--ignore", "value_clipped")
    assert "value_clipped" in cli("check", ".", "--ignore", "value_cliped", status=2).err


def test_nothing_to_check_is_one_line(tmp_path, cli):
    assert "nothing to check" in cli("check", tmp_path, status=2).err
    assert "does not exist" in cli("check", "absent", status=2).err
    write_rows(tmp_path, [{"training_iteration": 1, "accuracy": 0.9}])
    (tmp_path / "other.jsonl").write_text('{"a": 1}\n')
    assert "nothing to check" in cli("check", tmp_path, status=2).err


def test_play_needs_one_trial_with_a_checkpoint(tmp_path, cli):
    trial("ppo_cartpole", tmp_path / "a")
    assert "no checkpoint to play" in cli("check", "a", "--play", status=2).err
    trial("ppo_cartpole", tmp_path / "b")
    assert "takes one trial" in cli("check", ".", "--play", status=2).err


def test_a_run_is_checked_without_ray_or_torch():
    run = ROOT / "tests/data/release_0.2.0"
    program = (
        f"import sys, rllib_tools; rllib_tools.check({str(RESULTS)!r}); "
        f"rllib_tools.check({str(run)!r}); print({{'ray', 'torch'}} & set(sys.modules))"
    )
    assert python("-c", program).stdout == "set()\n"


def test_the_guide_has_a_section_for_each_check():
    page = (ROOT / "docs/guides/does-not-learn.md").read_text()
    assert [name for name in all_checks() if f"### `{name}`" not in page] == []
