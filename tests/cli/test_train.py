import re
import shutil

import pytest
from ray import tune

from examples.rover import Rover
from rllib_tools import RecordEvaluation, read_episodes
from rllib_tools.training.experiment import build_experiment
from rllib_tools.training.yaml_file import read_yaml
from tests.helpers import ROOT, assert_replays, python, traces

BASE = "algorithm: PPO\nenvironment: {env: CartPole-v1}\n"


@pytest.fixture
def load(tmp_path):
    def load_text(text):
        (tmp_path / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return build_experiment(read_yaml(tmp_path / "c.yaml"))

    return load_text


def test_the_demo_learns_and_leaves_traces_and_episodes_that_replay(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    done = python("-m", "rllib_tools", "train", ROOT / "configs/quickstart.yaml", cwd=tmp_path)
    returns = [float(found) for found in re.findall(r"return +(\S+)", done.stdout)]
    assert (len(returns), returns[0] < 0, returns[-1] > 8) == (20, True, True)
    assert len((done.stdout + done.stderr).splitlines()) < 45
    assert "tensorboard --logdir runs/PPO_" in done.stdout
    assert "driver_artifacts" not in done.stdout + done.stderr
    (trial,) = tmp_path.glob("runs/*/PPO_*")
    assert list(traces(trial)) == [f"iter_{i:06}" for i in (1, 2, 4, 8, 16, 20)]
    assert f"rllib-tools report runs/{trial.parent.name}" in done.stdout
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
        (BASE + "training: {}\ntraining: {}", "Line 4: 'training' stands twice"),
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
