"""Runs the experiments in another process, and goes on in a new one if the env ends that."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cloudpickle
import numpy as np

from rllib_tools.analysis.probes import worker
from rllib_tools.analysis.probes.worker import EXPERIMENTS, Task
from rllib_tools.runs.settings import Measurement
from rllib_tools.support.progress import ProgressLine

_MAX_CRASHES = 2
_FRAME = re.compile(r'File "(.+)", line (\d+) in (\S+)')


def probe(task: Task) -> list[Measurement]:
    """The measurements of all experiments. Raises ValueError if the env cannot be built."""
    found: list[Measurement] = []
    end = time.monotonic() + task.seconds
    with ProgressLine().counting("Experiments on the env", len(EXPERIMENTS)) as count:
        for _ in range(_MAX_CRASHES + 1):
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                status = _run(task, folder, count)
                own = _journal(folder)
                found += [each for each in own if each["about"] not in ("playing", "experiment")]
                if own and own[-1]["about"] == "refusal":
                    raise ValueError(own[-1]["error"])
                if own and own[-1]["about"] == "done":
                    return found
                found.append(crash := _crash(folder, own, status))
            if crash["number"] is None:  # it cannot even begin
                break
            task = task._replace(
                first=crash["number"] + 1,
                seconds=max(end - time.monotonic(), task.seconds / 3),
                crash=crash if crash["step"] > 0 and "seed" in crash else None,
            )
    left = EXPERIMENTS[task.first :]
    return found + [{"about": "no time", "doing": each.doing, "episodes": []} for each in left]


def _run(task: Task, folder: Path, count: Callable[[int], None]) -> int:
    try:
        (folder / worker.TASK).write_bytes(cloudpickle.dumps(task))
    except Exception as error:
        raise ValueError(
            f"The env and its config must be pickled, as for a remote runner, and {error!r}."
        ) from error
    paths = os.pathsep.join([*sys.path, os.getcwd()])
    with (folder / "output.txt").open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", worker.__name__, folder],
            env={**os.environ, "PYTHONPATH": paths},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        while process.poll() is None:
            time.sleep(0.1)
            count(task.first + sum(each["about"] == "speed" for each in _journal(folder)))
    finally:
        process.kill()
    return process.wait()


def _journal(folder: Path) -> list[Measurement]:
    """The lines that are whole."""
    file = folder / worker.JOURNAL
    return list(map(json.loads, file.read_text().split("\n")[:-1])) if file.exists() else []


def _crash(folder: Path, journal: list[Measurement], status: int) -> Measurement:
    """Where the process was when it ended: in which experiment, episode, step and line."""
    if not (folder / worker.PLACE).exists():
        lines = (folder / "output.txt").read_text(errors="replace").strip().splitlines()
        raise ValueError(f"Cannot load the env: {lines[-1] if lines else f'status {status}'}")
    latest = {each["about"]: each for each in journal}
    number = latest.get("experiment", {}).get("number")
    step, num_steps = np.fromfile(folder / worker.PLACE, np.int64).tolist()
    trace = (folder / worker.TRACE).read_text(errors="replace")
    # After a timeout all threads are listed, and the main one last.
    frame = _FRAME.search(trace.rpartition("Thread 0x")[2])
    return {
        **latest.get("playing", {}),
        "about": "crash",
        "number": number,
        "doing": "building the env" if number is None else EXPERIMENTS[number].doing,
        "step": step,
        "num_steps": num_steps,
        "is_hang": trace.startswith("Timeout"),
        "reason": trace.partition("\n")[0] or f"exit status {status}",
        "place": frame and f"{frame[3]}, at {Path(frame[1]).name}:{frame[2]}",
        "episodes": [],
    }
