"""The command line, in wall time."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import interleave, report
from benchmarks.workloads import small, wide
from rllib_tools.episodes.codec import record
from rllib_tools.episodes.codec.values import Encoder
from rllib_tools.episodes.episode import with_fields

PARSE = """
import sys, pathlib, {0}
for path in pathlib.Path(sys.argv[1]).iterdir():
    for line in path.open("rb"):
        {0}.loads(line)
"""
# A child's ru_maxrss starts at its parent's, so the peak is read from /proc.
PEAK = """
import atexit, runpy
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
runpy.run_module("rllib_tools")
"""


def python(*arguments):
    return lambda: subprocess.run(
        [sys.executable, *arguments], check=True, capture_output=True, text=True
    )


def write_a_gigabyte(folder, episode):
    steps = record.encode_steps(episode, Encoder())
    for iteration in range(round(10**9 / len(steps) / 100)):
        with Path(folder, f"iter_{iteration:06}.jsonl").open("wb") as file:
            for index in range(100):
                ids = {"evaluation_id": str(iteration), "episode_id": f"{iteration}-{index}"}
                own = with_fields(
                    episode,
                    iteration=iteration,
                    index=index,
                    episode_return=float(index),
                    **ids,
                )
                file.write(record.encode_summary(own, Encoder()) + steps)


def listing(name, episode):
    with tempfile.TemporaryDirectory() as folder:
        write_a_gigabyte(folder, episode)
        works = {each: python("-c", PARSE.format(each), folder) for each in ("json", "orjson")}
        times = interleave(
            {**works, "ours": python("-m", "rllib_tools", "ls", folder)}, 5, time.perf_counter
        )
        peak = int(python("-c", PEAK, "ls", folder)().stdout.split()[-1]) * 1024
    work = f"`ls` on 1 GB, {name}, peaking at {peak / 1e6:.0f} MB"
    for each in works:
        report(
            work,
            f"`{each}.loads` of each line",
            times["ours"],
            times[each],
            faster=5 if each == "json" else 0,
        )


def main():
    works = {"ours": python("-m", "rllib_tools", "--help"), "numpy": python("-c", "import numpy")}
    times = interleave(works, 15, time.perf_counter)
    report("`rllib-tools --help`", "`import numpy`", times["ours"], times["numpy"], at_most=2)
    listing("small", small())
    listing("wide", wide())
