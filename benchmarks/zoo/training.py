"""Trains the runs of the zoo that are not yet in its folder, one after the other."""

import json
import os
import shutil
import sys
import time
from pathlib import Path

DONE = "zoo.json"


def zoo_folder():
    """Where the runs are kept."""
    return Path(os.environ.get("RLLIB_TOOLS_ZOO", "runs/zoo")).absolute()


def train_missing(parts=()):
    """Trains each case that has no finished run. One that was interrupted starts over."""
    from benchmarks.zoo.cases import PARTS

    for part in parts or PARTS:
        cases, first_seed = PARTS[part]
        for seed, case in enumerate(cases, first_seed):
            folder = zoo_folder() / part / case.name
            if not (folder / DONE).exists():
                shutil.rmtree(folder, ignore_errors=True)
                try:
                    print(part, case.name, _train(case, seed, folder), flush=True)
                except Exception as error:  # such as an env that is not installed
                    print(part, case.name, f"cannot be built: {error!r}", flush=True)


def _train(case, seed, folder):
    from ray.tune.utils.util import SafeFallbackEncoder

    from rllib_tools import watch

    started = time.process_time()
    algorithm = watch(case.config().debugging(seed=seed), folder / "watched").build_algo()
    results, error = [], None
    try:
        for _ in range(case.iterations):
            results.append(json.dumps(algorithm.train(), cls=SafeFallbackEncoder, skipkeys=True))
    except Exception as raised:  # some faults end the run
        error = repr(raised)[:200]
    config = json.dumps(algorithm.config.to_dict(), cls=SafeFallbackEncoder, skipkeys=True)
    algorithm.stop()
    _write_as_tune(folder / "plain", results, config)
    returns = [
        json.loads(each).get("env_runners", {}).get("episode_return_mean") for each in results
    ]
    returns = [each for each in returns if each is not None and each == each]
    summary = {
        "seed": seed,
        "first_return": returns[:1],
        "last_return": returns[-1:],
        "cpu_s": round(time.process_time() - started, 1),
        "error": error,
    }
    (folder / DONE).write_text(json.dumps(summary))
    return summary


def _write_as_tune(folder, results, config):
    """Writes the two files that Tune would have, without what `watch` adds to a result."""
    folder.mkdir(parents=True)
    (folder / "params.json").write_text(json.dumps(_unwatched(json.loads(config))))
    with (folder / "result.json").open("w") as file:
        for result in map(json.loads, results):
            result.pop("evaluation", None)
            result.get("env_runners", {}).pop("episode_stats", None)
            result["config"] = _unwatched(result["config"])
            print(json.dumps(result), file=file)


def _unwatched(config):
    ours = ("callbacks", "custom_eval_function", "evaluation_config", "evaluation_interval")
    return config | dict.fromkeys(ours)


if __name__ == "__main__":
    train_missing(sys.argv[1:])
