"""NaN or infinity in observations, rewards, losses or weights."""

import math
from collections.abc import Iterator

import numpy as np

from rllib_tools.analysis.checks import advice
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.evidence.sample import by_leaf
from rllib_tools.analysis.checks.result import Finding, Pointer, Unknown
from rllib_tools.analysis.query.where.search import place_of
from rllib_tools.analysis.text import count
from rllib_tools.episodes.incidents import headline
from rllib_tools.support.arguments import listing

RANK = 10
_NOT_FINITE = "reward/step == nan or abs(reward/step) == inf"

_FIX_THE_ENV = "Fix the env where it first gives such a value, as in a division, a log or a root."


def check(evidence: Evidence) -> Iterator[Finding]:
    """Gives the env's first such value, and the learner's."""
    for finding in (_in_incidents(evidence), _in_episodes(evidence), _in_returns(evidence)):
        if finding is not None:
            yield finding
            break
    yield from _in_losses(evidence)
    yield from _in_weights(evidence)
    if not (evidence.entries or evidence.incidents or evidence.checkpoint or evidence.probes):
        raise Unknown("Only the results were read. watch(config) also watches each observation.")


def _fix_the_learner(evidence: Evidence, module: str) -> str:
    return f"If the env's values are finite, try {advice.steadier_updates(evidence, module)}."


def _of_env(measured: str, pointer: Pointer, **figures: object) -> Finding:
    return Finding(
        level="problem",
        subject="episode",
        text="An episode holds NaN or infinity, which spoils each update that it is in.",
        measured=measured,
        advice=_FIX_THE_ENV,
        figures=figures,
        evidence=pointer,
    )


def _in_incidents(evidence: Evidence) -> Finding | None:
    kept = [entry for entry in evidence.incidents if entry.incident == "non_finite"]
    if evidence.kept is None or not kept:
        key, at, counts = evidence.iterations.column("incidents/non_finite")
        if not counts.any():
            return None
        measured = (
            f"From iteration {at[counts > 0][0]}: {count(int(counts.sum()), 'such episode')}."
        )
        return _of_env(measured, evidence.at_result(key, at[counts > 0][0]))
    first = kept[0]
    what = headline(evidence.kept.index.load_one(first))
    return _of_env(
        f"Iteration {first.iteration}: {what}. {count(len(kept), 'such episode')} kept.",
        evidence.at_episode(first, step=first.length),
        num_episodes=len(kept),
    )


def _in_episodes(evidence: Evidence) -> Finding | None:
    for group in by_leaf(evidence.sample):
        for trajectory, leaf in group:
            if leaf.values.dtype.kind == "f" and not np.isfinite(leaf.values).all():
                step, column = map(int, np.argwhere(~np.isfinite(leaf.values))[0])
                entry, series = trajectory.entry, leaf.series(column)
                return _of_env(
                    f"Iteration {entry.iteration}: {series} is {leaf.values[step, column]}.",
                    evidence.at_episode(entry, series, None if trajectory.agent else step),
                )
    spoilt = [entry for entry in evidence.entries if not math.isfinite(entry.episode_return)]
    if not spoilt:
        return None
    assert evidence.evaluated is not None
    at, names = place_of(_NOT_FINITE, spoilt[0], evidence.evaluated.index.loader)
    return _of_env(
        f"Iteration {spoilt[0].iteration}: a return is {spoilt[0].episode_return}. "
        f"{len(spoilt):,} of {len(evidence.entries):,} evaluation episodes have such a return.",
        evidence.at_episode(spoilt[0], None if at is None else names[0], at),
        num_episodes=len(spoilt),
    )


def _in_returns(evidence: Evidence) -> Finding | None:
    """NaN is also RLlib's "no data", so only infinity tells."""
    known = evidence.iterations
    for name in ("mean", "min", "max"):
        values, key = known[f"episodes/return_{name}"], known.key_of(f"rllib/return_{name}")
        rows = np.flatnonzero(np.isinf(values) & (known["episodes/count"] > 0))
        if len(rows):
            iteration = known.numbers[rows[0]]
            measured = f"Iteration {iteration}: {key} is {values[rows[0]]}."
            return _of_env(measured, evidence.at_result(key, iteration), num_iterations=len(rows))
    return None


def _in_losses(evidence: Evidence) -> Iterator[Finding]:
    known = evidence.iterations
    for module in known.modules:
        name = f"learner/{module}/loss"
        losses = known[name]
        was_trained = (known[f"learner/{module}/steps_trained"] > 0) & (name in known.columns)
        rows = np.flatnonzero(was_trained & ~np.isfinite(losses))
        # A NaN that has gone again may have been RLlib's "no data".
        if len(rows) and (rows[-1] == np.flatnonzero(was_trained)[-1] or np.isinf(losses).any()):
            first = int(known.numbers[rows[0]])
            yield Finding(
                level="problem",
                subject="loss",
                text="The loss is not finite, so its updates are lost or spoil the weights.",
                measured=f"From iteration {first}: total_loss is {losses[rows[0]]} in "
                f"{count(len(rows), 'iteration')}.",
                advice=_fix_the_learner(evidence, module),
                figures={"first_iteration": first, "num_iterations": len(rows)},
                evidence=evidence.at_result(known.key_of(name), first),
                module=module,
            )


def _in_weights(evidence: Evidence) -> Iterator[Finding]:
    if evidence.checkpoint is None:
        return
    for module, names in evidence.checkpoint.not_finite.items():
        yield Finding(
            level="problem",
            subject=f"weights of {module}",
            text=f"The weights of {module} hold NaN or infinity, so it cannot act.",
            measured=f"Iteration {evidence.checkpoint.iteration}: in {listing(names, 3)}.",
            advice=f"Go back to an earlier checkpoint. {_fix_the_learner(evidence, module)}",
            figures={"weights": names},
            evidence=Pointer(trial=evidence.trial, iteration=evidence.checkpoint.iteration),
        )
