"""Seeds that all give one episode."""

from collections.abc import Iterator

import numpy as np

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.evidence.sample import Trajectory
from rllib_tools.analysis.checks.result import Finding, Unknown, count
from rllib_tools.episodes import copies
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.reading.entry import Entry

RANK = 100
MIN_SEEDS = 4
# How likely envs with few starts may be to agree so by chance.
MAX_CHANCE = 1e-4


def check(evidence: Evidence) -> Iterator[Finding]:
    """Looks at the starts of training's envs, and else at the latest evaluation."""
    for audit in evidence.audited("starts").get(None, [])[:1]:
        if audit["num_distinct"] > 1 and audit["chance"] < MAX_CHANCE:
            yield Finding(
                level="problem",
                subject="training",
                text="Training's envs meet the same starts in the same order, so they add no data.",
                measured=f"Iteration {audit['iteration']}: {audit['num_copies']} of "
                f"{audit['num_envs']} envs repeat another's starts.",
                advice=copies.ADVICE,
                figures=audit,
                evidence=evidence.at_audit(audit),
            )
            return
    played = [each for own in evidence.trajectories("observations").values() for each in own]
    latest = [each for each in played if each.entry.iteration == evidence.entries[-1].iteration]
    greedy = [each for each in latest if not each.entry.explore]
    starts = {fingerprint(_observations(each, 1)) for each in latest}
    if len(starts) > len({each.agent for each in latest}):
        return  # they start differently
    by_entry: dict[Entry, list[object]] = {}
    for each in greedy:
        by_entry.setdefault(each.entry, []).append([_observations(each), each.rewards])
    if len({entry.seed or entry.index for entry in by_entry}) < MIN_SEEDS:
        raise Unknown(
            f"It needs {MIN_SEEDS} greedy episodes of one evaluation. Set evaluation_duration, and "
            'evaluation_config={"explore": False}.'
        )
    if len(set(map(fingerprint, by_entry.values()))) > 1:
        return
    first = next(iter(by_entry))
    yield Finding(
        level="note",
        text="All seeds give the same episode, so an evaluation tests only one situation.",
        measured=f"Iteration {first.iteration}: {len(by_entry)} sampled episodes have the same "
        f"observations and rewards in all of their {count(first.length, 'step')}.",
        advice="If the env is meant to vary, call super().reset(seed=seed), and draw from "
        "self.np_random.",
        figures={"num_episodes": len(by_entry)},
        evidence=evidence.at_episode(first),
        command=evidence.command("ls", "--episodes", "--iteration", "last"),
    )


def _observations(trajectory: Trajectory, num_steps: int | None = None) -> list[np.ndarray]:
    return [leaf.values[:num_steps] for leaf in trajectory.observations.values()]
