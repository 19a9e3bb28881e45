"""Episodes of a robot that can reach its goal, or farm a bonus, with what they were made of."""

import json

import numpy as np

from tests.episodes.samples import line, sample


def robot(iteration, index, success_rate, *, count=50, force=1.0, shift=0.0, **fields):
    """A failure earns more than a success does. Its infos have `collision` only at a collision."""
    generator = np.random.default_rng([iteration, index, len(fields.get("label", ""))])
    succeeds = bool(generator.random() < success_rate)
    length = int(generator.integers(8, 12))
    infos = [{"force": force * generator.normal(), "phase": "reach"} for _ in range(length + 1)]
    infos[-1] |= {"is_success": succeeds, "phase": "done" if succeeds else "circling"}
    if not succeeds and index % 2:
        infos[4]["collision"] = True
    rewards = generator.normal(size=length) / 3
    rewards[-1] += shift + (9 if succeeds else 15)
    steps = {"observations": None, "actions": None, "rewards": rewards, "infos": infos}
    ending = {"terminated": succeeds, "truncated": not succeeds}
    return sample(index, iteration=iteration, count=count, **steps | ending | fields)


def evaluation(iteration, success_rate, count=50, **options):
    return [robot(iteration, i, success_rate, count=count, **options) for i in range(count)]


def labelled(label, order, success_rate=1.0, iteration=1, **options):
    """As `evaluate` writes it."""
    fields = {
        "label": label,
        "run_id": f"run-{label}",
        "evaluation_id": f"v-{label}",
        "written_at": f"2026-01-01T00:00:{order:02}+00:00",
    }
    return [
        robot(iteration, i, success_rate, episode_id=f"{order}-{i}", **fields | options)
        for i in range(50)
    ]


def write(path, episodes, *, as_released=False):
    """With `as_released`, the records lack `success`, as those of version 0.2.0 do."""
    path.parent.mkdir(parents=True, exist_ok=True)
    records = [json.loads(line(episode)) for episode in episodes]
    for record in records if as_released else ():
        record.pop("success", None)
    path.write_text("".join(json.dumps(r, separators=(",", ":")) + "\n" for r in records))
    return path


def succeeded(episodes):
    return np.array([episode.infos[-1]["is_success"] for episode in episodes], float)


def returns(episodes):
    return np.array([sum(episode.rewards) for episode in episodes])


def highest_force(episodes):
    return np.array([max(abs(info["force"]) for info in e.infos) for e in episodes])
