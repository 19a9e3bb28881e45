"""`view` on 100,000 episodes in 100 trials, in wall time and in a real browser."""

import itertools
import json
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.commands import python
from benchmarks.timing import report, row
from benchmarks.workloads import small, write_run
from rllib_tools import Episode
from tests.viewer.browser import Page, chromium, serving

NUM_LARGE = 200


def write_sweep(folder):
    for trial in range(100):
        write_run(folder / f"t{trial:02}", small(20), 10, 100, f"t{trial:02}")
        params = {"lr": trial // 5, "seed": trial % 5}
        (folder / f"t{trial:02}/params.json").write_text(json.dumps(params))
    values = np.random.default_rng(0).normal(size=(1001, 100)).tolist()
    infos = [{f"key_{i}": value for i, value in enumerate(step)} for step in values]
    write_run(folder / "large", Episode(infos=infos), 1, NUM_LARGE, "wide")
    with (folder / "large/episodes/iter_000000.jsonl").open() as file:
        return [json.loads(line)["episode_id"] for line in file]


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def resident(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return f"{int(status.split('VmRSS:')[1].split()[0]) / 1e3:.0f} MB"


def main():
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        keys = write_sweep(Path(folder))
        listing, first, opening = [], [], []
        for _ in range(5):
            listing.append(seconds(python("-m", "rllib_tools", "ls", folder)))
            start = time.perf_counter()
            with serving(folder) as server:
                page = Page(browser, server.address).go()
                first.append(time.perf_counter() - start)
                times = [seconds(lambda: page.go(episode=k)) for k in keys[:5]]  # noqa: B023
                opening.append(np.median(times))
                assert page.readouts()["info/key_0"]
                browser.get("about:blank")
        listing, first, opening = map(np.array, (listing, first, opening))
        report("From starting `view` to its first screen", "`ls`", first, listing, at_most=2)
        work = "Opening an episode of 1,000 steps and 100 series"
        report(work, "`ls`", opening, listing, at_most=0.2)
        with serving(folder) as server:
            page, sizes = Page(browser, server.address).go(), []
            for begin, end in itertools.pairwise((0, NUM_LARGE // 10, NUM_LARGE)):
                for key in keys[begin:end]:
                    page.go(episode=key)
                sizes.append(resident(server.pid))
            browser.get("about:blank")
        row(f"The server's memory after {NUM_LARGE // 10} and {NUM_LARGE} such episodes", *sizes)
