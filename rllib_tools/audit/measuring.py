"""Turns the probes' samples into the entries of the record. docs/reference/run.md lists those."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_tools.audit import batch, policy
from rllib_tools.audit.joining import joined
from rllib_tools.audit.samples import Checksums, LearnerSample, RunnerSample
from rllib_tools.runs.settings import Measurement
from rllib_tools.support.grouping import grouped

_FORWARD_FACTS = ("obstacle", "is_random", "noisy_layers", "passes_differ")
_UNTRACED = "No row of the batch could be traced to a runner's step."
_REPEATING = "The observations repeat, so a row of the replay buffer cannot be traced to its step."


def of_episodes(runners: list[RunnerSample]) -> Iterator[Measurement]:
    """What the runners' steps show by themselves."""
    steps = [step for runner in runners for step in runner.module_steps.values()]
    for module, own in grouped(steps, lambda step: step.module).items():
        layout = next(runner.layouts[module] for runner in runners if module in runner.layouts)
        yield {"about": "inputs", "module": module, **layout, **policy.describe_steps(own)}
    masked = [pair for runner in runners for pair in runner.masked]
    agents = dict.fromkeys(str(agent) for agent, was_forbidden in masked if was_forbidden)
    yield {
        "about": "masks",
        "num_masked": len(masked),
        "num_forbidden": sum(was_forbidden for _, was_forbidden in masked),
        "agents": [agent for agent in agents if agent != "None"][:10],
    }
    sequences = [own for runner in runners for own in runner.starts.values()]
    yield {"about": "starts", "num_envs": len(sequences), **_lockstep(sequences)}


def _lockstep(sequences: list[list[int]]) -> dict[str, Any]:
    """Counts the sub-envs that met the same starts in the same order as an earlier one."""
    uses = Counter(start for own in sequences for start in own)
    num_copies, log_chance = 0, 0.0
    for position, own in enumerate(sequences):
        for other in sequences[:position]:
            shared = own[: len(other)]
            if shared == other[: len(own)]:
                num_copies += 1
                log_chance += sum(math.log(uses[start] / uses.total()) for start in shared)
                log_chance += math.log(position)
                break
    found = {"num_starts": uses.total(), "num_distinct": len(uses), "num_copies": num_copies}
    return {**found, "chance": math.exp(min(0, log_chance))}


def of_learning(
    config: AlgorithmConfig,
    runners: list[RunnerSample],
    learner: LearnerSample,
    *,
    is_replay: bool,
    with_outputs: bool,
    at_start: Checksums,
    runners_at_start: Checksums,
) -> Iterator[Measurement]:
    """Holds the learner's batch against the runners' steps, module by module."""
    rows = grouped(joined(runners, learner, is_replay=is_replay), lambda row: row.learnt.module)
    for module, facts in learner.modules.items():
        forward = {key: facts.pop(key) for key in _FORWARD_FACTS if key in facts}
        shapes = facts.pop("value_shapes", None)
        now = learner.checksums[module]
        same = [now.get(k) == v for k, v in at_start.get(module, {}).items() if "target" in k]
        facts["target_is_as_at_start"] = bool(same) and all(same)
        yield {"about": "weights", "module": module, **facts}
        if not facts["num_updates"] or not runners:
            continue
        if module not in rows:
            why = learner.obstacle or (_REPEATING if is_replay else _UNTRACED)
            yield from (
                {"about": a, "module": module, "obstacle": why} for a in ("policy", "batch")
            )
            continue
        compared = policy.compare_policy(rows[module], with_outputs=with_outputs)
        acted_with, learners = runners_at_start.get(module, {}), at_start.get(module, {})
        compared["other_weights"] = [k for k, v in acted_with.items() if learners.get(k, v) != v][
            :3
        ]
        yield {"about": "policy", "module": module, **compared, **forward}
        found = batch.compare_batch(rows[module], config.gamma) or {"obstacle": _UNTRACED}
        if not is_replay and hasattr(config, "vf_clip_param"):
            own = [chunk for chunk in learner.chunks if chunk.steps[0].module == module]
            found |= batch.compare_targets(own, config.gamma, config.lambda_)  # type: ignore[attr-defined]
        found |= {"value_shapes": shapes, "user_code": learner.user_code}
        yield {"about": "batch", "module": module, **found}


def of_sync(
    runner: tuple[Checksums, Checksums], learner: tuple[LearnerSample, LearnerSample]
) -> Iterator[Measurement]:
    """Names the weights that the learner changed and a runner did not. Each is before and after."""
    before, after = learner
    for module, own in runner[1].items():
        earlier, later = before.checksums.get(module, {}), after.checksums.get(module, {})
        moved = [name for name in own if name in later and earlier.get(name) != later[name]]
        stale = [name for name in moved if runner[0].get(module, {}).get(name) == own[name]]
        if moved:
            yield {
                "about": "sync",
                "module": module,
                "num_rounds": after.version - before.version,
                "num_moved": len(moved),
                "stale": stale,
            }
