"""`check` beside `ls` on 100,000 episodes, and on long or many results."""

import json
import tempfile
import time
from pathlib import Path

import ray
from ray.tune.utils.util import SafeFallbackEncoder

from benchmarks.commands import peak_bytes, python
from benchmarks.timing import duration, interleave, report, row
from benchmarks.workloads import cartpole, small, start_ray, write_run
from rllib_tools import LogResults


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


def check_folder(folder, work):
    start = time.perf_counter()
    peak = peak_bytes("check", folder)
    seconds = time.perf_counter() - start
    size = sum(path.stat().st_size for path in Path(folder).rglob("*.json*"))
    row(
        f"`check` on {work}, {size / 1e6:.0f} MB, peaking at {peak / 1e6:.0f} MB",
        duration([seconds]),
    )


def long_results():
    """Repeats the last result of a real run, as our record has it and as Tune's file does."""
    with tempfile.TemporaryDirectory() as real:
        start_ray()
        algorithm = cartpole().callbacks(LogResults.options(output_dir=real)).build_algo()
        result = json.dumps(algorithm.train() | {"training_iteration": 1}, cls=SafeFallbackEncoder)
        algorithm.stop()
        ray.shutdown()
        header, line = (Path(real, name).read_text() for name in ("run.json", "results.jsonl"))
    run_id = json.loads(header)["run_id"]
    for num_trials, num_iterations in ((1, 50_000), (200, 100)):
        for name, text, key in (
            ("results.jsonl", line, '{"iteration":'),
            ("result.json", f"{result}\n", '"training_iteration": '),
        ):
            before, after = text.split(f"{key}1", 1)
            with tempfile.TemporaryDirectory() as folder:
                for trial in range(num_trials):
                    (own := Path(folder, str(trial))).mkdir()
                    with (own / name).open("w") as file:
                        file.writelines(
                            f"{before}{key}{n + 1}{after}" for n in range(num_iterations)
                        )
                    if name == "results.jsonl":
                        (own / "run.json").write_text(header.replace(run_id, f"run-{trial}"))
                check_folder(folder, f"{num_trials} x {num_iterations:,} iterations in {name}")


def main(rounds=5):
    beside_ls(1, rounds)
    beside_ls(100, rounds)
    long_results()
