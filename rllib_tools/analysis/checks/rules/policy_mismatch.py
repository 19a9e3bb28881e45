"""The learner trains another policy than the one that acted."""

import math
from collections.abc import Iterator

from rllib_tools.analysis.checks import advice
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import (
    Finding,
    Unknown,
    level_of,
)
from rllib_tools.analysis.text import brief
from rllib_tools.runs.settings import Measurement
from rllib_tools.support.arguments import listing

RANK = 28
# Of the compared steps. Rounding can tip a few over any tolerance.
SHARE = 0.05
MIN_STEPS = 10
MIN_LIKELIER = 40
# APPO and IMPALA send their weights only after some tens of rounds of updates.
ASYNCHRONOUS_ROUNDS = 50
# An input that differs by less, in its standard deviations, may be an augmentation.
LARGE_GAP = 0.5
_TEXT = (
    "The learner and the runner disagree about the policy, so the updates rest on wrong numbers."
)
_BOTH_SIDES = (
    "A connector that changes only the batch must be in env_to_module_connector and in "
    "learner_connector. Otherwise have it write to the episode, or change the observation in the "
    "env."
)


def check(evidence: Evidence) -> Iterator[Finding]:
    """Gives each module's first audit in which the two sides differ."""
    stale = list(_stale_weights(evidence))
    yield from stale
    yield from _probabilities_as_logits(evidence)
    obstacles = []
    for module, own in evidence.require_audit("policy").items():
        findings = (_compare(evidence, each) for each in own if "num_steps" in each)
        found = next(filter(None, findings), None)
        if found and module not in [each.module for each in stale]:
            yield found
        if all("obstacle" in each for each in own):
            obstacles.append(own[0]["obstacle"])
        elif evidence.settings.algorithm == "PPO" and not any("num_outputs" in e for e in own):
            obstacles.append("Only the module's inputs could be compared, and not its outputs.")
    if obstacles:
        raise Unknown(obstacles[0])


def _compare(evidence: Evidence, audit: Measurement) -> Finding | None:
    # Logits that differ by a constant give one distribution.
    outputs_differ = audit.get("outputs_differ", 0) > SHARE and audit.get("log_prob_gap", 1) > 1e-5
    # A narrow Gaussian turns rounding into other probabilities, but not at nearly every step.
    probabilities_differ = audit.get("log_probs_differ", 0) > 5 * SHARE
    inputs_differ = audit.get("inputs_differ", 0) > SHARE
    is_on_policy = evidence.settings.algorithm not in ("DQN", "SAC")
    # Inputs may differ where the outputs do not, as when only the critic reads them.
    differs = outputs_differ or probabilities_differ or (inputs_differ and not is_on_policy)
    if audit["num_steps"] < MIN_STEPS:
        return None
    if not differs:
        return _not_sampled(evidence, audit)
    subject, cause, fix = _cause(evidence, audit)
    is_slight = subject == "input" and audit.get("input_gap", 1) < LARGE_GAP
    is_sure = not is_slight or audit.get("log_prob_gap", 0) > 0.05
    # V-trace corrects for another way of acting, and some algorithms add noise on purpose.
    has_vtrace = evidence.settings.algorithm in ("APPO", "IMPALA")
    may_be_meant = subject == "random" or (subject == "forward" and has_vtrace)
    share = max(audit.get(f"{what}_differ", 0) for what in ("outputs", "log_probs", "inputs"))
    return Finding(
        # An algorithm that replays does not need the runner's probabilities.
        level=level_of(is_sure and not may_be_meant and (is_on_policy or subject == "input")),
        subject=subject,
        text=_TEXT,
        measured=f"Iteration {audit['iteration']}: they differ at {share:.0%} of "
        f"{audit['num_steps']:,} steps. {cause}",
        advice=fix,
        figures=audit,
        evidence=evidence.at_audit(audit),
        module=audit["module"],
    )


def _not_sampled(evidence: Evidence, audit: Measurement) -> Finding | None:
    more, less = audit.get("num_likelier", 0), audit.get("num_less_likely", 0)
    if more < MIN_LIKELIER or less > SHARE * more:
        return None
    return Finding(
        level="problem",
        subject="greedy",
        text="The runner does not sample from the policy, so it never explores, and the updates "
        "rest on wrong probabilities.",
        measured=f"Iteration {audit['iteration']}: its action was likelier than a fresh sample "
        f"{more:,} times, and less likely {less:,} times.",
        advice="Have `_forward_exploration` return no `actions`, so that RLlib samples them.",
        figures=audit,
        evidence=evidence.at_audit(audit),
        module=audit["module"],
    )


