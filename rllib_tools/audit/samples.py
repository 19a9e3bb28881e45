"""What the probes on an env runner and on the learner send to the Algorithm's process."""

import zlib
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
import tree
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from rllib_tools.episodes.naming import segment

# Of a larger array, such as an image, only this many evenly spaced numbers are kept.
MAX_NUMBERS = 256
# By module, then by the name of the parameter.
Checksums = dict[str, dict[str, int]]


class Place(NamedTuple):
    """One action of one agent: RLlib's id of the episode, the agent, and its count of actions."""

    episode: str
    agent: Hashable
    step: int

    @classmethod
    def of(cls, episode: SingleAgentEpisode, step: int) -> "Place":
        return cls(str(episode.multi_agent_episode_id or episode.id_), episode.agent_id, step)


@dataclass
class ModuleStep:
    """What a module got and gave for one action, on a runner or in the learner's batch.

    Attributes:
        trace: A checksum of the stored observation. It identifies a row of a replay buffer.
        outputs: The inputs of the action distribution.
        log_prob, drawn_log_prob: Of the action that was taken, and of one that is drawn anew.
    """

    module: str
    trace: int
    inputs: dict[str, np.ndarray]
    outputs: np.ndarray | None = None
    log_prob: float | None = None
    drawn_log_prob: float | None = None


@dataclass
class EnvStep:
    """What the env answered to one action. It is closed once no more reward can be added."""

    reward: float = 0.0
    terminated: bool = False
    is_closed: bool = False


@dataclass
class RunnerSample:
    """The first steps that one runner took in an audited iteration.

    Attributes:
        versions: The version of the weights at each of `module_steps`.
        starts: For each sub-env, a checksum of the first observation of each of its episodes.
        masked: For each action that had a mask, its agent and whether the mask forbade it.
    """

    module_steps: dict[Place, ModuleStep] = field(default_factory=dict)
    versions: dict[Place, int] = field(default_factory=dict)
    env_steps: dict[Place, EnvStep] = field(default_factory=dict)
    starts: dict[int, list[int]] = field(default_factory=dict)
    masked: list[tuple[Hashable, bool]] = field(default_factory=list)
    layouts: dict[str, dict[str, bool]] = field(default_factory=dict)
    checksums: Checksums = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)


@dataclass
class Chunk:
    """Consecutive steps of one agent in the learner's finished batch.

    Attributes:
        num_summed: The env steps whose rewards each row holds, which is `n_step` for a replay.
        values: The critic's, with one more for the observation after the last step.
    """

    start: Place
    steps: list[ModuleStep]
    rewards: np.ndarray
    terminated: np.ndarray
    version: int
    num_summed: int = 1
    used_log_probs: np.ndarray | None = None
    values: np.ndarray | None = None
    value_targets: np.ndarray | None = None


@dataclass
class LearnerSample:
    """What the learner did in an audited iteration.

    Attributes:
        modules: For each module, plain facts about its layers and its forward passes.
        user_code: The user's classes among the learner and its connectors.
        obstacle: Why the batch could not be read, if it could not.
    """

    chunks: list[Chunk] = field(default_factory=list)
    modules: dict[str, dict[str, Any]] = field(default_factory=dict)
    checksums: Checksums = field(default_factory=dict)
    version: int = 0
    user_code: list[str] = field(default_factory=list)
    obstacle: str | None = None
    failures: list[str] = field(default_factory=list)


def as_rows(column: Any, num_rows: int, name: str = "obs") -> dict[str, np.ndarray]:
    """A copy of each array of a batch's column, with a row for each step, by its name."""
    found = {}
    for path, leaf in tree.flatten_with_path(column):
        rows = torch.as_tensor(leaf).detach().reshape(num_rows, -1)
        spaced = rows[:, :: -(-rows.shape[1] // MAX_NUMBERS)]
        found["/".join([name, *map(segment, path)])] = np.array(spaced.cpu().float())
    return found


def checksum(value: Any) -> int:
    """A hash of the bytes of some nested arrays or tensors."""
    total = 0
    for leaf in tree.flatten(value):
        array = leaf.detach().cpu().float() if isinstance(leaf, torch.Tensor) else leaf
        total = zlib.crc32(np.ascontiguousarray(array).tobytes(), total)
    return total


def checksums(modules: dict[str, Any]) -> Checksums:
    return {
        name: {key: checksum(each) for key, each in module.named_parameters()}
        for name, module in modules.items()
        if isinstance(module, torch.nn.Module)
    }


def is_users(kind: type) -> bool:
    """Whether a class is neither ours nor one that RLlib uses by itself."""
    return kind.__module__.startswith("ray.rllib.examples") or not kind.__module__.startswith(
        ("ray.", "rllib_tools.", "abc", "types", "builtins")
    )
