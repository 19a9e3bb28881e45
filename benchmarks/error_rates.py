"""How often intervals hold, how often the gate errs, and how often `compare` reports noise.

All is seeded. The figures are rates, so a busy machine does not change them.
"""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from benchmarks import handover_rates
from benchmarks.timing import row
from rllib_tools import Episode, JsonlWriter
from rllib_tools.analysis.compare import comparison, dip, sides
from rllib_tools.analysis.compare.changes import find_changes
from rllib_tools.analysis.compare.gate import OUTCOMES, Gate
from rllib_tools.analysis.compare.learner import first_unusual_move
from rllib_tools.analysis.compare.measures import Measure
from rllib_tools.analysis.query.picking import Episodes, Query
from rllib_tools.analysis.statistics import Estimate, TwoSamples
from rllib_tools.episodes.naming import Selection
from rllib_tools.runs.iterations import Column

NUM_SERIES, NUM_EPISODES, LENGTH = 200, 30, 10
COUNTS, NUM_DRAWS = (5, 10, 20, 50, 100), 10_000
MEANS = {"normal": 0.0, "log-normal": np.exp(0.5), "90% success": 0.9}
DEVIATIONS = {"normal": 1.0, "log-normal": np.sqrt(np.e * (np.e - 1)), "90% success": 0.3}
# Small ones, which are the hardest to hold: a twentieth of a standard deviation, or one point.
MARGINS = {"normal": 0.05, "log-normal": 0.1, "90% success": 0.01}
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
        return [change.series for change in comparison.compare(*picked, Selection()).changes]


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


def share_of_success_dips(count, paired):
    """Level runs of 20 evaluations at 90% success."""
    clear = []
    for seed in range(count):
        generator = np.random.default_rng(seed)
        luck = correlated(generator, 20, NUM_EPISODES, paired)
        found = dip.largest_fall(shaped("90% success", luck).tolist(), paired, is_share=True)
        clear.append(found is not None and found.is_clear)
    return np.mean(clear)


def share_of_learner_moves(count, jump):
    """A random walk of 30 iterations, in which the 12th step is longer by `jump` deviations."""
    found = []
    for seed in range(count):
        steps = np.random.default_rng(seed).normal(size=30)
        steps[11] += jump
        curve = Column("", np.arange(1, 31), steps.cumsum())
        found.append(first_unusual_move(curve, (10, 15), by_factor=False) is not None)
    return np.mean(found)


def correlated(generator, num_sides, count, paired):
    """Standard normal values. Paired by seed, half of their variance comes from the start."""
    own = generator.normal(size=(num_sides, count))
    return (own + generator.normal(size=count)) / np.sqrt(2) if paired else own


def shaped(data, luck, worse_by=0.0):
    """Turns standard normal values into such data, with a mean that is lower by `worse_by`."""
    if data == "90% success":
        return (luck < ndtri(0.9 - worse_by)).astype(float)
    return (np.exp(luck) if data == "log-normal" else luck) - worse_by


def two_samples(data, count, paired, num_draws, worse_by=0.0, seed=0):
    generator = np.random.default_rng(count + seed)
    for _ in range(num_draws):
        a, b = correlated(generator, 2, count, paired)
        yield TwoSamples(shaped(data, a), shaped(data, b, worse_by), paired, data == "90% success")


def holds(interval, truth):
    return interval is not None and interval[0] <= truth <= interval[1]


def coverage(data, count, num_draws):
    draws = two_samples(data, count, False, num_draws)
    return np.mean(
        [holds(Estimate.of(each.a, each.is_share).interval, MEANS[data]) for each in draws]
    )


def coverage_of_difference(data, count, paired, num_draws):
    fall = 2 * MARGINS[data]
    draws = two_samples(data, count, paired, num_draws, fall)
    return np.mean([holds(each.interval(), -fall) for each in draws])


def share_failing(data, count, paired, num_draws):
    """Of equal policies, at the gate without a margin."""
    draws = two_samples(data, count, paired, num_draws)
    return np.mean([Gate().outcome(each) == "worse" for each in draws])


