"""The record of one episode."""

# ruff: noqa: RUF009 (`summary` returns a `dataclasses.field`)

import copy
import dataclasses
import datetime
import functools
import hashlib
import itertools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rllib_tools.episodes.fields import summary, summary_fields
from rllib_tools.episodes.infos import reported_success, success_by_agent
from rllib_tools.episodes.stacking import as_float, stack, stack_rewards
from rllib_tools.support.arguments import listing

if TYPE_CHECKING:
    from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

FORMAT = 1
STEP_FIELDS = ("observations", "actions", "rewards", "infos")
ENDINGS = ("terminated", "truncated", "cut")


@functools.lru_cache
def id_from(text: str) -> str:
    """Makes a `run_id` of a text. It has a prefix, since digits alone would read as a number."""
    return f"run-{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def timestamp() -> str:
    """The present time as records have it: ISO 8601 in UTC."""
    return datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="microseconds")


def ending_of(terminated: bool, truncated: bool) -> str:
    if terminated:
        return "terminated"
    return "truncated" if truncated else "cut"


def end_flags(
    terminated: Mapping[Any, Any], truncated: Mapping[Any, Any], all_left: bool
) -> tuple[bool, bool]:
    """A multi-agent step's flags for the episode. Without `__all__`, the last agents end it."""
    flags = bool(terminated.get("__all__")), bool(truncated.get("__all__"))
    if any(flags) or not all_left:
        return flags
    return any(terminated.values()), any(truncated.values())


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Episode:
    """One recorded episode, as the env saw it. See docs/reference/format.md for the fields.

    `actions[t]` is taken at `observations[t]`, and gives `rewards[t]`, `observations[t + 1]` and
    `infos[t + 1]`. Each of the four is an array over steps if all steps have one dtype and shape,
    else a list, and None if it was not recorded. `length`, `episode_return`, `ending` and
    `success` are computed if they are not given. `policy` holds the module's outputs at each
    action, by name, and in a multi-agent env by agent first. In a long incident, the observations
    and infos before step `kept_from` are None.
    """

    # The table of the summary's fields, in the order of the file. See `fields.py` for its columns.
    format: int = summary(FORMAT, internal=True)
    episode_id: str | None = summary(indexed=True)
    run_id: str | None = summary(indexed=True)
    trial: str | None = summary(indexed=True)
    label: str | None = summary(indexed=True, optional=True)
    condition: str | None = summary(indexed=True, optional=True)
    varied: dict[str, Any] | None = summary(optional=True, internal=True)
    checkpoint: str | None = summary(optional=True)
    baseline: str | None = summary(indexed=True, optional=True)
    evaluation_id: str | None = summary(indexed=True)
    iteration: int | None = summary(indexed=True, column="iteration")
    index: int | None = summary(indexed=True)
    env_steps_trained: int | None = summary(indexed=True)
    written_at: str | None = summary(indexed=True)
    resumed_from: int | None = summary(indexed=True, optional=True)
    resumed_at: str | None = summary(indexed=True, optional=True)
    num_played: int | None = summary(indexed=True)
    num_written: int | None = summary(indexed=True)
    num_missing: int | None = summary(indexed=True)
    seed: int | None = summary(indexed=True, column="seed")
    explore: bool | None = summary(indexed=True)
    runner: int | None = summary(indexed=True)
    env_index: int | None = summary(indexed=True)
    env_id: str | None = summary(indexed=True)
    env_digest: str | None = summary(indexed=True, optional=True)
    params_digest: str | None = summary(indexed=True, optional=True, internal=True)
    start_digest: str | None = summary(indexed=True, optional=True, internal=True)
    length: int = summary(indexed=True, required=True, column="length")
    duration_s: float | None = summary()
    episode_return: float = summary(indexed=True, column="return")
    terminated: bool = summary(False, required=True)
    truncated: bool = summary(False, required=True)
    ending: str = summary(indexed=True, required=True, column="ending")
    success: float | None = summary(indexed=True, optional=True, column="success")
    agent_success: dict[Hashable, float] | None = summary(optional=True, internal=True)
    spaces: dict[str, Any] | None = summary(internal=True)
    agents: dict[Hashable, dict[str, Any]] | None = summary(internal=True)
    env_config: dict[Any, Any] | None = summary(optional=True, internal=True)
    source: str = summary("evaluation", optional=True)
    incident: str | None = summary(indexed=True, optional=True, column="incident")
    when: str | None = summary(optional=True)
    error: dict[str, Any] | None = summary(optional=True)
    rng_state: dict[str, Any] | None = summary(optional=True, internal=True)
    normalisation: dict[str, Any] | None = summary(optional=True, internal=True)
    kept_from: int | None = summary(optional=True)
    branched_from: str | None = summary(indexed=True, optional=True)
    branched_at: int | None = summary(indexed=True, optional=True)

    observations: Any = None
    actions: Any = None
    rewards: Any = None
    infos: Any = None
    policy: dict[Any, Any] | None = None

    def __post_init__(self) -> None:
        known = vars(self)  # the class is frozen for its users, not for its constructor
        known["observations"] = stack(self.observations)
        known["actions"] = stack(self.actions)
        known["rewards"] = stack_rewards(self.rewards)
        for name, extra in zip(STEP_FIELDS, (1, 0, 0, 1), strict=True):
            if known[name] is None:
                continue
            if known["length"] is None:
                known["length"] = len(known[name]) - extra
            if len(known[name]) != self.length + extra:
                raise ValueError(
                    f"An episode of {self.length} steps has {self.length + extra} {name}, not "
                    f"{len(known[name])}. Observations and infos start with the reset's."
                )
        if known["length"] is None:
            raise ValueError("An Episode needs its steps or its `length`.")
        if known["episode_return"] is None:
            known["episode_return"] = _total(self.rewards)
        if known["ending"] is None:
            known["ending"] = ending_of(self.terminated, self.truncated)
        if known["success"] is None:
            known["success"] = reported_success(self)
        if known["agent_success"] is None:
            known["agent_success"] = success_by_agent(self) or None

    def __repr__(self) -> str:
        shown = ("trial", "iteration", "index", "seed", "length", "episode_return", "ending")
        parts = [f"{name}={getattr(self, name)!r}" for name in shown]
        if self.agents is not None:
            parts.append(f"agents={list(self.agents)!r}")
        for name in STEP_FIELDS:
            steps = getattr(self, name)
            if isinstance(steps, np.ndarray):
                parts.append(f"{name}={steps.dtype}{list(steps.shape)}")
            else:
                parts.append(f"{name}=None" if steps is None else f"{name}=list[{len(steps)}]")
        return f"Episode({', '.join(parts)})"

    def agent(self, agent_id: Hashable) -> "Episode":
        """Returns one agent's part of a multi-agent episode, as a single-agent `Episode`.

        A step runs from one of its actions to the next and holds all rewards in between; those
        before its first action count towards its first step. The final observation and info are
        None if the env gave it none after its last action.
        """
        if self.agents is None:
            raise ValueError("This is a single-agent episode: use it as it is.")
        if agent_id not in self.agents:
            raise KeyError(f"No agent {agent_id!r}. There are {listing(map(repr, self.agents))}.")
        turns = [t for t, actions in enumerate(whole_field(self, "actions")) if agent_id in actions]
        # The env steps from each of its actions to the next, in which it may be given something.
        firsts, lasts = [0, *(turn + 1 for turn in turns)], [*turns, self.length]
        spans = list(zip(firsts, lasts, strict=True))

        def last_given(steps: Any) -> list[Any] | None:
            if steps is None:
                return None
            given = (
                [step[agent_id] for step in steps[first : last + 1] if step and agent_id in step]
                for first, last in spans
            )
            return [own[-1] if own else None for own in given]

        rewards = None
        if self.rewards is not None:
            edges = [0, *turns[1:], self.length] if turns else []
            rewards = [
                sum((as_float(step.get(agent_id, 0.0)) for step in self.rewards[a:b]), 0.0)
                for a, b in itertools.pairwise(edges)
            ]
        own = self.agents[agent_id]
        outputs = (self.policy or {}).get(agent_id)
        return dataclasses.replace(
            self,
            length=len(turns),
            episode_return=own["return"],
            terminated=own["terminated"],
            truncated=own["truncated"],
            ending=own["ending"],
            success=None,
            agent_success=None,
            spaces=self.spaces and {k: v.get(str(agent_id)) for k, v in self.spaces.items()},
            agents=None,
            kept_from=self.kept_from and sum(end < self.kept_from for _, end in spans),
            observations=last_given(self.observations),
            actions=[self.actions[t][agent_id] for t in turns],
            rewards=rewards,
            infos=last_given(self.infos),
            policy=outputs and {name: each for name, each in outputs.items() if name != "steps"},
        )

    def to_rllib(
        self, *, normalize_actions: bool = False
    ) -> "SingleAgentEpisode | MultiAgentEpisode":
        """Returns a `SingleAgentEpisode` or a `MultiAgentEpisode`. A cut counts as truncated.

        Args:
            normalize_actions: Scales Box actions to [-1, 1], as RLlib's modules have them by
                default. Set it to train on the episode.
        """
        from rllib_tools.episodes.convert import convert

        return convert(self, normalize_actions)


