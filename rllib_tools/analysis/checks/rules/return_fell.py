"""A lasting fall from the best, with what the learner did then, or the restore that it followed."""

from collections.abc import Iterator

from rllib_tools.analysis.checks.evidence.curve import NOISE
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding, iterations, level_of
from rllib_tools.analysis.compare.learner import unusual_moves
from rllib_tools.analysis.text import brief

RANK = 150
# Shares of what the run had gained.
LOST_FOR_NOTE = 0.5
LOST_FOR_PROBLEM = 0.8
MIN_ITERATIONS = 5


def check(evidence: Evidence) -> Iterator[Finding]:
    """Looks for a rise beyond noise, most of which has been lost in all stages since some time."""
    for module, curve in evidence.curves().items():
        start, best = curve.start, curve.best
        gain = best.mean - start.mean
        if gain <= 2 * NOISE * best.error_with(start):
            continue
        held = [each for each in curve.stages if best.mean - each.mean < LOST_FOR_NOTE * gain]
        fallen = [each for each in curve.stages if each.first > held[-1].last]
        if not fallen or fallen[-1].last - fallen[0].first + 1 < MIN_ITERATIONS:
            continue
        after = curve.between(fallen[0].first, fallen[-1].last)
        if not best.is_above(after):
            continue
        lost = (best.mean - max(after.mean, fallen[-1].mean)) / gain
        span = held[-1].first, fallen[0].last
        restores = [each for each in evidence.iterations.restores if span[0] < each <= span[1]]
        modules = [module] if module else evidence.iterations.modules[:1]
        sentences = [
            f"It was {brief(best.mean)} in {iterations(best.first, best.last).lower()}, from "
            f"{brief(start.mean)} at first, and {brief(after.mean)} in "
            f"{iterations(after.first, after.last).lower()}.",
            *(f"The run was restored before iteration {each}." for each in restores),
            *(
                f"At iteration {move.iteration}, the {move.name} went from {brief(move.before)} to "
                f"{brief(move.after)}."
                for move in unusual_moves(evidence.iterations, modules, (span[0] - 1, span[1]))
            ),
        ]
        advice = "Go back to the best checkpoint, and try a lower lr, or .training(grad_clip=0.5)."
        if restores:
            advice = "Check that the restore brought back the weights, the filters and the config."
        yield Finding(
            # Where several modules learn, one's loss may be another's gain.
            level=level_of(lost >= LOST_FOR_PROBLEM and module is None),
            text="The training return has fallen from its best, and has not come back.",
            measured=" ".join(sentences),
            advice=advice,
            figures={"best": best.mean, "after": after.mean, "lost": lost, "restores": restores},
            evidence=evidence.at_result(curve.key, after.first),
            command=evidence.command("compare", "--dip"),
            module=module,
        )
