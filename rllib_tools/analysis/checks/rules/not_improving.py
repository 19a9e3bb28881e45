"""No gain beyond noise, over enough iterations to tell."""

from collections.abc import Iterator

from rllib_tools.analysis.checks import advice
from rllib_tools.analysis.checks.evidence.curve import NOISE
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding, Unknown, iterations
from rllib_tools.analysis.statistics import all_equal
from rllib_tools.analysis.text import brief

RANK = 170
MIN_ITERATIONS = 10
# Twice the window over which RLlib may smooth the return.
MIN_EPISODES = 200

_ADVICE = "If no other finding explains that, test the env with `rllib-tools check --play`."


def check(evidence: Evidence) -> Iterator[Finding]:
    """Compares the end with the start. A run that fell is for `return_fell`."""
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
        if start.is_above(end):
            continue
        noise, unusual = NOISE * end.error_with(start), advice.unusual_settings(evidence, module)
        yield Finding(
            level="note",
            text="The training return has not improved.",
            measured=f"{iterations(start.first, end.last)}, {curve.num_episodes:,} episodes: it "
            f"went from {brief(start.mean)} to {brief(end.mean)}. A gain of up to "
            f"{brief(noise)} would be noise.",
            advice=_advice(evidence, unusual),
            figures={
                "return_before": start.mean,
                "return_after": end.mean,
                "noise": noise,
                "unusual": unusual,
            },
            evidence=evidence.at_result(curve.key, end.last),
            module=module,
        )


def _advice(evidence: Evidence, unusual: dict[str, float]) -> str:
    if not evidence.iterations.modules and evidence.settings.algorithm in ("DQN", "SAC"):
        earlier = advice.training(num_steps_sampled_before_learning_starts=100)
        return f"The learner has not begun. Train for longer, or try {earlier}."
    if not evidence.iterations.modules:
        return "The learner has reported no update. Check `policies_to_train` and the batch size."
    if evidence.settings.has_own_learner and not unusual:
        return "Train once with RLlib's own Learner. If that learns, the fault is in your loss."
    return advice.usual_settings(unusual) if unusual else _ADVICE