SUMMARY_TABLE = summary_fields(Episode)


def with_fields(episode: Episode, **changes: object) -> Episode:
    """Like `dataclasses.replace`, but leaves the steps as they are: lists are not stacked."""
    changed = copy.copy(episode)
    vars(changed).update(changes)
    # Whoever gives the infos, or the agents by which they are read, need not think of this.
    if changed.infos is not None and ("infos" in changes or "agents" in changes):
        vars(changed).update(
            success=reported_success(changed), agent_success=success_by_agent(changed) or None
        )
    return changed


def is_unfinished(episode: Episode) -> bool:
    """`truncated` for RLlib and Minari. They know no cut, after which to bootstrap is right too."""
    return episode.truncated or episode.ending == "cut"


def without_steps(episode: Episode) -> Episode:
    return with_fields(episode, **dict.fromkeys(STEP_FIELDS), policy=None)


def without_scaled_observations(episode: Episode) -> Episode:
    """Drops normalised observations, since two policies never share their scale."""
    if "observations" in (episode.normalisation or {}):
        return with_fields(episode, observations=None)
    return episode


def recorded_field(episode: Episode, field: str) -> Any:
    """Returns a step field. If it was not recorded, raises and names the option to set."""
    steps = getattr(episode, field)
    if steps is None and field == "policy":
        raise ValueError(
            "This episode has no policy outputs. Set RecordEvaluation(policy_outputs=True)."
        )
    if steps is None:
        if (episode.error or {}).get("method") == "reset":
            raise ValueError(f"This episode has no {field}: the env raised in reset.")
        recorder = "RecordIncidents.options" if episode.incident else "RecordEvaluation"
        raise ValueError(
            f"This episode's {field} were not recorded. Add {field!r} to "
            f"{recorder}(fields=[...]), or leave `fields` out to record all."
        )
    return steps


def num_dropped(episode: Episode, field: str) -> int:
    """How many of a step field's first items are None, since the episode was too long to hold."""
    steps = getattr(episode, field)
    if isinstance(steps, list) and steps and steps[0] is None:
        return episode.kept_from or 0
    return 0


def whole_field(episode: Episode, field: str) -> Any:
    """Like `recorded_field`, for uses that need every step."""
    count = num_dropped(episode, field)
    if count:
        raise ValueError(
            f"Episode {episode.episode_id} was too long to hold, and lacks its first {count:,} "
            f"{field}. `show`, `trace` and a table from `export` give the rest."
        )
    return recorded_field(episode, field)


def _total(rewards: Any) -> float:
    if rewards is None:
        return float("nan")
    total = 0.0
    for step in rewards:
        by_agent = step.values() if isinstance(step, Mapping) else (step,)
        for reward in by_agent:
            total += as_float(reward)
    return total
