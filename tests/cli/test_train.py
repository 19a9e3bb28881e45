import functools
import json
import re
import shlex
import shutil
import signal
import subprocess
import sys

import pytest
from ray import tune

from examples.rover import Rover
from rllib_tools import RecordEvaluation, evaluate_checkpoint, read_episodes
from rllib_tools.compat.private import registered_env
from rllib_tools.training.experiment import build_experiment
from rllib_tools.training.launch import load_experiment
from rllib_tools.training.yaml_file import read_yaml
from tests.envs import Script
from tests.helpers import ROOT, assert_replays, python, traces

BASE = "algorithm: PPO\nenvironment: {env: CartPole-v1}\n"


@pytest.fixture
def load(tmp_path):
    def load_text(text):
        (tmp_path / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return build_experiment(read_yaml(tmp_path / "c.yaml"))

    return load_text


@pytest.mark.slow
def test_the_demo_learns_and_leaves_traces_and_episodes_that_replay(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    done = python("-m", "rllib_tools", "train", ROOT / "configs/quickstart.yaml", cwd=tmp_path)
    returns = [float(found) for found in re.findall(r"return +(\S+)", done.stdout)]
    assert (len(returns), returns[0] < 0, returns[-1] > 8) == (20, True, True)
    lines = (done.stdout + done.stderr).splitlines()
    # Ray 2.53 complains of the dashboard's absence in each process, and of a mean of no values.
    of_old_ray = re.compile("metrics exporter|Mean of empty slice|np.nanmean")
    assert len([line for line in lines if not of_old_ray.search(line)]) <= 45
    assert "tensorboard --logdir runs/PPO_" in done.stdout
    assert "driver_artifacts" not in done.stdout + done.stderr
    (trial,) = tmp_path.glob("runs/*/PPO_*")
    assert list(traces(trial)) == [f"iter_{i:06}" for i in (1, 2, 4, 8, 16, 20)]
    assert f"rllib-tools report runs/{trial.parent.name}" in done.stdout
    replay = shlex.split(re.search("rllib-tools (replay .*)", done.stdout)[1])
    assert "1 of 1 episodes confirmed" in python("-m", "rllib_tools", *replay, cwd=tmp_path).stdout
    episodes = list(read_episodes(trial))
    assert len(episodes) == 160
    for episode in episodes:
        assert_replays(episode, Rover())


@pytest.mark.slow
def test_a_failed_trial_gives_a_status_other_than_0(tmp_path):
    (tmp_path / "my_envs.py").write_text(
        "def make(config):\n    raise RuntimeError('no simulator')\n"
    )
    (tmp_path / "c.yaml").write_text(
        "algorithm: PPO\nenvironment: {env: 'my_envs:make'}\nenv_runners: {num_env_runners: 0}\n"
        "run: {storage_path: runs}"
    )
    done = python("-m", "rllib_tools", "train", "c.yaml", cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert re.search("Failed: .*no simulator", done.stdout)


@pytest.mark.sample
def test_a_factory_is_registered_only_while_it_trains_and_its_checkpoint_plays(
    ray_instance, cli, tmp_path
):
    (tmp_path / "c.yaml").write_text(
        f"""
algorithm: PPO
environment: {{env: "{__name__}:three_steps"}}
env_runners: {{num_env_runners: 0}}
training: {{train_batch_size_per_learner: 6, minibatch_size: 6, num_epochs: 1}}
run: {{storage_path: runs, name: a, stop: {{training_iteration: 1}}}}
"""
    )
    cli("train", "c.yaml")
    assert registered_env(f"{__name__}.three_steps") is None
    (trial,) = tmp_path.glob("runs/a/PPO_*")
    assert evaluate_checkpoint(trial, 1).episode_return_mean == 3


def three_steps():
    return Script({"infos": [{}] * 4})


def test_a_mistake_is_one_line(tmp_path):
    done = python("-m", "rllib_tools", "train", tmp_path / "absent.yaml", check=False)
    assert (done.returncode, done.stderr) == (
        2,
        f"error: {tmp_path}/absent.yaml: Cannot read it: No such file or directory.\n",
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_numbers_are_numbers_however_the_file_was_saved(load, encoding):
    text = BASE + "# é\ntraining: {lr: 3e-4, train_batch_size_per_learner: 1e3, gamma: .9}\n"
    config = load(text.replace("\n", "\r\n").encode(encoding)).config
    assert (
        repr((config.lr, config.train_batch_size_per_learner, config.gamma))
        == "(0.0003, 1000, 0.9)"
    )


def test_a_condition_is_text_and_not_a_module(load):
    config = load(BASE + "callbacks: [{RecordIncidents: {when: info/collision > 0}}]").config
    assert str(config.callbacks_class[0]) == "RecordIncidents.options(when='info/collision > 0')"


def test_grids_reach_into_callbacks_and_the_evaluation_function(load):
    config = load(
        BASE
        + """
training: {lr: {grid_search: [1e-3, 1e-4]}}
callbacks:
  - TraceEpisode: {select: {grid_search: [best, "builtins:len"]}}
  - ray.rllib.callbacks.callbacks:RLlibCallback
evaluation:
  custom_evaluation_function:
    RecordEvaluation: {seed: {grid_search: [1, fresh]}}
"""
    ).config
    assert config.lr == tune.grid_search([0.001, 0.0001])
    assert [str(callbacks[0]) for callbacks in config.callbacks_class["grid_search"]] == [
        "TraceEpisode.options(select='best')",
        "TraceEpisode.options(select=len)",
    ]
    assert config.custom_evaluation_function == tune.grid_search(
        [RecordEvaluation(seed=1), RecordEvaluation(seed="fresh")]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "trainig: {}", "Did you mean 'training'"),
        (BASE + "training: {num_epoch: 1}", "Did you mean 'num_epochs'"),
        (BASE + "training: {lr: '3e-4'}", "Take the quotes away"),
        (BASE + "run: {stop: 100}", "training_iteration: 100"),
        (BASE + "run:\u00a0x\nb: 1", "no-break spaces"),
        (BASE + "training: 3", "key: value"),
        (BASE + "run: {stopp: {}}", "Did you mean 'stop'"),
        (BASE + "callbacks: [TraceEpisodes]", "Did you mean 'TraceEpisode'"),
        (BASE + "callbacks: [{TraceEpisode: {selct: best}}]", "Did you mean 'select'"),
        (BASE + "evaluation: {evaluation_config: {explor: false}}", "Did you mean 'explore'"),
        (BASE + "evaluation: {custom_evaluation_function: {RecordEvaluation: {sed: 1}}}", "'seed'"),
        (BASE + "training: {lr: {grid_search: 3}}", r"grid_search: \[a, b\]"),
        (
            BASE + "training: {}\ntraining: {}",
            "Line 4: found duplicate key .training.*Merge the two",
        ),
        (BASE + "training:\n\tlr: 1", "Line 4.*spaces, not tabs"),
        (
            BASE + "training: !!python/object/apply:os.getcwd []",
            "could not determine a constructor",
        ),
        (BASE.replace("PPO", "PP0"), "Did you mean 'PPO'"),
        (BASE.replace("CartPole", "Cartpole"), "Did you mean 'CartPole-v1'"),
        (BASE.replace("CartPole-v1", "'absent:Env'"), "Cannot import 'absent:Env'"),
        ("algorithm: PPO", "No env is given"),
        ("", "one set of sections"),
    ],
)
def test_a_mistake_names_its_fix(load, text, message):
    with pytest.raises((ValueError, TypeError), match=message):
        load(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("env_runners:\n  explore: flase", "Line 4: explore must be true or false, not 'flase'"),
        ("evaluation:\n  evaluation_config:\n    explore: flase", "Line 5: explore must be true"),
        ("training:\n  lr: 0,0006", "Line 4: lr is the text '0,0006'.* without commas"),
        ("training: {lr: 0,0006}", "Line 3: .* a comma ends a value"),
        ("training:\n  gamma: {grid_search: [0.9, high]}", "Line 4: gamma must be a number"),
        ("run:\n  stop:\n    training_iteration: 1,000", "Line 5: .* without commas"),
        ("run:\n  stop: {training_iteration: 1,000}", "Line 4: .* a comma ends a value"),
        ("run:\n  name: 5", "Line 4: name must be text, not 5. Put it in quotes"),
        ("run:\n  checkpoint_config: {num_to_keep: 0}", "Line 4: .*num_to_keep"),
        ("rl_module:\n  model_config:\n    fcnet_hidens: [8]", "Line 5: .*mean 'fcnet_hiddens'"),
        (
            "rl_module:\n  model_config:\n    fcnet_hiddens: 8",
            "Line 5: fcnet_hiddens must be a list",
        ),
        ("rl_module:\n  model_config: 5", "Line 4: `model_config` must hold `key: value` lines"),
        ("evaluation:\n  evaluation_duration: -3", "Line 4: .* whole number, 1 or more, not -3"),
        ("evaluation:\n  evaluation_duration: ten", "Line 4: evaluation_duration must be a number"),
        ("evaluation:\n  evaluation_config: 5", "Line 4: `evaluation_config` must hold"),
        ("env_runners:\n  batch_mode: whole", "Line 3: .*batch_mode"),
        ("env_runners:\n  num_env_runners: 1.5", "Line 4: num_env_runners must be a whole number"),
        ("callbacks:\n  - TraceEpisode: {every: 0}", "Line 3: every must be 1 or more"),
    ],
)
def test_a_wrong_value_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(BASE + text)
    with pytest.raises(ValueError, match=message):
        load_experiment(tmp_path / "c.yaml")


def test_env_config_must_be_a_mapping(load):
    with pytest.raises(ValueError, match="env_config must be `key: value` lines, not 5"):
        load("algorithm: PPO\nenvironment: {env: CartPole-v1, env_config: 5}")


def test_values_that_are_read_as_meant(load, said):
    experiment = load(
        BASE
        + """
run: {name: 2026-01-01, stop: {env_runners/episode_return_mean: -1.5}}
env_runners: {rollout_fragment_length: auto, num_cpus_per_env_runner: 0.5, explore: false}
training: {lr: [[0, 1e-3], [1000, 1e-4]], grad_clip: null}
multi_agent: {policies: [a, b], policies_to_train: [a]}
rl_module: {model_config: {my_width: 3}}
"""
    )
    assert (experiment.run_config.name, experiment.config.explore) == ("2026-01-01", False)
    assert said("do not read the model_config key 'my_width'")


def test_it_is_yaml_1_2(load):
    experiment = load(
        """
algorithm: PPO
environment: {env: CartPole-v1, env_config: {country: NO, at: 12:30, on: off, wet: False}}
run: {stop: {training_iteration: 050}}
"""
    )
    assert experiment.run_config.stop == {"training_iteration": 50}
    expected = {"country": "NO", "at": "12:30", "on": "off", "wet": False}
    assert experiment.config.env_config == expected
    with pytest.raises(ValueError, match="explore must be true or false, not 'no'"):
        load(BASE + "env_runners: {explore: no}")


@pytest.mark.slow
def test_a_grid_over_a_setting_that_rllib_compares_runs(tmp_path):
    (tmp_path / "c.yaml").write_text(
        BASE
        + """
env_runners: {num_env_runners: 0, num_envs_per_env_runner: {grid_search: [1, 2]}}
training: {train_batch_size_per_learner: 128, num_epochs: 1}
run: {storage_path: runs, stop: {training_iteration: 1}}
"""
    )
    assert "2 of 2 trials" in python("-m", "rllib_tools", "train", "c.yaml", cwd=tmp_path).stdout
    params = [json.loads(path.read_text()) for path in tmp_path.glob("runs/*/*/params.json")]
    assert sorted(each["num_envs_per_env_runner"] for each in params) == [1, 2]


@pytest.mark.slow
def test_ctrl_c_says_how_to_resume_and_that_works(tmp_path):
    (tmp_path / "c.yaml").write_text(
        BASE
        + """
env_runners: {num_env_runners: 0}
training: {train_batch_size_per_learner: 1000, num_epochs: 1}
run:
  storage_path: runs
  stop: {training_iteration: 8}
  checkpoint_config: {checkpoint_frequency: 1}
"""
    )
    command = [sys.executable, "-m", "rllib_tools", "train", "c.yaml"]
    # A shell starts a background job, and so its children, with SIGINT ignored.
    restore = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, preexec_fn=restore
    ) as process:
        next(line for line in process.stdout if "iteration   2/8" in line)
        process.send_signal(signal.SIGINT)
        printed = process.stdout.read()
    assert process.returncode == 1
    assert "0 of 1 trials finished" in printed
    assert "interrupted" in printed
    resume = shlex.split(re.search("rllib-tools (train .*)", printed)[1])
    resumed = python("-m", "rllib_tools", *resume, cwd=tmp_path).stdout
    assert "1 of 1 trials finished" in resumed
    assert "iteration   8/8" in resumed
    assert "iteration   1/8" not in resumed
