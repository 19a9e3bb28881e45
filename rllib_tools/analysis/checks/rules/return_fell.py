"""A lasting fall from the best, with what the learner did then, or the restore that it followed."""

from collections.abc import Iterator

from rllib_tools.analysis.checks import advice
from rllib_tools.analysis.checks.evidence.curve import NOISE
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding, iterations
from rllib_tools.analysis.compare.learner import unusual_moves
from rllib_tools.analysis.text import brief

RANK = 150
# A share of what the run had gained.
LOST = 0.5
MIN_ITERATIONS = 5


def check(evidence: Evidence) -> Iterator[Finding]:
    """It is only a note, since a curriculum or an opponent can draw any curve."""
    for module, curve in evidence.curves().items():
        start, best = curve.start, curve.best
        gain = best.mean - start.mean
        if gain <= 2 * NOISE * best.error_with(start):
            if not start.is_above(curve.end):
                continue
            # It never rose, so the fall is from its start.
            best, gain = start, start.mean - curve.end.mean
        held = [each for each in curve.stages if best.mean - each.mean < LOST * gain]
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
            f"It was {brief(best.mean)} in {iterations(best.first, best.last).lower()}, "
            f"{'' if best is start else f'from {brief(start.mean)} at first, '}"
            f"and {brief(after.mean)} in "
            f"{iterations(after.first, after.last).lower()}.",
            *(f"The run was restored before iteration {each}." for each in restores),
            *(
                f"At iteration {move.iteration}, the {move.name} went from {brief(move.before)} to "
                f"{brief(move.after)}."
                for move in unusual_moves(evidence.iterations, modules, (span[0] - 1, span[1]))
            ),
        ]
        unusual = advice.unusual_settings(evidence, module)
        fix = f"Unless the task has changed, try {advice.steadier_updates(evidence, module)}."
        if restores:
            fix = "Check that the restore brought back the weights, the filters and the config."
        elif unusual:
            fix = advice.usual_settings(unusual)
        yield Finding(
            level="note",
            text="The training return has fallen from its best, and has not come back.",
            measured=" ".join(sentences),
            advice=fix,
            figures={
                "best": best.mean,
                "after": after.mean,
                "lost": lost,
                "restores": restores,
                "unusual": unusual,
            },
            evidence=evidence.at_result(curve.key, after.first),
            command=evidence.command("compare", "--dip"),
            module=module,
        )
