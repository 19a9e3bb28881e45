"""State that was there at the save, and is not after the restore."""

from collections.abc import Iterator
from typing import NamedTuple

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import (
    Finding,
    Unknown,
    level_of,
)
from rllib_tools.analysis.text import brief

RANK = 32


class _Kind(NamedTuple):
    """A kind of state. `advice` may have a place for the saved value."""

    what: str
    is_problem: bool
    advice: str


_KINDS = {
    "replay_buffer": _Kind(
        "the steps in the replay buffer",
        True,
        "Updates go on at once, on the few new steps. Save `algorithm.local_replay_buffer"
        ".get_state()` beside the checkpoint, and give it to `set_state` after the restore.",
    ),
    "alpha": _Kind("SAC's alpha", True, "Restore with `config.training(initial_alpha={:.3g})`."),
    "filter": _Kind(
        "the observations that the filter has seen",
        True,
        "Put the filter first in the pipeline, so that RLlib merges and saves its state.",
    ),
    "wrapper": _Kind(
        "the observations that the env's wrapper has seen",
        False,
        "RLlib saves no wrapper, so the scale changes for a while. It does save MeanStdFilter.",
    ),
    "attribute": _Kind(
        "an attribute of your connector",
        False,
        "If training depends on it, give the connector `get_state` and `set_state`. RLlib "
        "saves those of a runner's connector, and not of a learner's.",
    ),
    "kl_coeff": _Kind(
        "the KL coefficient", False, "Restore with `config.training(kl_coeff={:.3g})`."
    ),
    "scheduler": _Kind(
        "the steps of torch's learning rate scheduler",
        True,
        "Give `lr` a schedule, as in [[0, 3e-4], [1000000, 0]], which goes by the restored steps.",
    ),
    "learner_connector": _Kind(
        "the state of a learner connector",
        False,
        "Save its `get_state()` yourself, and set it through `learner_group.foreach_learner`.",
    ),
}
# A number counts as lost if it has changed by more than this factor.
FACTOR = 2
# PPO's KL coefficient moves by a factor of 2 in an iteration, so it is soon back.
FACTOR_OF_KL = 100


def check(evidence: Evidence) -> Iterator[Finding]:
    """Goes by the latest restore. A run that was never restored has nothing to check."""
    audits = evidence.audited("restore").get(None, [])
    if not audits or not audits[-1]["is_known"]:
        if audits or evidence.iterations.restores:
            raise Unknown("The save or the restore was not audited. watch(config) does that.")
        return
    audit = audits[-1]
    for key, (saved, now) in audit["state"].items():
        name, _, owner = key.partition("/")
        if not _is_lost(name, saved, now):
            continue
        kind = _KINDS[name]
        change = (
            "is another" if isinstance(saved, str) else f"went from {brief(saved)} to {brief(now)}"
        )
        yield Finding(
            level=level_of(kind.is_problem),
            subject=key,
            text="The restore has lost part of the training's state.",
            measured=f"Before iteration {audit['iteration']}: {kind.what}"
            f"{f' ({owner})' if owner else ''} {change}.",
            advice=kind.advice.format(saved),
            figures={"state": key, "saved": saved, "restored": now},
            evidence=evidence.at_audit(audit),
        )


def _is_lost(name: str, saved: float | str, now: float | str) -> bool:
    if isinstance(saved, str) or isinstance(now, str):
        return saved != now
    factor = FACTOR_OF_KL if name == "kl_coeff" else FACTOR
    return saved > factor * now or (name in ("alpha", "kl_coeff") and now > factor * saved)
