"""One seed gives another episode after an earlier one."""

import contextlib
import math
from collections.abc import Iterator

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import (
    Finding,
    Unknown,
    level_of,
)
from rllib_tools.episodes.codec.record import SUMMARY
from rllib_tools.runs.settings import Measurement
from rllib_tools.support.grouping import grouped

RANK = 26
_SET_ALL = (
    "Have `reset` set all that `step` changes, and copy any list or array that it starts from."
)
_OWN_STATE = "Keep state on `self`, and not in the class, a module or a default argument."
# For each cause: whether it is a problem, what it means, and the fix.
_CAUSES = {
    "steps": (True, "State survives `reset`, so an episode depends on those before it.", _SET_ALL),
    "shared": (
        True,
        "State outlives the env, so one instance's episodes change another's.",
        _OWN_STATE,
    ),
    "beside": (True, "Instances share state, so sub-envs disturb each other.", _OWN_STATE),
    "worn": (
        False,
        "An env that has played many episodes gives another one than a new env does.",
        "Unless that is a curriculum, have `reset` set all that `step` changes.",
    ),
    "resets": (
        False,
        "An episode depends on how often the env has been reset, and not only on its seed.",
        "Unless that is a curriculum, or data in turn, have `reset` build its state anew.",
    ),
    "unknown": (
        False,
        "One seed gives different episodes, and it cannot be told whether from noise or from "
        "state.",
        "Draw all noise from self.np_random, after super().reset(seed=seed), and check again.",
    ),
}
# A simulator's warm start can change the last digits, which then grow.
_ROUNDING = 1e-5


def check(evidence: Evidence) -> Iterator[Finding]:
    """Goes by the experiments if there are any, and else by a run's evaluations."""
    if evidence.probes is None:
        yield from _in_evaluations(evidence)
        return
    for probe in evidence.probed("one instance")[:1]:
        yield Finding(
            level="note",
            subject="one instance",
            text="The env cannot be built twice in one process.",
            measured=f"A second instance raised {probe['error']}.",
            advice="Give each runner one env: `config.env_runners(num_envs_per_env_runner=1)`.",
            **evidence.shown_by(probe),
        )
    for probe in evidence.require_probe("repeats"):
        is_problem, text, fix = _CAUSES[probe["cause"]]
        what = f"{probe['field']} at step {probe['step']}"
        what = "the length" if probe["field"] == "length" else what
        yield Finding(
            level=level_of(is_problem and not _is_rounding(probe)),
            subject=probe["cause"],
            text=text,
            measured=f"With one seed and the same actions, {what} is first {probe['recorded']}, "
            f"and then {probe['replayed']}.",
            advice=fix,
            **evidence.shown_by(probe, step=probe["step"]),
        )


def _is_rounding(probe: Measurement) -> bool:
    with contextlib.suppress(ValueError):
        return math.isclose(float(probe["recorded"]), float(probe["replayed"]), rel_tol=_ROUNDING)
    return False


def _in_evaluations(evidence: Evidence) -> Iterator[Finding]:
    """Compares the first observation of each seed in the first two evaluations."""
    first, *later = evidence.evaluations
    if not later or evidence.evaluated is None:
        raise Unknown("It needs two evaluations.")
    if evidence.evaluated.index.load_one(first[0], SUMMARY).normalisation:
        raise Unknown("NormalizeObservation gives each evaluation another scale.")
    starts = grouped(
        (each for each in (*first, *later[0]) if each.seed is not None and each.start_digest),
        lambda each: (each.seed, each.env_digest, each.run_id),
    )
    pairs = [own for own in starts.values() if len(own) == 2]
    differing = [own for own in pairs if own[0].start_digest != own[1].start_digest]
    if differing:
        before, after = differing[0]
        yield Finding(
            level="note",
            text="One seed gives different starts, so the env keeps state through `reset`, or "
            "draws on more than its seed.",
            measured=f"Iterations {before.iteration} and {after.iteration}: {len(differing)} of "
            f"{len(pairs)} seeds gave another first observation.",
            advice="Have `reset` set all that a step reads. `check --play` tells the two causes "
            "apart.",
            figures={"num_differing": len(differing), "num_seeds": len(pairs)},
            evidence=evidence.at_episode(after, step=0),
        )
