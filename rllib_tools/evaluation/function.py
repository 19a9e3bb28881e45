"""`RecordEvaluation`, the custom evaluation function."""

from dataclasses import dataclass
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from rllib_tools.evaluation import metrics
from rllib_tools.evaluation.evaluator import Evaluator
from rllib_tools.evaluation.options import EvaluationOptions
from rllib_tools.runtime.lifecycle import OLD_API_STACK, Lifecycle
from rllib_tools.runtime.run import EvaluationFunction, LiveRun
from rllib_tools.support.arguments import describe_options


@dataclass(frozen=True, kw_only=True, repr=False)
class RecordEvaluation(EvaluationOptions, EvaluationFunction):
    """A `custom_evaluation_function` that plays fair, seeded episodes and records them.

    Args:
        seed: Episode i is reset with `seed + i`. "fresh" draws new seeds for each evaluation,
            and None leaves the env's generator alone.
        max_steps: An episode is cut after this many steps. "auto" derives the limit from the
            longest training episode, so that an env that never ends does not stall the run.
        fields: Which of "observations", "actions", "rewards", "infos" and "env_config" to write.
            By default the first four. The episode's summary is always written.
        write_every: Writes only each Nth evaluation.
        write_episodes: Writes only the first N episodes. The metrics still cover all of them.
        compression: None, "gzip" or "zstd".
        writer: A function from a folder to an RLlib `OutputWriter`, in place of `JsonlWriter`.
        output_dir: Replaces the run folder. Under Tune each trial gets a subfolder.
        fresh_envs: Builds the env anew for each episode, for envs that keep state between them.
        policy_outputs: Also records the policy's entropy, action probabilities and values.
        budget: For a run without an `evaluation_interval`: the share of training's env steps to
            spend on evaluation, such as 0.05. The config must have one of our callbacks.
    """

    def __new__(cls, *args: Any, **options: object) -> Any:
        # Given the class instead of an instance, RLlib calls it with the algorithm and the group.
        if len(args) == 2 and isinstance(args[0], Algorithm):
            return cls()(*args)
        return super().__new__(cls)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({describe_options(self)})"

    def __call__(
        self, algorithm: Algorithm | None = None, eval_workers: EnvRunnerGroup | None = None
    ) -> tuple[dict[str, int], int, int]:
        if algorithm is None:  # the old API stack passes no arguments
            raise ValueError(OLD_API_STACK)
        episodes = self.join(Lifecycle.of(algorithm).run).evaluate(self)
        # RLlib ignores these three, but up to Ray 2.54 it refuses an empty dict or a zero.
        env_steps = sum(episode.length for episode in episodes)
        agent_steps = sum(map(metrics.agent_steps, episodes))
        return {"num_episodes": len(episodes)}, max(1, env_steps), max(1, agent_steps)

    def join(self, run: LiveRun) -> Evaluator:
        """Returns the run's evaluator. It is internal: the run's life cycle calls it."""
        return run.find(Evaluator) or run.add(Evaluator(run, self))
