"""Refuses those of RLlib's evaluation settings that a recorded evaluation cannot honour."""

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig


def check_settings(config: AlgorithmConfig) -> None:
    """Raises ValueError at the first such setting, with the fix."""
    if str(config.evaluation_duration) == "auto":
        raise ValueError(
            "RLlib gives a custom evaluation function no way to honour evaluation_duration="
            "'auto'. Give a number of episodes, as in .evaluation(evaluation_duration=10)."
        )
    # With the episodes unit, RLlib's own loop resets the envs whatever this says.
    if (
        not config.evaluation_force_reset_envs_before_iteration
        and config.evaluation_duration_unit == "timesteps"
    ):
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
