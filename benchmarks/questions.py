"""`steps_frame`, the Parquet export and `show` at size, and the memory that the commands take."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.commands import peak_bytes, python
from benchmarks.timing import interleave, report, row
from benchmarks.workloads import pixels, small, write_run
from rllib_tools import Episode

RELEASE = "0f3041f"
FRAME = "import sys, rllib_tools; rllib_tools.steps_frame(sys.argv[1])"


def released_source(folder, commit=RELEASE):
    archive = subprocess.run(["git", "archive", commit], capture_output=True, check=True).stdout
    os.mkdir(folder)
    subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
    return folder


def short_episodes(count, scratch, release):
    run, output = str(scratch / f"run_{count}"), str(scratch / "steps.parquet")
    write_run(run, small(20), count // 100, 100)
    rounds, label = (5 if count <= 10_000 else 1), f"{count:,} episodes"
    where = ["ls", run, "--episodes", "--where", "info/speed > 100 or seed == 0"]
    for name, arguments in (
        ("`steps_frame`", ["-c", FRAME, run]),
        (
            "`export --to parquet`",
            ["-m", "rllib_tools", "export", run, "--to=parquet", "-o", output],
        ),
    ):
        works = {"ours": python(*arguments), "release": python(*arguments, cwd=release)}
        times = interleave(works, rounds, time.perf_counter, warm_up=False)
        report(f"{name}, {label}", "Version 0.1.0", times["ours"], times["release"], faster=4)
    return [label, *(peak_bytes(*each) for each in (["ls", run], where, ["compare", run]))]


def frames(scratch, release):
    part = pixels()
    steps = {
        "observations": part.observations.repeat(30, axis=0)[:27_001],
        "actions": [0] * 27_000,
        "rewards": [0.0] * 27_000,
    }
    write_run(run := str(scratch / "frames"), Episode(**steps), 1, 1)
    works = {
        "ours": python("-m", "rllib_tools", "show", run),
        "release": python("-m", "rllib_tools", "show", run, cwd=release),
    }
    times = interleave(works, 3, time.perf_counter)
    work = f"`show` on 27,000 frames, peaking at {peak_bytes('show', run) / 1e6:.0f} MB"
    report(work, "Version 0.1.0", times["ours"], times["release"], faster=0)


def main():
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        release = released_source(scratch / "release")
        peaks = [short_episodes(count, scratch, release) for count in (10_000, 100_000)]
        frames(scratch, release)
    row("Peak memory", "`ls`", "`ls --where`", "`compare`")
    for label, *sizes in peaks:
        row(label, *(f"{size / 1e6:.0f} MB" for size in sizes))
