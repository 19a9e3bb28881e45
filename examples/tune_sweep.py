"""Two learning rates on Tune, compared on the same starts. Run: python -m examples.tune_sweep"""

from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

from examples.rover import Rover
from rllib_tools import RecordEvaluation, TraceEpisode, read_episodes

config = (
    PPOConfig()
    .environment(Rover)
    .env_runners(num_env_runners=0, num_envs_per_env_runner=8)
    .training(lr=tune.grid_search([1e-5, 1e-3]), train_batch_size_per_learner=1024, num_epochs=4)
    # The first episode of each evaluation has the same seed, so the traces can be compared.
    .callbacks(TraceEpisode.options(select="first", source="evaluation"))
    .evaluation(
        evaluation_interval=1,
        evaluation_duration=4,
        evaluation_config={"explore": False},
        custom_evaluation_function=RecordEvaluation(compression="zstd"),
    )
)

run_config = tune.RunConfig(stop={"training_iteration": 3}, verbose=0)
for result in tune.Tuner("PPO", param_space=config, run_config=run_config).fit():
    returns = {e.seed: round(e.episode_return, 1) for e in read_episodes(result.path, iteration=3)}
    print(f"lr {result.config['lr']}: returns by seed {returns}")
