"""How often `compare` reports noise, and how often it finds a planted change. All is seeded."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import row
from rllib_tools import Episode, JsonlWriter
from rllib_tools.analysis.compare import comparison, dip, sides
from rllib_tools.analysis.compare.changes import find_changes
from rllib_tools.analysis.compare.measures import Measure
from rllib_tools.analysis.query.picking import Episodes, Query
from rllib_tools.episodes.naming import Selection

NUM_SERIES, NUM_EPISODES, LENGTH = 200, 30, 10
NOISE = (
    lambda generator, shape: generator.normal(size=shape),
    lambda generator, shape: generator.lognormal(size=shape),
    lambda generator, shape: generator.normal(size=shape).cumsum(axis=-1),
    lambda generator, shape: generator.random(shape) < 0.03,
)


def draw(seed, shift):
    """Values by side, episode, series and step. Series 0 of B is higher by `shift` standard
    deviations of an episode's mean."""
    generator, shape = np.random.default_rng(seed), (2, NUM_EPISODES, NUM_SERIES // 4, LENGTH + 1)
    values = np.concatenate([noise(generator, shape) for noise in NOISE], axis=2)
    values[1, :, 0] += shift / np.sqrt(LENGTH + 1)
    return values


def on_files(values, paired):
    """The series that `compare` lists."""
    with tempfile.TemporaryDirectory() as folder:
        with JsonlWriter(folder) as writer:
            for side, index in np.ndindex(2, NUM_EPISODES):
                infos = [
                    {str(i): v for i, v in enumerate(step)}
                    for step in values[side, index].T.tolist()
                ]
                seed = index + (0 if paired else side * NUM_EPISODES)
                writer.write(
                    Episode(infos=infos, rewards=[0.0] * LENGTH, iteration=side, seed=seed)
                )
        picked = sides.pick_sides(Episodes(Path(folder)), None, Query())
        return [change["series"] for change in comparison.compare(*picked, Selection())["changes"]]


def on_statistics(values, paired):
    """The same without the files, which take most of the time."""
    by_name = {
        "mean": values.mean(3),
        "max": values.max(3),
        "min": values.min(3),
        "last": values[..., -1],
    }
    measures = [Measure(f"info/{i}", name) for name in by_name for i in range(NUM_SERIES)]
    a, b = np.concatenate(list(by_name.values()), axis=2)
    return [change.measure.series for change in find_changes(measures, a, b, paired)]


def share_reporting(listed, count, paired):
    return np.mean([bool(listed(draw(seed, 0), paired)) for seed in range(count)])


def share_finding(listed, count, paired):
    return np.mean([listed(draw(seed, 2), paired)[:1] == ["info/0"] for seed in range(count)])


def share_of_dips(count, paired, depth):
    """Runs of 20 evaluations, of which one is lower by `depth` standard deviations."""
    clear = []
    for seed in range(count):
        generator = np.random.default_rng(seed)
        returns = generator.normal(size=(20, NUM_EPISODES))
        returns += paired * generator.normal(size=NUM_EPISODES)  # some starts are harder
        returns[12] -= depth
        clear.append(dip.largest_fall(returns.tolist(), paired).is_clear)
    return np.mean(clear)


def main():
    row("Share of comparisons", "Paired by seed", "Unpaired", "Target")
    for what, measure, target in (
        (
            "Noise alone, and anything is listed",
            lambda p: share_reporting(on_files, 500, p),
            "5% at most",
        ),
        (
            "A planted change is listed first",
            lambda p: share_finding(on_files, 200, p),
            "95% at least",
        ),
        (
            "A level curve, and `--dip` finds more than noise",
            lambda p: share_of_dips(2000, p, 0),
            "",
        ),
        ("A planted dip, and it finds more than noise", lambda p: share_of_dips(2000, p, 2), ""),
    ):
        row(what, f"{measure(True):.1%}", f"{measure(False):.1%}", target)
