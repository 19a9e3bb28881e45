"""Both features run from an installed copy, away from the checkout."""

import os
import re
import shutil
import subprocess

import pytest
from packaging.version import Version

from tests.helpers import ROOT, python

PROGRAM = """
import pathlib, rllib_tools
from ray.rllib.algorithms.ppo import PPOConfig

assert pathlib.Path(rllib_tools.__file__).is_relative_to(pathlib.Path.cwd())
assert pathlib.Path(rllib_tools.__file__).with_name("py.typed").exists()
config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
config.training(train_batch_size_per_learner=256, num_epochs=1).callbacks(rllib_tools.TraceEpisode)
config.evaluation(evaluation_interval=1, custom_evaluation_function=rllib_tools.RecordEvaluation())
algorithm = config.build_algo()
algorithm.train()
traces = list(pathlib.Path(algorithm.logdir).glob("traces/train/iter_000001/events*"))
print(len(traces), len(list(rllib_tools.read_episodes(algorithm.logdir))))
"""


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_installed_copy(tmp_path, source):
    copy = tmp_path / "source"
    shutil.copytree(
        ROOT / "rllib_tools", copy / "rllib_tools", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "-q"]
    if source == "wheel":
        python("-m", "pip", "wheel", *offline, "-w", tmp_path, copy)
        (package,) = tmp_path.glob("*.whl")
    else:
        for command in (
            "init -q",
            "add .",
            "-c user.name=test -c user.email=test@example.org commit -qm all",
        ):
            subprocess.run(["git", *command.split()], cwd=copy, check=True)
        package = f"rllib-tools[all] @ git+file://localhost{copy}"
    site = tmp_path / "elsewhere" / "site"
    python("-m", "pip", "install", *offline, "--target", site, package)
    shutil.rmtree(copy)
    done = python("-c", PROGRAM, cwd=site.parent, env={**os.environ, "PYTHONPATH": str(site)})
    assert done.stdout.split()[-2:] == ["1", "10"]
    assert (site / "bin" / "rllib-tools").exists()


def test_each_floor_is_the_version_that_the_oldest_environment_tests():
    pins = dict(
        re.findall(r"^(\S+)==([\d.]+)", (ROOT / "constraints-oldest.txt").read_text(), re.M)
    )
    project = (ROOT / "pyproject.toml").read_text()
    needed = project[project.index("dependencies = [") : project.index("[project.optional")]
    floors = dict(re.findall(r'"([\w-]+)(?:\[\w+\])?>=([\d.]+)"', needed))
    assert {"ray", "typer", "wrapt"} <= floors.keys()
    assert {name: Version(pins[name]) for name in floors} == {
        name: Version(floor) for name, floor in floors.items()
    }
