"""No gain beyond noise, over enough iterations to tell."""

from collections.abc import Iterator

from rllib_tools.analysis.checks.evidence.curve import NOISE
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding, Unknown, iterations
from rllib_tools.analysis.statistics import all_equal
from rllib_tools.analysis.text import brief

RANK = 170
MIN_ITERATIONS = 10
# Twice the window over which RLlib may smooth the return.
MIN_EPISODES = 200

_ADVICE = (
    "Take up the other findings first. Then check that the actions affect the reward, and try an "
    "lr ten times higher or lower."
)
_BEFORE_LEARNING = (
    "The learner has reported no update yet. Train for longer, or lower "
    "num_steps_sampled_before_learning_starts."
)


def check(evidence: Evidence) -> Iterator[Finding]:
    """Compares the end with the start. A run that rose and then fell is for `return_fell`."""
    for module, curve in evidence.curves().items():
        if curve.has_improved:
            continue
        if len(curve.iterations) < MIN_ITERATIONS or curve.num_episodes < MIN_EPISODES:
            raise Unknown(
                f"No gain shows yet, but it takes {MIN_ITERATIONS} iterations and {MIN_EPISODES} "
                "episodes to tell. Train for longer."
            )
        if all_equal(curve.means):
            raise Unknown("The return is always the same, so it cannot show a gain.")
        start, end = curve.start, curve.end
        if curve.best.mean - start.mean > 2 * NOISE * curve.best.error_with(start):
            continue
        noise = NOISE * end.error_with(start)
        yield Finding(
            level="note",
            text="The training return has not improved.",
            measured=f"{iterations(start.first, end.last)}, {curve.num_episodes:,} episodes: it "
            f"went from {brief(start.mean)} to {brief(end.mean)}. A gain of up to "
            f"{brief(noise)} would be noise.",
            advice=_ADVICE if evidence.iterations.modules else _BEFORE_LEARNING,
            figures={"return_before": start.mean, "return_after": end.mean, "noise": noise},
            evidence=evidence.at_result(curve.key, end.last),
            module=module,
        )
