"""The command line, in wall time."""

import subprocess
import sys
import tempfile
import time

from benchmarks.timing import interleave, report
from benchmarks.workloads import small, wide, write_run
from rllib_tools.episodes.codec.record import encode_steps
from rllib_tools.episodes.codec.values import Encoder

PARSE = """
import sys, pathlib, {0}
for path in pathlib.Path(sys.argv[1]).rglob("*.jsonl"):
    for line in path.open("rb"):
        {0}.loads(line)
"""
# A child's ru_maxrss starts at its parent's, so the peak is read from /proc.
PEAK = """
import atexit, runpy
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
runpy.run_module("rllib_tools")
"""


def python(*arguments, cwd=None):
    """The package in the current folder comes before the installed one."""
    return lambda: subprocess.run(
        [sys.executable, *arguments], check=True, capture_output=True, text=True, cwd=cwd
    )


def peak_bytes(*command):
    return int(python("-c", PEAK, *command)().stdout.split()[-1]) * 1024


def listing(name, episode, target):
    with tempfile.TemporaryDirectory() as folder:
        write_run(folder, episode, round(10**9 / len(encode_steps(episode, Encoder())) / 100), 100)
        works = {each: python("-c", PARSE.format(each), folder) for each in ("json", "orjson")}
        times = interleave(
            {**works, "ours": python("-m", "rllib_tools", "ls", folder)}, 5, time.perf_counter
        )
        peak = peak_bytes("ls", folder)
    work = f"`ls` on 1 GB, {name}, peaking at {peak / 1e6:.0f} MB"
    for each in works:
        report(
            work,
            f"`{each}.loads` of each line",
            times["ours"],
            times[each],
            faster=target if each == "json" else 0,
        )


def main():
    works = {"ours": python("-m", "rllib_tools", "--help"), "numpy": python("-c", "import numpy")}
    times = interleave(works, 15, time.perf_counter)
    report("`rllib-tools --help`", "`import numpy`", times["ours"], times["numpy"], at_most=2)
    listing("small", small(), 5)
    listing("wide", wide(), 0)
