"""The batch's rewards, endings or value targets are not what the env's steps give."""

from collections.abc import Iterator

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import (
    Finding,
    Unknown,
    level_of,
)
from rllib_tools.analysis.text import brief
from rllib_tools.runs.settings import Measurement
from rllib_tools.support.arguments import listing

RANK = 29
# What was done to the rewards, for those changes that nobody means.
_FAULTY = {
    "late": "Each step has the reward of the step before it.",
    "early": "Each step has the reward of the step after it.",
    "erased": "They are all the same, so they say nothing.",
}
_MAY_BE_MEANT = {"negated": "They have the opposite sign.", "scaled": "They are scaled."}


def check(evidence: Evidence) -> Iterator[Finding]:
    """A change that the user's connector or Learner may make on purpose is only a note."""
    obstacles = []
    for own in evidence.require_audit("batch").values():
        for compare in (_rewards, _endings, _targets, _shapes):
            found = next(filter(None, (compare(evidence, audit) for audit in own)), None)
            yield from [found] if found else []
        if all("obstacle" in each for each in own):
            obstacles.append(own[0]["obstacle"])
    if obstacles:
        raise Unknown(obstacles[0])


def _finding(
    evidence: Evidence, audit: Measurement, is_problem: object, measured: str, **fields: str
) -> Finding:
    return Finding(
        level=level_of(is_problem),
        measured=f"Iteration {audit['iteration']}: {measured}",
        figures=audit,
        evidence=evidence.at_audit(audit),
        module=audit["module"],
        **fields,  # type: ignore[arg-type]
    )


def _users_code(evidence: Evidence, audit: Measurement) -> list[str]:
    """What of the user's stands between the env and the batch."""
    hooks = {
        "_env_to_module_connector": "your env_to_module_connector",
        "_module_to_env_connector": "your module_to_env_connector",
        "env_runner_cls": "your env runner",
    }
    found = [*audit["user_code"], *(v for k, v in hooks.items() if evidence.settings.get(k))]
    return found + ["your callbacks"] * evidence.settings.has_own_callbacks


def _rewards(evidence: Evidence, audit: Measurement) -> Finding | None:
    if not audit.get("rewards_differ"):
        return None
    step, given, used = audit["reward"]
    suspects, how = _users_code(evidence, audit), (_FAULTY | _MAY_BE_MEANT).get(audit["change"], "")
    fix = f"If you did not mean that, look at {listing(suspects, 4)}."
    if not suspects and evidence.iterations.is_multi_agent:
        fix = (
            "Pay an agent no later than the step that ends its part. RLlib drops what comes later."
        )
    elif not suspects:
        fix = (
            "None of your connectors is in between, so look at the replay buffer and at "
            "Ray's version."
        )
    return _finding(
        evidence,
        audit,
        audit["change"] in _FAULTY or not suspects,
        f"they differ at {audit['rewards_differ']:,} of {audit['num_steps']:,} steps. At step "
        f"{step} of an episode, the env paid {brief(given)}, and the batch has {brief(used)}. "
        f"{how}",
        subject="rewards",
        text="The learner trains on other rewards than the env paid.",
        advice=fix,
    )


def _endings(evidence: Evidence, audit: Measurement) -> Finding | None:
    lost, added = audit.get("endings_lost"), audit.get("endings_added")
    if not lost and not added:
        return None
    suspects = _users_code(evidence, audit)
    return _finding(
        evidence,
        audit,
        added or not suspects,
        f"the batch has {added} terminations that the env did not give, and lacks {lost} that it "
        "did.",
        subject="endings",
        text="The batch's endings are not the env's, so the critic bootstraps at the wrong steps.",
        advice=f"Keep `terminated` and `truncated` apart in {listing(suspects or ['the env'], 4)}.",
    )


def _targets(evidence: Evidence, audit: Measurement) -> Finding | None:
    if audit.get("targets_differ", 0) <= 0.01 * audit.get("num_targets", 0):
        return None
    expected, used = map(brief, audit["target"])
    fix = f"If you did not mean that, look at {listing(audit['user_code'], 4)}."
    if not audit["user_code"]:
        fix = "Ray 2.53 to 2.55 counts nothing after a truncation or a fragment's end. Upgrade it."
    return _finding(
        evidence,
        audit,
        not audit["user_code"],
        f"{audit['targets_differ']:,} of {audit['num_targets']:,} differ. At worst, GAE gives "
        f"{expected}, and the batch has {used}.",
        subject="targets",
        text="The value targets are not those of GAE for the batch's rewards, gamma and lambda_.",
        advice=fix,
    )


def _shapes(evidence: Evidence, audit: Measurement) -> Finding | None:
    if not audit.get("value_shapes"):
        return None
    values, targets = audit["value_shapes"]
    return _finding(
        evidence,
        audit,
        not audit["user_code"],
        f"`compute_values` gives the shape {values}, and the targets have {targets}.",
        subject="shape",
        text="The critic's values broadcast against their targets, so each is fitted to all.",
        advice="End `compute_values` with `.squeeze(-1)`.",
    )
