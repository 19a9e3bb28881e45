"""PPO's value loss sits at `vf_clip_param`."""

import math
from collections.abc import Iterator

from rllib_tools.analysis.checks import advice
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding, iterations, level_of
from rllib_tools.analysis.text import brief

RANK = 90
SHARE_OF_CLIP = 0.9
MAX_EXPLAINED = 0.1
# Sound runs start at the clip too, and take some iterations to show that they learn.
ITERATIONS_FOR_PROBLEM = 10
# A critic that has learnt nothing for another reason is a few times beyond the clip too.
TIMES_THE_CLIP = 100
# An error that is that far beyond the clip leaves hardly any step below it.
SHARE_IF_ONLY_CLIPPED = 0.98


def check(evidence: Evidence) -> Iterator[Finding]:
    """The clip caps the squared error, and a capped error has no gradient."""
    for module in evidence.trained_modules():
        unclipped = evidence.of_learner(module, "value_loss_unclipped")
        losses = evidence.of_learner(module, "value_loss")
        # The old API stack reports no unclipped loss.
        has_clip = len(unclipped.values) or evidence.settings.get("vf_clip_param") is not None
        if not has_clip or not len(losses.values):
            continue
        clip = evidence.setting("vf_clip_param", module)
        explained = evidence.of_learner(module, "explained_variance").recent().mean
        loss = losses.recent().mean
        if loss < SHARE_OF_CLIP * clip or explained >= MAX_EXPLAINED:
            continue
        first, last = losses.recent().span
        below = losses.iterations[
            (losses.values < SHARE_OF_CLIP * clip) & (losses.iterations < first)
        ]
        since = int(losses.iterations[losses.iterations > below.max(initial=-1)][0])
        raw, curve = unclipped.recent().mean, evidence.curve(module)
        is_stuck = len(losses.values) >= ITERATIONS_FOR_PROBLEM and curve.is_from_start
        measured = (
            f"{iterations(first, last)}: vf_loss {brief(loss)} of at most {brief(clip)}"
            f"{'' if math.isnan(raw) else f', unclipped {brief(raw)}'}; "
            f"explained variance {round(explained, 2) + 0:.2f}."
        )
        if since < first:
            measured += f" It has been at the clip since iteration {since}."
        is_far_beyond = (
            loss >= SHARE_IF_ONLY_CLIPPED * clip if math.isnan(raw) else raw > TIMES_THE_CLIP * clip
        )
        # Most sound runs of PPO are at the clip for a while, and many throughout.
        had_risen = curve.stages and curve.best.mean - curve.start.mean > curve.start.spread * 3
        if curve.has_learnt or had_risen or (curve.has_improved and not is_far_beyond):
            continue
        yield Finding(
            level=level_of(is_stuck and is_far_beyond),
            text="The value loss is stuck at its clip, so the critic gets almost no gradient.",
            measured=measured,
            advice=f"Try {advice.training(vf_clip_param=math.inf)}, or smaller rewards.",
            figures={
                "vf_loss": loss,
                "vf_clip_param": clip,
                "vf_loss_unclipped": raw,
                "vf_explained_var": explained,
            },
            evidence=evidence.at_result(losses.key, last),
            module=module,
        )
