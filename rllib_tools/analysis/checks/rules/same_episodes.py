"""Seeds that all give one episode."""

import re
from collections.abc import Iterator

import numpy as np

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.evidence.sample import Trajectory
from rllib_tools.analysis.checks.result import Finding, Unknown, level_of
from rllib_tools.analysis.text import count
from rllib_tools.episodes import copies
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.runs.settings import Measurement
from rllib_tools.support.arguments import listing

RANK = 100
MIN_SEEDS = 4
# How likely envs with few starts may be to agree so by chance.
MAX_CHANCE = 1e-4
_USE_THE_SEED = (
    "If the env is meant to vary, call super().reset(seed=seed), and draw from self.np_random."
)
# For each cause that an experiment can find, what it means and what was seen.
_CAUSES = {
    "constant": (
        "All seeds give the same episode, so the agent meets only one situation.",
        "With the same actions, eight seeds gave the same observations and rewards.",
    ),
    "unseeded": (
        "Without a seed, `reset` always gives the same episode. RLlib seeds only the first.",
        "Eight seeds gave different episodes, and eight resets without one gave the same.",
    ),
    "own seed": (
        "All instances meet the same episodes in the same order, so more envs add no data.",
        "Two new envs gave the same episodes, though they had different seeds.",
    ),
    "ignored": (
        "The env ignores its seed, so no episode can be repeated, and no two policies meet the "
        "same starts.",
        "One seed gave two episodes, and one again once all generators were seeded.",
    ),
}


def check(evidence: Evidence) -> Iterator[Finding]:
    """Goes by the experiments, or by the starts of training's envs, or by the latest evaluation."""
    if evidence.probes is not None:
        yield from (_of_probe(evidence, each) for each in evidence.require_probe("seeds"))
        return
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
        advice=_USE_THE_SEED,
        figures={"num_episodes": len(by_entry)},
        evidence=evidence.at_episode(first),
        command=evidence.command("ls", "--episodes", "--iteration", "last"),
    )


def _of_probe(evidence: Evidence, probe: Measurement) -> Finding:
    cause, generators = probe["cause"], probe.get("reseeded") or probe.get("drawn")
    text, measured = _CAUSES[cause]
    if generators:
        how = "`reset` puts a fixed seed into" if cause == "constant" else "It draws from"
        measured += f" {how} {listing(generators, 3)}."
    # A generator of the env's own may be meant to draw one map.
    overrides = any(re.search("global|np_random", each) for each in probe.get("reseeded", ()))
    return Finding(
        level=level_of(cause in ("unseeded", "own seed") or overrides),
        subject=cause,
        text=text,
        measured=measured,
        advice=_USE_THE_SEED,
        **evidence.shown_by(probe),
    )


def _observations(trajectory: Trajectory, num_steps: int | None = None) -> list[np.ndarray]:
    return [leaf.values[:num_steps] for leaf in trajectory.observations.values()]
