"""What judging by a metric costs: `compare` on compressed files, large queries, and plain `ls`."""

import gzip
import json
import tempfile
import time
from pathlib import Path

import pyarrow

from benchmarks.commands import PARSE, python
from benchmarks.questions import released_source
from benchmarks.timing import interleave, report
from benchmarks.workloads import small, write_run
from rllib_tools.episodes.episode import with_fields

RELEASE = "dbe16aa"
ROUNDS = 3
COMPRESSORS = {
    "gz": lambda data: gzip.compress(data, 6),
    "zst": lambda data: pyarrow.compress(data, "zstd", asbytes=True),
}


def command(*arguments, cwd=None):
    return python("-m", "rllib_tools", *map(str, arguments), cwd=cwd)


def compressed(scratch):
    write_run(scratch / "plain", small(), 2, 200)
    for suffix, compress in COMPRESSORS.items():
        (scratch / suffix / "episodes").mkdir(parents=True)
        for file in (scratch / "plain/episodes").iterdir():
            packed = scratch / suffix / "episodes" / f"{file.name}.{suffix}"
            packed.write_bytes(compress(file.read_bytes()))
    works = {name: command("compare", scratch / name) for name in ("plain", *COMPRESSORS)}
    times = interleave(works, ROUNDS, time.perf_counter)
    for suffix in COMPRESSORS:
        work = f"`compare` of 400 episodes in .{suffix} files"
        report(work, "The same in plain files", times[suffix], times["plain"], at_most=1.5)


def queries(run):
    works = {
        "--where": command("ls", run, "--episodes", "--where", "info/speed > 100 or seed == 0"),
        "--metric": command("ls", run, "--metric", "max(info/speed)"),
        "orjson": python("-c", PARSE.format("orjson"), run),
    }
    times = interleave(works, ROUNDS, time.perf_counter, warm_up=False)
    for option in ("--where", "--metric"):
        work, beside = f"`ls {option}`, 100,000 episodes", "`orjson.loads` of each line"
        report(work, beside, times[option], times["orjson"], at_most=3)


def plain_listing(label, run, release, rounds):
    works = {"ours": command("ls", run), "release": command("ls", run, cwd=release)}
    times = interleave(works, rounds, time.perf_counter, warm_up=rounds > ROUNDS)
    report(f"`ls`, {label}", "Version 0.2.0", times["ours"], times["release"], at_most=1.2)


def write_tune_trial(folder, num_iterations, num_episodes):
    """With success, and a result.json whose lines are of the size that PPO's have: 15 kB."""
    write_run(folder, with_fields(small(20), success=1.0), num_iterations, num_episodes)
    rest = {f"setting_{number}": 0.123456789 * number for number in range(440)}
    with (folder / "result.json").open("w") as file:
        for iteration in range(num_iterations):
            result = {"env_runners": {"episode_return_mean": 9.5}, "training_iteration": iteration}
            print(json.dumps({**result, "config": rest}), file=file)


def main():
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        release = released_source(scratch / "release", RELEASE)
        compressed(scratch)
        for count in (20, 1000):
            write_tune_trial(scratch / f"trial_{count}", count, 10)
            label = f"a Tune trial of {count:,} evaluations"
            plain_listing(label, scratch / f"trial_{count}", release, 9)
        write_run(scratch / "large", small(20), 1000, 100)
        plain_listing("100,000 episodes", scratch / "large", release, ROUNDS)
        queries(scratch / "large")
