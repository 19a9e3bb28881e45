"""How often `handover` names a step where none decides, and how often it finds one that does.

The outcome from each step is drawn, and the real search runs on those. `error_rates` prints this.
"""

import numpy as np

from benchmarks.timing import row
from rllib_tools.evaluation.checkpoints.handover.search import find_last_good_step

LENGTHS, NUM_EPISODES = (20, 100, 1000), 1000
# The returns that one CartPole policy got by taking over from another of like skill.
CARTPOLE = [310, 358, 274, 308, 500, 500, 394, 500, 454, 375, 414, 500, 500, 339]
CARTPOLE += [500, 500, 379, 489, 275, 297, 354, 500, 413, 461, 500, 380, 359, 274]

# Each takes a generator and the number of outcomes.
NO_STEP = {
    "normal returns": lambda g, n: g.normal(size=n),
    "log-normal returns": lambda g, n: g.lognormal(size=n),
    "CartPole's returns": lambda g, n: g.choice(CARTPOLE, n),
    "10% success": lambda g, n: g.random(n) < 0.1,
    "50% success": lambda g, n: g.random(n) < 0.5,
    "90% success": lambda g, n: g.random(n) < 0.9,
    "a steady fall with noise": lambda g, n: np.linspace(10, 0, n) + g.normal(size=n),
    "a random walk": lambda g, n: g.normal(size=n).cumsum(),
}
# Each also takes which of the outcomes come before the planted step.
PLANTED = {
    "success, and then never": lambda g, n, good: good,
    "98% success, and then never": lambda g, n, good: good & (g.random(n) < 0.98),
    "returns fall by 10 standard deviations": lambda g, n, good: 10 * good + g.normal(size=n),
    "CartPole's returns, and then 100": lambda g, n, good: np.where(
        good, g.choice(CARTPOLE, n), 100
    ),
    "90% success, and then never": lambda g, n, good: good & (g.random(n) < 0.9),
}


def search(outcomes):
    """The step that is named, or None, and the number of plays."""
    played = {len(outcomes) - 1: float(outcomes[-1])}

    def play(steps):
        played.update((step, float(outcomes[step])) for step in steps)
        return played

    drop = find_last_good_step(len(outcomes) - 1, play)
    return None if drop is None else drop.before, len(played) - 1


def share_named(draw, length, count):
    generator = np.random.default_rng(length)
    return np.mean([search(draw(generator, length + 1))[0] is not None for _ in range(count)])


def share_found(draw, length, count):
    """Also returns the mean number of plays. A planted step that fails by chance is drawn again."""
    generator, found, plays = np.random.default_rng(length), [], []
    while len(found) < count:
        step = generator.integers(length)
        outcomes = draw(generator, length + 1, np.arange(length + 1) <= step)
        if outcomes[step] > outcomes[-1]:
            named, num_played = search(outcomes)
            found.append(named == step)
            plays.append(num_played)
    return np.mean(found), np.mean(plays)


def main():
    row("Share of episodes", "Outcomes", *(f"{length} steps" for length in LENGTHS), "Target")
    for name, draw in NO_STEP.items():
        rates = [f"{share_named(draw, length, NUM_EPISODES):.1%}" for length in LENGTHS]
        row("A step is named where none decides", name, *rates, "5% at most")
    for name, draw in PLANTED.items():
        results = [share_found(draw, length, NUM_EPISODES) for length in LENGTHS]
        rates = [f"{share:.1%} in {plays:.0f} plays" for share, plays in results]
        row("The planted step is named", name, *rates, "95% at least")
