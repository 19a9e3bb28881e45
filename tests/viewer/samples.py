"""Episodes and runs for the page, made by hand."""

import json

import numpy as np

from tests.episodes.samples import line, sample


def crashes(iteration, index):
    """At iteration 2, two episodes in three have a hit at step 7."""
    generator = np.random.default_rng([iteration, index])
    hits = iteration == 2 and index % 3 > 0
    infos = [{"hit": hits and t == 7, "speed": generator.normal()} for t in range(11)]
    rewards = generator.normal(size=10) - 50 * hits
    steps = {"infos": infos, "rewards": rewards, "observations": None, "actions": None}
    return sample(index, iteration=iteration, count=30, env_steps_trained=iteration**2, **steps)


def incident(iteration, message="too hot"):
    error = {"type": "IndexError", "message": message, "traceback": "line 7", "method": "step"}
    fields = {"incident": "exception", "error": error, "evaluation_id": None, "terminated": False}
    return sample(iteration=iteration, episode_id=f"i-{iteration}", **fields)


def write_run(folder, episodes, name="1", **params):
    (folder / "episodes").mkdir(parents=True, exist_ok=True)
    (folder / f"episodes/{name}.jsonl").write_bytes(b"".join(map(line, episodes)))
    if params:
        (folder / "params.json").write_text(json.dumps(params))
    return folder