def gate_outcomes(data, paired, num_draws, fall=0.0, with_success=False):
    """The share of each outcome of the default gate on 100 episodes.

    B is lower by `fall` standard deviations. With success, that is at 90% on both sides.
    """
    level = 0.975 if with_success else 0.95
    judged = [two_samples(data, 100, paired, num_draws, fall * DEVIATIONS[data])]
    if with_success:
        judged.append(two_samples("90% success", 100, paired, num_draws, seed=1))
    counts = Counter()
    for draws in zip(*judged, strict=True):
        outcomes = [Gate().outcome(each, level=level) for each in draws]
        counts[min(outcomes, key=OUTCOMES.index)] += 1
    return {outcome: counts[outcome] / num_draws for outcome in OUTCOMES}


def share_passing_strict(data, count, paired, num_draws):
    """Of policies that are worse by twice the margin."""
    gate = Gate(MARGINS[data], strict=True)
    draws = two_samples(data, count, paired, num_draws, 2 * gate.margin)
    return np.mean([gate.outcome(each) == "not worse" for each in draws])


def share_passing_with_crashes(count, num_draws):
    """A always scores 500, and B scores 0 in a tenth of its episodes. The margin is 25."""
    generator, gate = np.random.default_rng(count), Gate(25, strict=True)
    crashing = 500.0 * (generator.random((num_draws, count)) > 0.1)
    draws = (TwoSamples(np.full(count, 500.0), b, paired=True) for b in crashing)
    return np.mean([gate.outcome(each) == "not worse" for each in draws])


def intervals_and_gate():
    row("Share of draws", "Data", *(f"{count} a side" for count in COUNTS), "Target")
    covering = {"normal": "93% at least", "log-normal": "", "90% success": "90% at least"}
    for data in MEANS:
        rates = [f"{coverage(data, count, NUM_DRAWS):.1%}" for count in COUNTS]
        row("The interval of a mean holds it", data, *rates, covering[data])
    for what, measure, target in (
        ("The interval of B - A holds it", coverage_of_difference, None),
        ("Equal policies fail the gate", share_failing, "3.5% at most"),
        (
            "`--strict` passes B that is worse by twice the margin",
            share_passing_strict,
            "2.5% at most",
        ),
    ):
        for data in MEANS:
            rates = [
                " / ".join(
                    f"{measure(data, count, paired, NUM_DRAWS):.1%}" for paired in (True, False)
                )
                for count in COUNTS
            ]
            row(what, data, *rates, target or covering[data])
    rates = [f"{share_passing_with_crashes(count, NUM_DRAWS):.1%}" for count in COUNTS]
    row("The same", "B crashes in a tenth", *rates, "2.5% at most")
    print("Where there are two figures, they are paired by seed / unpaired.\n")


def default_gate():
    row("The gate judges", "Equal: passes", "Equal: worse", "A deviation lower: passes")
    cases = [(data, False) for data in MEANS] + [("normal", True), ("log-normal", True)]
    for data, with_success in cases:
        equal, lower = (
            [gate_outcomes(data, paired, NUM_DRAWS, fall, with_success) for paired in (True, False)]
            for fall in (0, 1)
        )
        cells = ((equal, "not worse"), (equal, "worse"), (lower, "not worse"))
        row(
            f"{data}, and 90% success" if with_success else data,
            *(" / ".join(f"{each[outcome]:.1%}" for each in both) for both, outcome in cells),
        )
    row("Target", "90% at least", "3.5% at most", "under 1%")
    print()


def main():
    default_gate()
    intervals_and_gate()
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
        (
            "A level 90% success, and it finds more than noise",
            lambda p: share_of_success_dips(2000, p),
            "",
        ),
    ):
        row(what, f"{measure(True):.1%}", f"{measure(False):.1%}", target)
    for jump in (0, 10):
        share = share_of_learner_moves(2000, jump)
        print(f"A learner's curve with a jump of {jump} deviations is told in {share:.1%}.")
    print()
    handover_rates.main()
