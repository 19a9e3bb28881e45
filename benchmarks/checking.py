"""`check` beside `ls` on 100,000 episodes, and on a result.json of 100,000 iterations."""

import json
import tempfile
import time
from pathlib import Path

from benchmarks.commands import peak_bytes, python
from benchmarks.timing import duration, interleave, report, row
from benchmarks.workloads import small, write_run

RESULTS = Path(__file__).parent.parent / "tests/data/results/ppo_cartpole"


def beside_ls(num_trials, rounds):
    with tempfile.TemporaryDirectory() as folder:
        episode = small(20)
        for trial in range(num_trials):
            write_run(Path(folder, str(trial)), episode, 1000 // num_trials, 100, str(trial))
        commands = {name: python("-m", "rllib_tools", name, folder) for name in ("check", "ls")}
        times = interleave(commands, rounds, time.perf_counter)
        ours, theirs = (peak_bytes(name, folder) for name in commands)
    work = f"`check` on 100,000 episodes, {100_000 // num_trials:,} to a trial"
    report(work, "`ls`", times["check"], times["ls"], at_most=3)
    target = f"2x: {'met' if ours <= 2 * theirs else '**missed**'}"
    megabytes = [f"{each / 1e6:.0f} MB" for each in (ours, theirs)]
    row("Its peak memory", megabytes[0], "`ls`", megabytes[1], f"{ours / theirs:.2f}x", target)


def long_results():
    """Repeats a real run's last result, which holds its whole config."""
    result = json.loads((RESULTS / "result.json").read_text().splitlines()[-1])
    result["config"] = json.loads((RESULTS / "params.json").read_text())
    before, after = json.dumps(result | {"training_iteration": "N"}).split('"N"')
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result.json")
        with path.open("w") as file:
            file.writelines(f"{before}{number}{after}\n" for number in range(1, 100_001))
        start = time.perf_counter()
        peak = peak_bytes("check", folder)
        seconds = time.perf_counter() - start
        work = f"`check` on a result.json of 100,000 iterations, {path.stat().st_size / 1e6:.0f} MB"
    row(f"{work}, peaking at {peak / 1e6:.0f} MB", duration([seconds]), "", "", "", "")


def main(rounds=5):
    beside_ls(1, rounds)
    beside_ls(100, rounds)
    long_results()
