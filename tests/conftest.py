"""One Ray instance for all tests, which sends nothing off the machine."""

import json
import logging
import os
import runpy
import shutil
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent.parent
STARTUP = ROOT / "tests/startup"
PROGRESS = ("Playing ", "Experiments on the env: ")

# As in the Makefile, so that a bare `pytest` is as safe. This must precede importing Ray.
_home = tempfile.mkdtemp(prefix="rllib-tools-home-")
Path(_home, "ray_bootstrap_config.yaml").write_text("{}")
_fault_file = Path(_home, "faults.jsonl")
_fault_file.touch()
os.environ.update(
    HOME=_home,
    TESTS_FAULT_FILE=str(_fault_file),
    # A script that a test runs starts a Ray of its own too, also if another runs on the machine.
    RAY_ADDRESS="local",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    AWS_EC2_METADATA_DISABLED="true",
    PYTHONPATH=os.pathsep.join([str(ROOT), str(STARTUP)]),
    OMP_NUM_THREADS="1",
    WANDB_MODE="offline",
    WANDB_ERROR_REPORTING="false",
    MLFLOW_DISABLE_TELEMETRY="true",
)

runpy.run_path(str(STARTUP / "sitecustomize.py"))

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before `-m` picks by the marks
def pytest_collection_modifyitems(items):
    for item in items:
        if "ray_instance" in item.fixturenames and not item.get_closest_marker("sample"):
            item.add_marker(pytest.mark.long)


def pytest_unconfigure():
    shutil.rmtree(_home, ignore_errors=True)


@pytest.fixture(scope="session")
def fault_file():
    with _fault_file.open() as file:
        yield file


@pytest.fixture(autouse=True)
def no_hidden_faults(request, fault_file):
    """Fails a test in which a feature swallowed an exception, in whichever process or thread.

    Our features keep the run alive, so a bug in one would otherwise pass unseen. A test that causes
    a fault says so with `@pytest.mark.expects_fault("some of its text")`.
    """
    yield
    expected = [text for mark in request.node.iter_markers("expects_fault") for text in mark.args]
    faults = [json.loads(line) for line in fault_file.readlines()]
    unexpected = [fault for fault in faults if not any(text in fault for text in expected)]
    if unexpected:
        report = "\n".join(unexpected)
        pytest.fail(f"A feature swallowed what no `expects_fault` names:\n{report}", pytrace=False)


@pytest.fixture(scope="session")
def ray_instance():
    import ray

    ray.init(address="local", num_cpus=12, include_dashboard=False, logging_level=logging.ERROR)
    yield
    ray.shutdown()


@pytest.fixture
def build(ray_instance):
    """Builds algorithms, and stops them after the test."""
    built = []

    def build_algorithm(config):
        built.append(config.build_algo())
        return built[-1]

    yield build_algorithm
    for algorithm in built:
        algorithm.stop()


@pytest.fixture
def log(tmp_path):
    """A folder in which test envs write down what they did."""
    from tests.envs import EnvLog

    return EnvLog(tmp_path / "env-log")


@pytest.fixture
def said(caplog):
    """Returns our log messages that hold some text."""
    caplog.set_level(logging.INFO, "rllib_tools")
    return lambda text="": [
        record.getMessage()
        for record in caplog.records
        if record.name == "rllib_tools" and text in record.getMessage()
    ]


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs `rllib-tools` in this process, from a scratch folder."""
    from rllib_tools.cli.main import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLUMNS", raising=False)  # importing readline sets it for xdist's workers

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["rllib-tools", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main()
        out, err = capsys.readouterr()
        assert exit_info.value.code == status, out + err
        if status == 2 and "cannot tell" not in out:
            lines = [line for line in err.splitlines() if not line.startswith(PROGRESS)]
            assert [line[:7] for line in lines] == ["error: "], err
        data = json.loads(out, parse_constant=pytest.fail) if "--json" in arguments else None
        return SimpleNamespace(out=out, err=err, data=data)

    return run
