"""The trained policy is no better than a random or a constant one."""

import shlex
from collections.abc import Iterator

import numpy as np

from rllib_tools.analysis.checks.evidence.of_env import baselines_in
from rllib_tools.analysis.checks.evidence.run import NO_PROBES, Evidence
from rllib_tools.analysis.checks.result import Finding, Pointer, Unknown, level_of
from rllib_tools.analysis.statistics import TwoSamples
from rllib_tools.analysis.text import brief

RANK = 165
MIN_SEEDS = 5


def check(evidence: Evidence) -> Iterator[Finding]:
    """Sets the checkpoint's better way of acting beside each baseline, on the same seeds."""
    if evidence.baselines is None:
        raise Unknown(NO_PROBES)
    if any(entry.agents for entry in evidence.entries):
        raise Unknown("With several agents, play one side with `evaluate --policy --agent`.")
    ways = [{e.seed: e for e in own if e.ending != "cut"} for own in evidence.evaluations]
    compared = []
    for name, own in baselines_in(evidence.baselines).items():
        pairs = [[(e, way[e.seed]) for e in own if e.seed in way] for way in ways]
        returns = [np.array([[e.episode_return for e in pair] for pair in p]).T for p in pairs if p]
        samples = [TwoSamples(a, b, paired=True) for a, b in returns if len(a) >= MIN_SEEDS]
        if len(samples) == len(ways):
            compared.append((name, max(samples, key=lambda each: each.difference)))
    if not compared:
        raise Unknown(f"It needs {MIN_SEEDS} episodes that end, of the policy and of a baseline.")
    name, sample = min(compared, key=lambda each: (each[1].clear_sign(), each[1].difference))
    if sample.clear_sign() > 0:
        return
    is_worse = sample.clear_sign(level=0.999) < 0
    baseline, trained = sample.means
    yield Finding(
        level=level_of(is_worse),
        text=f"The trained policy is {'worse' if is_worse else 'not clearly better'} than {name}.",
        measured=f"On the same {len(sample.a)} seeds, it scores {brief(trained)}, greedy or "
        f"sampling, whichever is more. The baseline scores {brief(baseline)}.",
        advice="Start with the other findings. If there are none, train for longer.",
        figures={"baseline": name, "of_baseline": baseline, "of_policy": trained},
        evidence=Pointer(trial=evidence.trial),
        command=shlex.join(["rllib-tools", "evaluate", str(evidence.folders[0]), "--policy", name]),
    )
