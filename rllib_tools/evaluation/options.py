"""Checks the options of a recorded evaluation, and RLlib's evaluation settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.offline import OutputWriter

from rllib_tools.episodes.codec.record import MAX_LENGTH, check_fields
from rllib_tools.output.episode_files import check_compression
from rllib_tools.support import arguments
from rllib_tools.support.paths import PathLike, absolute

MAX_STEPS = 100_000


@dataclass(frozen=True, kw_only=True, repr=False)
class EvaluationOptions:
    """The options of `RecordEvaluation`, whose docstring says what each means."""

    seed: int | Literal["fresh"] | None = 1_000_000
    max_steps: int | Literal["auto"] = MAX_STEPS
    fields: Sequence[str] | None = None
    write_every: int = 1
    write_episodes: int | None = None
    compression: Literal["gzip", "zstd"] | None = None
    writer: Callable[[str], OutputWriter] | None = None
    output_dir: "PathLike | None" = None
    fresh_envs: bool = False
    policy_outputs: bool = False
    budget: float | None = None

    @property
    def keeps_env(self) -> bool:
        """Whether the env is pickled. A config can hold secrets, but the run's folder has it."""
        return self.output_dir is None or "env_config" in (self.fields or ())

    def __post_init__(self) -> None:
        own = vars(self)
        if isinstance(self.seed, str):
            arguments.one_of("seed", self.seed, ("fresh",))
        elif self.seed is not None:
            own["seed"] = arguments.whole_number("seed", self.seed, least=0)
        is_number = self.max_steps != "auto"
        if is_number and arguments.whole_number("max_steps", self.max_steps) > MAX_LENGTH:
            raise ValueError(f"max_steps must be {MAX_LENGTH:,} or less, not {self.max_steps:,}.")
        arguments.whole_number("write_every", self.write_every)
        if self.write_episodes is not None:
            arguments.whole_number("write_episodes", self.write_episodes, least=0)
        if self.fields is not None:
            own["fields"] = check_fields(self.fields)
        check_compression(self.compression)
        arguments.flag("fresh_envs", self.fresh_envs)
        arguments.flag("policy_outputs", self.policy_outputs)
        if self.budget is not None and arguments.finite_number("budget", self.budget) <= 0:
            raise ValueError(f"budget must be a share above 0, such as 0.05, not {self.budget!r}.")
        if self.writer is not None and not callable(self.writer):
            raise TypeError(
                "writer must be a function from a folder to an OutputWriter, as in "
                f"writer=lambda folder: JsonWriter(folder), not {self.writer!r}."
            )
        if self.writer is not None and self.compression is not None:
            raise ValueError("compression is for the default writer. Set it on your own writer.")
        if self.output_dir is not None:
            own["output_dir"] = absolute(self.output_dir, "output_dir")


def check_settings(config: AlgorithmConfig) -> None:
    """Raises ValueError at the first such setting, with the fix."""
    if str(config.evaluation_duration) == "auto":
        raise ValueError(
            "RLlib gives a custom evaluation function no way to honour evaluation_duration="
            "'auto'. Give a number of episodes, as in .evaluation(evaluation_duration=10)."
        )
    # With the episodes unit, RLlib's own loop resets the envs whatever this says.
    by_timesteps = config.evaluation_duration_unit == "timesteps"
    if by_timesteps and not config.evaluation_force_reset_envs_before_iteration:
        raise ValueError(
            "RecordEvaluation plays whole episodes with one policy, so it cannot go on with the "
            "last evaluation's, as evaluation_force_reset_envs_before_iteration=False asks. Set "
            "that to True."
        )
    if config.off_policy_estimation_methods:
        raise ValueError(
            "RLlib runs no off_policy_estimation_methods beside a custom evaluation function. "
            "Remove them, or RecordEvaluation."
        )
    if config.evaluation_parallel_to_training and not config.evaluation_num_env_runners:
        raise ValueError(
            "evaluation_parallel_to_training needs a runner in a process of its own. Set "
            "evaluation_num_env_runners=1 or more."
        )
