"""Steps are taken, and no episode ends."""

from collections.abc import Iterator

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import (
    Finding,
    Unknown,
    iterations,
    level_of,
)
from rllib_tools.analysis.probes.bench import MAX_STEPS

RANK = 34
# For each sub-env.
MIN_STEPS = 2000
_ADVICE = (
    "Return truncated=True at a time limit, as gymnasium.wrappers.TimeLimit does. With several "
    'agents, set the key "__all__".'
)


def check(evidence: Evidence) -> Iterator[Finding]:
    """A task may go on for ever, so it is a problem only where nothing discounts the future."""
    if evidence.probes is not None:
        yield from _of_baselines(evidence)
    known, settings = evidence.iterations, evidence.settings
    counts, steps = known.column("episodes/count"), known.column("env_steps")
    if not len(counts.values) or counts.values.any() or not len(steps.values):
        return
    num_envs = max(1, settings.get("num_env_runners") or 0) * (
        settings.get("num_envs_per_env_runner") or 1
    )
    taken = steps.values[-1] - (steps.values[0] if steps.span[0] > 1 else 0)
    if taken < MIN_STEPS * num_envs:
        raise Unknown("No episode has ended yet. Train for longer.")
    yield Finding(
        level=level_of(settings.get("gamma") == 1),
        text="No episode ends, so there is no return to go by, and the env is never reset.",
        measured=f"{iterations(*steps.span)}: each env has taken about {taken / num_envs:,.0f} "
        "steps.",
        advice=_ADVICE,
        figures={"num_steps": taken, "num_envs": num_envs},
        evidence=evidence.at_result(steps.key, steps.span[1]),
    )


def _of_baselines(evidence: Evidence) -> Iterator[Finding]:
    endless = [e for e in evidence.entries if e.ending == "cut" and e.length >= MAX_STEPS]
    if endless:
        is_always = all(entry.ending == "cut" for entry in evidence.entries)
        yield Finding(
            level="note",
            text="No episode ends." if is_always else "An episode can go on without end.",
            measured=f"With the policy {endless[0].baseline}, one still ran at step {MAX_STEPS:,}.",
            advice=_ADVICE,
            figures={"num_steps": MAX_STEPS},
            evidence=evidence.at_episode(endless[0]),
        )