def _cause(evidence: Evidence, audit: Measurement) -> tuple[str, str, str]:
    """The first thing that differs: its kind, a sentence about it, and the fix."""
    if "input_values" in audit:
        acted, learnt = map(brief, audit["input_values"])
        said = f"is {acted} on the runner, and {learnt} on the learner."
        return "input", f"The module's input {audit['input']} {said}", _BOTH_SIDES
    if audit.get("outputs_differ", 0) <= SHARE:
        acted, learnt = (brief(math.exp(each)) for each in audit["log_probs"])
        said = f"The runner gave an action the probability {acted}, and the learner {learnt}."
        if evidence.settings.get("explore") is False:
            return "explore", said, "Training must sample: `config.env_runners(explore=True)`."
        fix = "Leave `actions` and `action_logp` as sampled. Change only `actions_for_env`."
        return "action", f"{said} The module's outputs are the same.", fix
    column, acted, learnt = audit["output"]
    said = (
        f"With the same inputs, action_dist_inputs/{column} is {brief(acted)} on the runner, and "
        f"{brief(learnt)} on the learner."
    )
    if audit.get("other_weights"):
        fix = "The first sync overwrites the runner's. Give them to `learner_group.set_weights`."
        return "start", f"{said} They began with another {audit['other_weights'][0]}.", fix
    if audit.get("noisy_layers"):
        layers = listing(audit["noisy_layers"], 3)
        fix = (
            "RLlib keeps a module in training mode. Remove dropout, and use LayerNorm for "
            "BatchNorm."
        )
        return "noise", f"{said} The module has {layers}.", fix
    if audit.get("is_random"):
        fix = "Unless that noise is meant, remove it. A call of F.dropout is such noise."
        return "random", f"{said} The module draws random numbers.", fix
    if audit.get("masks_differ"):
        return "mask", f"{said} Only one side masks actions.", "Mask them in every forward method."
    if audit.get("passes_differ"):
        fix = "Have `_forward_train` give the same action_dist_inputs as `_forward_exploration`."
        return "forward", f"{said} Its two forward methods differ.", fix
    if audit.get("other_shape"):
        return "input", f"The input {audit['input']} has another shape on each side.", _BOTH_SIDES
    return (
        "state",
        said,
        (
            "Something in the module is not the same on both sides: its recurrent state, or a "
            "value that is no parameter or buffer."
        ),
    )


def _stale_weights(evidence: Evidence) -> Iterator[Finding]:
    is_asynchronous = evidence.settings.algorithm in ("APPO", "IMPALA")
    for module, own in evidence.audited("sync").items():
        audit = own[-1]
        if audit["stale"] and audit["num_rounds"] >= (
            ASYNCHRONOUS_ROUNDS if is_asynchronous else 1
        ):
            fix = "Have `training_step` end with `self.env_runner_group.sync_weights(...)`."
            if evidence.settings.differs("broadcast_interval", 1):
                fix = f"Try {advice.training(broadcast_interval=1)}."
            elif evidence.settings.has_own_module:
                fix = "Check that the module's `get_state` gives them, and `set_state` takes them."
            yield Finding(
                level="problem",
                subject="weights",
                text="The runners act on weights that never change, though the learner's do.",
                measured=f"Iteration {audit['iteration']}: after {audit['num_rounds']:,} rounds of "
                f"updates, a runner still has the old {listing(audit['stale'], 3)}.",
                advice=fix,
                figures=audit,
                evidence=evidence.at_audit(audit),
                module=module,
            )


def _probabilities_as_logits(evidence: Evidence) -> Iterator[Finding]:
    for module, own in evidence.audited("inputs").items():
        built = evidence.audited("built").get(module, [{}])[0]
        takes_logits = built.get("takes_logits") and built["action_space"] == "Discrete"
        if takes_logits and own[0].get("gives_probabilities"):
            yield Finding(
                level="problem",
                subject="softmax",
                text="The module gives probabilities, which RLlib takes for logits. So the policy "
                "that acts is another one, and can never become certain.",
                measured=f"Iteration {own[0]['iteration']}: action_dist_inputs add up to 1 at all "
                f"{own[0]['num_steps']:,} steps.",
                advice="Remove the softmax at the end of the module.",
                figures={"num_steps": own[0]["num_steps"]},
                evidence=evidence.at_audit(own[0]),
                module=module,
            )
