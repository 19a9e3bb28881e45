"""Lists the names that the docs show, a line each. It runs against any version of the package."""

import dataclasses
import inspect
import json
import subprocess
import sys
from pathlib import Path

import typer.main
from ray.rllib.callbacks.callbacks import RLlibCallback

import rllib_tools
from rllib_tools.callbacks import events
from rllib_tools.cli.main import app


def parameters(name, function):
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL) and each.name != "self":
            place = "" if each.kind == each.KEYWORD_ONLY else f"{position}: "
            yield f"{name}({place}{each.name})"


def python_names():
    for name in rllib_tools.__all__:
        value = getattr(rllib_tools, name)
        yield name
        if not isinstance(value, type):
            yield from parameters(name, value)
            continue
        if hasattr(value, "options"):
            yield from parameters(f"{name}.options", value.options)
        elif not issubclass(value, Exception):
            yield from parameters(name, value.__init__)
        # What a base class of Python's or RLlib's has is not ours to keep.
        for member in set(dir(value)) - set(dir(Exception)) - set(dir(RLlibCallback)):
            if not member.startswith("_") and inspect.isroutine(getattr(value, member)):
                yield f"{name}.{member}"
    for name, event in vars(events).items():
        if name.endswith("Event"):
            fields = [field.name for field in dataclasses.fields(event)]
            yield from (f"events.{name}.{field}" for field in fields if not field.startswith("_"))
    for method in (events.Event.log, events.Event.stop):
        yield from parameters(method.__qualname__, method)


def flags():
    for name, command in typer.main.get_command(app).commands.items():
        for parameter in command.params:
            yield from (f"rllib-tools {name} {flag}" for flag in parameter.opts)


def paths(value, prefix):
    if isinstance(value, list) and value:
        yield from paths(value[0], prefix)
    for key, inner in value.items() if isinstance(value, dict) else ():
        yield f"{prefix}{key}"
        yield from paths(inner, f"{prefix}{key}/")


def run_keys(result, folder):
    """Takes the last result of the run in `setup.py`, and that run's folder."""
    ours = ("episode_stats", "hooks", "incidents", "stop_reason", "evaluation/env_runners/episode_")
    counts = ("evaluation/env_runners/num_", "evaluation/env_runners/agent_", "/module_episode")
    for path in paths({key: value for key, value in result.items() if key != "config"}, ""):
        if any(part in path for part in ours + counts) and "throughput" not in path:
            yield f"result {path}"
    yield from paths(json.loads(Path(folder, "best/best.json").read_text()), "best.json ")
    for column in Path(folder, "episode_log.csv").read_text().splitlines()[0].split(","):
        yield f"episode_log.csv {column}"
    yield from (f"episodes_frame {name}" for name in rllib_tools.episodes_frame(folder))
    yield from (f"steps_frame {name}" for name in rllib_tools.steps_frame(folder))
    yield from json_keys(folder, ["ls", "ls --episodes", "show", "compare"])


def stored_keys(release):
    """The keys of the commands' answers about the files that a release stored."""
    yield from json_keys(release / "run", ["ls --incidents", "show --incidents", "replay --trust"])
    yield from json_keys(release / "evaluate", ["ls --group"])
    yield from json_keys(release / "evaluate", ["compare --trial old --trial new"])


def json_keys(folder, commands):
    for command in commands:
        arguments = [sys.executable, "-m", "rllib_tools", *command.split(), folder, "--json"]
        printed = subprocess.run(arguments, capture_output=True, check=True).stdout
        keys = paths(json.loads(printed), f"rllib-tools {command} --json ")
        yield from (key for key in keys if "steps/info/" not in key)  # those are the env's
