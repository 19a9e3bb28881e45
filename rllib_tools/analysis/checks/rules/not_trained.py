"""A module or a layer that should learn gets no gradient, or never moves."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from rllib_tools.analysis.checks import advice
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding, level_of
from rllib_tools.analysis.text import brief, count
from rllib_tools.runs.settings import Measurement
from rllib_tools.support.arguments import listing

RANK = 31
# A layer behind one that starts at zero gets its first gradient at the second update.
MIN_UPDATES = 3
# A target network may be meant to follow only every few thousand steps.
MIN_AUDITS_OF_TARGETS = 3


class _Kind(NamedTuple):
    """One way in which layers fail to learn. `key` is the audit's list of them."""

    key: str
    is_problem: bool
    text: str
    advice: str


_FREEZE = "To freeze a layer on purpose, call requires_grad_(False) on it."
_KINDS = (
    _Kind(
        "unregistered",
        True,
        "are in a plain list or dict, so they are neither trained nor sent to the runners",
        "Hold them in a torch.nn.ModuleList or ModuleDict.",
    ),
    _Kind(
        "no_gradient",
        True,
        "are used, and get no gradient",
        f"Look for detach(), no_grad() or a way through numpy between them and the loss. {_FREEZE}",
    ),
    _Kind(
        "zero_gradient",
        False,
        "get a gradient of exactly zero",
        "Look for inputs that saturate them, for dead units, or for a factor of zero after them.",
    ),
    _Kind("not_moved", True, "get a gradient, and never move", "Raise the learning rate."),
    _Kind(
        "not_optimized",
        False,
        "get a gradient, and are in no optimizer",
        f"Give them to an optimizer in configure_optimizers_for_module. {_FREEZE}",
    ),
    _Kind(
        "unused", False, "are never used in an update", "Use them in the module, or remove them."
    ),
)


def check(evidence: Evidence) -> Iterator[Finding]:
    """Names only the layers that failed in every audit so far."""
    for module, audits in evidence.require_audit("weights").items():
        assert module is not None
        own = [each for each in audits if each["num_updates"]]
        if not own:
            yield from _without_data(evidence, module, audits)
            continue
        for kind in _KINDS if sum(each["num_updates"] for each in own) >= MIN_UPDATES else ():
            layers = [name for name in own[0][kind.key] if all(name in e[kind.key] for e in own)]
            if layers and (found := _finding(evidence, module, kind, layers, own)):
                yield found
        if len(own) >= MIN_AUDITS_OF_TARGETS:
            yield from _still_targets(evidence, module, own[-1])


def _finding(
    evidence: Evidence, module: str, kind: _Kind, layers: list[str], audits: list[Measurement]
) -> Finding | None:
    settings, is_problem, fix = evidence.settings, kind.is_problem, kind.advice
    is_of_critic = all(re.search("vf|critic|value", name) for name in layers)
    if kind.key in ("no_gradient", "zero_gradient", "unused") and is_of_critic:
        if settings.get("use_critic", module) is False:
            return None
        clip = settings.get("vf_clip_param", module)
        if settings.get("vf_loss_coeff", module) == 0:
            is_problem, fix = False, f"Try {advice.training(vf_loss_coeff=0.5)}."
        elif clip and evidence.of_learner(module, "value_loss").mean >= 0.99 * clip:
            fix = f"Every error is past the clip. Try {advice.training(vf_clip_param=math.inf)}."
            is_problem = len(audits) > 2  # the first episodes to end may bring errors within it
    if kind.key != "unregistered" and settings.has_own_learner:
        is_problem = False  # it may hold some layers still for a while, as a critic's warm-up does
    elif kind.key == "not_moved":
        if any(isinstance(settings.get(name), str) for name in ("lr", "actor_lr")):
            is_problem = len(audits) > 2  # a schedule may warm up from 0
        fix = f"The learning rate is {brief(audits[-1]['learning_rate'])}. Raise it, or grad_clip."
    updates = sum(each["num_updates"] for each in audits)
    return Finding(
        level=level_of(is_problem),
        subject=kind.key,
        text=f"Layers {kind.text}: {listing(layers, 4)}.",
        measured=f"Up to iteration {audits[-1]['iteration']}: {len(layers)} of "
        f"{count(max(len(layers), audits[-1]['num_layers']), 'layer')}, in {updates:,} audited "
        "updates.",
        advice=fix,
        figures={"layers": layers, "num_updates": updates},
        evidence=evidence.at_audit(audits[0]),
        module=module,
    )


def _without_data(evidence: Evidence, module: str, audits: list[Measurement]) -> Iterator[Finding]:
    """One that `policies_to_train` leaves out may be frozen, and a league adds some later."""
    has_trained = evidence.of_learner(module, "loss").values.size
    if len(audits) > 1 and audits[-1]["num_layers"] and not has_trained:
        acts = module in evidence.audited("inputs")
        nobody_learns = not any(
            e["num_updates"] for o in evidence.audited("weights").values() for e in o
        )
        is_left_out = not audits[-1]["is_to_train"]
        if is_left_out and not (acts and evidence.curve().is_from_start):
            return
        why = "it played" if acts else "no agent was seen to be mapped to it"
        fix = "Check `policy_mapping_fn`."
        if acts:
            fix = "Unless it is a fixed opponent, add it to `policies_to_train`."
        yield Finding(
            level=level_of(acts and (nobody_learns or not is_left_out)),
            subject=f"no data for {module}",
            text=f"The module {module} is never trained.",
            measured=f"Up to iteration {audits[-1]['iteration']}, it was in no update, and {why}.",
            advice=fix,
            figures={"acts": acts},
            evidence=evidence.at_audit(audits[0]),
            module=module,
        )


def _still_targets(evidence: Evidence, module: str, audit: Measurement) -> Iterator[Finding]:
    if audit["target_is_as_at_start"]:
        yield Finding(
            level="note",
            subject="target",
            text="The target network has never been updated, so values cannot build on each other.",
            measured=f"Iteration {audit['iteration']}: it is as it was before the first update.",
            advice=f"Try {advice.training(target_network_update_freq=500, tau=1.0)}.",
            figures={},
            evidence=evidence.at_audit(audit),
            module=module,
        )
