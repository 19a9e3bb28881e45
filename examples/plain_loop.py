"""Both features in a plain training loop. Run: python -m examples.plain_loop"""

from ray.rllib.algorithms.ppo import PPOConfig

from examples.rover import Rover
from rllib_tools import RecordEvaluation, TraceEpisode, read_episodes

config = (
    PPOConfig()
    .environment(Rover)
    .env_runners(num_env_runners=0, num_envs_per_env_runner=8)
    .training(train_batch_size_per_learner=1024, num_epochs=4)
    .evaluation(
        evaluation_interval=2, evaluation_duration=4, custom_evaluation_function=RecordEvaluation()
    )
)
TraceEpisode.options(select="worst").attach(config)

algorithm = config.build_algo()
for _ in range(4):
    algorithm.train()
algorithm.stop()

for episode in read_episodes(algorithm.logdir):
    print(f"iteration {episode.iteration}, seed {episode.seed}: ends {episode.infos[-1]['phase']}")
